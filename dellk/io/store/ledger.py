"""Which files a step reads and writes. Resuming rests on this, and so does the refusal to overwrite an input."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from dellk.io.store.fingerprints import fingerprint, signature


@dataclass(eq=False)
class Ledger:
    resumable: bool = False  # only then are contents worth hashing
    is_retry: bool = False  # then an output that comes out the same is left untouched, and later steps stay done
    inputs: dict[str, str] = field(default_factory=dict)  # each path's signature when it was first opened
    outputs: list[str] = field(default_factory=list)
    repeatable: bool = True


_of_this_thread: ContextVar[tuple[Ledger, ...]] = ContextVar("ledgers")
_running: list[Ledger] = []


@contextmanager
def tracing(ledger: Ledger | None = None) -> Iterator[Ledger]:
    ledger = ledger or Ledger()
    _running.append(ledger)
    try:
        with _of_this_thread.set((*current(), ledger)):
            yield ledger
    finally:
        _running.remove(ledger)


def untraced() -> AbstractContextManager[object]:
    """For a step's working files."""
    return _of_this_thread.set(())


def current() -> tuple[Ledger, ...]:
    """The ledgers of the steps that this thread runs, from the outermost in."""
    return _of_this_thread.get(())


def note_input(path: str, by_content: bool = False) -> None:
    """Lists and small models go `by_content`, so that writing the same one again changes nothing."""
    for ledger in _served():
        if path not in ledger.inputs:
            ledger.inputs[path] = _content_signature(path) if by_content and ledger.resumable else signature(path)


def note_output(path: str) -> None:
    for ledger in current():
        ledger.outputs.append(path)


def note_stream() -> None:
    """A second run may give another result, though no file has changed."""
    for ledger in _served():
        ledger.repeatable = False


def absorb(other: Ledger) -> None:
    """Take over what a worker process has read."""
    for ledger in _served():
        ledger.repeatable &= other.repeatable
        for path, seen in other.inputs.items():
            ledger.inputs.setdefault(path, seen)


def unchanged(path: str, earlier: str) -> bool:
    return earlier == (_content_signature(path) if earlier.startswith("xxh3:") else signature(path))


def is_input(path: str) -> bool:
    if not os.path.exists(path):
        return False
    alike = (signature(path), "xxh3:")  # only these are worth a look at the file
    for ledger in current():
        for name, seen in ledger.inputs.copy().items():
            if seen.startswith(alike) and os.path.exists(name) and os.path.samefile(name, path):
                return True
    return False


def _served() -> tuple[Ledger, ...]:
    """A worker thread does not know whose it is, so it reports to every step. An input too many only costs a rerun."""
    return _of_this_thread.get(tuple(_running))


def _content_signature(path: str) -> str:
    try:
        return f"xxh3:{fingerprint(path)}"
    except OSError:
        return signature(path)
