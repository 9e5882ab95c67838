"""Speaker verification with discrete expected likelihood kernels. docs/api.md shows these names in use."""

import importlib
import os
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it as it loads

if TYPE_CHECKING:
    from dellk.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        """The API loads on first use, so that the command line starts without it."""
        if name == "__all__":
            return __dir__()
        if name == "api" or name.startswith("_") or name not in __dir__():
            raise AttributeError(f"module 'dellk' has no attribute {name!r}")
        return getattr(importlib.import_module("dellk.api"), name)

    def __dir__() -> list[str]:
        return [name for name in vars(importlib.import_module("dellk.api")) if not name.startswith("_")]
