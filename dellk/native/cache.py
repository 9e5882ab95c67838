"""Machine code on disk, under a name that changes with everything that went into it."""

import contextlib
import hashlib
import os
import re
from importlib.util import find_spec, resolve_name
from pathlib import Path

import llvmlite
import numpy as np

from dellk.native import target
from dellk.native.location import cache_folder

_DIGEST_BYTES = 32
_IDLE_VARIABLES = ("NUMBA_NUM_THREADS", "NUMBA_CACHE_DIR")  # they change no code, and often differ between jobs
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)


def path_for(module: str, name: str, *particulars: object) -> Path:
    """Where the function's code is kept. `particulars` are its signature and the processor."""
    variables = sorted(
        (key, value) for key, value in os.environ.items() if key.startswith("NUMBA_") and key not in _IDLE_VARIABLES
    )
    widths = target.LANES, target.TILE_LANES, target.TILE_ROWS
    facts = module, particulars, variables, widths, llvmlite.__version__, np.__version__
    digest = hashlib.sha256(repr(facts).encode())
    digest.update(_origin("numba").with_name("_version.py").read_bytes())  # importing Numba is what the cache saves
    for source in sorted(_sources(module) | set(Path(__file__).parent.glob("*.py"))):
        digest.update(source.read_bytes())
    return cache_folder() / f"{name}-{digest.hexdigest()[:24]}.o"


def read(path: Path) -> bytes | None:
    """The code, unless it is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
            return stored[_DIGEST_BYTES:]
    return None


def write(path: Path, code: bytes) -> None:
    """Whole or not at all, with the permissions of the umask. An unwritable cache costs time, never the run."""
    partial = path.with_suffix(f".{os.urandom(4).hex()}.partial")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(hashlib.sha256(code).digest() + code)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _origin(module: str) -> Path:
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(module)
    return Path(spec.origin)


def _sources(module: str) -> set[Path]:
    """The module's file, and those of its top package that it imports, however indirectly. None is run."""
    root = _origin(module).parents[module.count(".")]
    top = module.partition(".")[0]
    found: set[Path] = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        stem = root.joinpath(*name.split("."))
        source = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
        if source in found or not source.is_file():
            continue
        found.add(source)
        package = ".".join(source.parent.relative_to(root).parts)
        for parent, listed in _IMPORT.findall(source.read_text("utf-8")):
            names = re.findall(r"\w[\w.]*", listed)
            if parent:  # what follows `import` may be modules too
                parent = resolve_name(parent, package)
                names = [parent, *(f"{parent}.{child}" for child in names)]
            waiting += [imported for imported in names if imported.partition(".")[0] == top]
    return found
