"""Which files a step reads and writes. Resuming rests on this, and so does the refusal to overwrite an input.

Python reports every file that it opens and every folder that it lists, so no reader has to. It does not report a test
for a file, which must therefore be `is_file`, or what compiled code and other programs open, which needs `note_input`.
"""

import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dellk.io.store.fingerprints import SIGNATURE_EVENT, fingerprint, names_fingerprint, signature
from dellk.native.location import cache_folder

_READS = {"open", "os.listdir", "os.scandir", SIGNATURE_EVENT}
_PACKAGE = f"{Path(__file__).parents[2]}/"
_INSTALLED = re.compile(r"/(site|dist)-packages/|^/(proc|sys)/")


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
def tracing(**options: Any) -> Iterator[Ledger]:
    _listen()
    ledger = Ledger(**options)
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
        seen = ledger.inputs.get(path)
        if not seen:
            seen = ledger.inputs[path] = state_of(path)
        if by_content and ledger.resumable and seen.startswith("stat:") and seen == state_of(path):
            ledger.inputs[path] = state_of(path, by_content=True)


def is_file(path: str) -> bool:
    """A file that appears or goes later makes a resumed step run again."""
    note_input(path, by_content=True)
    return os.path.isfile(path)


def note_output(path: str) -> None:
    for ledger in current():
        ledger.outputs.append(path)


def note_stream() -> None:
    """A second run may give another result, though no file has changed."""
    for ledger in _served():
        ledger.repeatable = False


def absorb(inputs: Mapping[str, str]) -> None:
    """Take over what another process has read."""
    for ledger in _served():
        for path, seen in inputs.items():
            ledger.inputs.setdefault(path, seen)


def state_of(path: str, by_content: bool = False) -> str:
    """A folder's state is the names in it."""
    with untraced():
        try:
            if os.path.isdir(path):
                return f"names:{names_fingerprint(path)}"
            return f"xxh3:{fingerprint(path)}" if by_content else signature(path)
        except OSError:
            return signature(path)


def unchanged(path: str, earlier: str) -> bool:
    return earlier == state_of(path, by_content=earlier.startswith("xxh3:"))


def is_input(path: str) -> bool:
    if not os.path.exists(path):
        return False
    alike = (state_of(path), "xxh3:")  # only these are worth a look at the file
    for ledger in current():
        for name, seen in ledger.inputs.copy().items():
            if seen.startswith(alike) and os.path.exists(name) and os.path.samefile(name, path):
                return True
    return False


def _served() -> tuple[Ledger, ...]:
    """A worker thread does not know whose it is, so it reports to every step. An input too many only costs a rerun."""
    return _of_this_thread.get(tuple(_running))


@functools.cache
def _listen() -> None:
    """An audit hook cannot be removed, so a program that runs no step gets none."""
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    """What programs read of themselves is left out: modules, libraries' files and the cache."""
    if event not in _READS or not _served() or isinstance(arguments[0], int):
        return
    if event == "open" and arguments[2] & os.O_ACCMODE != os.O_RDONLY:
        return
    path = os.fsdecode(arguments[0] or ".")
    if all(path in ledger.inputs for ledger in _served()):  # as nearly always, and the rest takes longer
        return
    is_import = "importlib" in sys._getframe(1).f_code.co_filename
    if not (is_import or _INSTALLED.search(path) or path.startswith((_PACKAGE, f"{cache_folder()}/"))):
        note_input(path)
