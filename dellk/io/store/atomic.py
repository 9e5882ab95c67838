"""Outputs that appear whole or not at all, and leave earlier outputs alone until then."""

import contextlib
import fcntl
import filecmp
import functools
import glob
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from dellk.errors import DellkError
from dellk.io.store import ledger
from dellk.io.store.locks import lock
from dellk.io.streams import check_exit, is_stream, shell

# Of the file that is being written. That disk must hold the results anyway, and $TMPDIR may be small.
output_folder: ContextVar[str | None] = ContextVar("output_folder", default=None)


def is_output_stream(target: str) -> bool:
    return target.startswith("|") or target in ("/dev/stdout", "/dev/stderr") or is_stream(target)


@contextmanager
def open_output(target: str, pipes: bool = False, private: bool = False) -> Iterator[IO[bytes]]:
    """A path or `-`, or with `pipes` also `| command`. Of nested outputs, the innermost lands first.

    Only its owner can read a new `private` file.
    """
    if target.startswith("|") and not pipes:
        raise DellkError(f"`{target}` is not run, as only a table can be written to a pipe; write to - instead")
    mode = 0o600 if private else 0o666
    try:
        with _stream(target) if is_output_stream(target) else _replacement(target, mode) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DellkError(
            f"cannot write {target}: {error.strerror or error}; check the path, its permissions and the free space"
        ) from None


def write_bytes(target: str, content: bytes) -> None:
    with open_output(target) as file:
        file.write(content)


def write_text(target: str, text: str) -> None:
    write_bytes(target, text.encode())


def hidden_beside(path: str, suffix: str) -> str:
    """The name of a working file, short enough for any file system."""
    folder, name = os.path.split(os.path.realpath(path))
    return os.path.join(folder, f".{os.fsencode(name)[:200].decode(errors='ignore')}.{suffix}")


def _partial_name(path: str) -> str:
    return hidden_beside(path, f"{os.urandom(4).hex()}.partial")


def refuse_input(target: str) -> None:
    if ledger.is_input(target):
        raise DellkError(f"the output {target} is also an input; give the output another name")


@contextmanager
def _replacement(target: str, mode: int) -> Iterator[IO[bytes]]:
    path = os.path.realpath(target)
    if os.path.isdir(path):
        raise DellkError(f"the output {target} is a folder; give a file name")
    refuse_input(target)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    partial = _partial_name(path)
    try:
        with open(partial, "xb", buffering=1 << 20, opener=functools.partial(os.open, mode=mode)) as file:
            lock(file)
            with output_folder.set(os.path.dirname(path)):
                yield file
            file.flush()
            refuse_input(target)
            os.close(os.dup(file.fileno()))  # NFS reports a full disk only on a close
            is_retry = any(step.is_retry for step in ledger.current())
            with ledger.untraced():
                _move_into_place(partial, path, is_retry)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
    ledger.note_output(target)


def _move_into_place(partial: str, path: str, unless_same: bool) -> None:
    is_same = False
    if os.path.exists(path):
        shutil.copymode(path, partial)
        is_same = unless_same and filecmp.cmp(path, partial, shallow=False)
    if not is_same:
        os.replace(partial, path)
    for leftover in glob.glob(f"{glob.escape(hidden_beside(path, ''))}{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError), open(leftover, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # succeeds only if its writer is gone
            os.unlink(leftover)


@contextmanager
def _stream(target: str) -> Iterator[IO[bytes]]:
    ledger.note_stream()
    if target in ("", "-", "/dev/stdout"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif target.startswith("|"):
        command = target[1:].strip()
        try:
            with shell(command, stdin=subprocess.PIPE) as process:
                assert process.stdin
                yield process.stdin
        except BrokenPipeError:
            check_exit(command, process)
            raise DellkError(f"the command `{command}` stopped reading before the end") from None
        check_exit(command, process)
    elif target.endswith("|"):
        raise DellkError(f"`{target}` is an input pipe; an output pipe starts with the bar")
    else:
        with open(target, "ab") as file:
            yield file


@contextmanager
def new_folder(target: str) -> Iterator[Path]:
    """A folder that appears complete. One that already holds something is never replaced."""
    if os.path.exists(target) and (not os.path.isdir(target) or os.listdir(target)):
        raise DellkError(f"{target} already exists; remove it or choose another name")
    partial = Path(_partial_name(target))
    try:
        partial.mkdir(parents=True)
        with ledger.untraced():
            yield partial
        partial.replace(os.path.realpath(target))
    finally:
        shutil.rmtree(partial, ignore_errors=True)
