"""Where dellk keeps what it can make again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("DELLK_CACHE") or Path(home, "dellk"))
