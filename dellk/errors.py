"""The one exception that users see, and the wording that its messages share."""

from collections.abc import Collection
from itertools import islice


class DellkError(Exception):
    """Bad input or a failed operation. The message names the cause and a remedy."""


def some(names: Collection[object], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(str(name) for name in islice(names, limit))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"
