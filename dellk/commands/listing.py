"""How `dellk --help` knows a command without importing it."""

from typing import NamedTuple


class Listing(NamedTuple):
    function: str  # module:name, within the package that lists it
    summary: str  # the first sentence of its help; the function's docstring continues it
    hidden: bool = False  # only recipes call it
