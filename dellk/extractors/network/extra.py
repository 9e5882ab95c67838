"""The optional packages that networks need."""

import importlib
import os
from typing import Any

from dellk.errors import DellkError


def from_extra(module: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = "install dellk again with its extra, as in pip install '/path/to/dellk[onnx]'"
        raise DellkError(f"networks need {module} ({error}); {remedy}") from None


def first_line(error: Exception) -> str:
    """These packages share no exception class, and their messages can run to pages."""
    return str(error).strip().partition("\n")[0][:400] or type(error).__name__
