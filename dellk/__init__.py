"""Speaker verification with discrete expected likelihood kernels. docs/api.md shows these names in use."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from dellk.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The API loads on first use, so that the command line starts without it."""
        if name in ("api", "__wrapped__"):
            raise AttributeError(name)
        return getattr(importlib.import_module("dellk.api"), name)
