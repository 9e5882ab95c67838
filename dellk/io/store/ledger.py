"""Which files a command read and wrote. Resuming rests on it, and so does refusing to overwrite an input."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dellk.io.store.overwrite import Guard

_HASHED_BYTES = 1 << 26


@dataclass
class Ledger:
    guard: "Guard | None" = None
    is_retry: bool = False  # then an output that comes out the same is left untouched, and later steps stay done
    inputs: dict[str, str] = field(default_factory=dict)  # path -> signature when it was first opened
    outputs: list[str] = field(default_factory=list)
    repeatable: bool = True  # false once data has come from or gone to a stream, or a second try may differ


_active: list[Ledger] = []


@contextmanager
def tracing(guard: "Guard | None" = None, is_retry: bool = False) -> Iterator[Ledger]:
    _active.append(Ledger(guard, is_retry))
    try:
        yield _active[-1]
    finally:
        _active.pop()


def current() -> Ledger:
    """Outside a command, as under the Python API, nothing is traced or guarded."""
    return _active[-1] if _active else Ledger()


def signature(path: str, by_content: bool = False) -> str:
    """Changes whenever the file does. Lists go by content, so that writing the same list again changes nothing."""
    try:
        status = os.stat(path)
        if by_content and status.st_size <= _HASHED_BYTES:
            with open(path, "rb") as file:
                return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "absent"
    return f"stat:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def unchanged(path: str, earlier: str) -> bool:
    return signature(path, earlier.startswith("sha256:")) == earlier


def note_input(path: str, by_content: bool = False) -> None:
    for ledger in _active:
        if path not in ledger.inputs:
            ledger.inputs[path] = signature(path, by_content)


def note_output(path: str) -> None:
    for ledger in _active:
        ledger.outputs.append(path)


def note_stream() -> None:
    for ledger in _active:
        ledger.repeatable = False


def note_failure() -> None:
    """Its cause, such as a missing decoder, may go away without any file changing."""
    note_stream()


def is_input(path: str) -> bool:
    if not os.path.exists(path):
        return False
    size = f"stat:{os.path.getsize(path)}:"
    candidates = (
        name for ledger in _active for name, seen in list(ledger.inputs.items()) if seen.startswith((size, "sha256:"))
    )
    return any(os.path.exists(name) and os.path.samefile(name, path) for name in candidates)


@contextmanager
def untraced() -> Iterator[None]:
    """For a command's own working files."""
    ledgers = _active.copy()
    _active.clear()
    try:
        yield
    finally:
        _active.extend(ledgers)
