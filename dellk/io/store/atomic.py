"""Outputs that appear whole or not at all, and leave earlier outputs alone until then."""

import contextlib
import fcntl
import filecmp
import glob
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from dellk.errors import DellkError
from dellk.io.store import ledger
from dellk.io.streams import check_exit, is_stream, shell


def is_output_stream(target: str) -> bool:
    return target.startswith("|") or target in ("/dev/stdout", "/dev/stderr") or is_stream(target)


@contextmanager
def open_output(target: str, kind: str | None = None) -> Iterator[IO[bytes]]:
    """A path or `-`, or for a table also `| command`. Nest these for files that belong together: the innermost lands
    first. Give the `kind` of an output that takes long, so that a wrong target is refused before the work.
    """
    if target.startswith("|") and kind != "table":
        raise DellkError(f"`{target}` is not run, as only a table can be written to a pipe; write to - instead")
    try:
        with _stream(target) if is_output_stream(target) else _replacement(target, kind) as file:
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


@contextmanager
def _replacement(target: str, kind: str | None) -> Iterator[IO[bytes]]:
    folder, name = os.path.split(path := os.path.realpath(target))
    if os.path.isdir(path):
        raise DellkError(f"the output {target} is a folder; give a file name")
    trace = ledger.current()
    _refuse_input(target)
    if trace.guard and kind:
        trace.guard.check_kind(target, kind)
    os.makedirs(folder, exist_ok=True)
    stem = os.path.join(folder, f".{name[:200]}.")
    partial = f"{stem}{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "xb", buffering=1 << 20) as file:
            with contextlib.suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            check_ready(target, file, kind)
            os.close(os.dup(file.fileno()))  # NFS reports a full disk only on a close
            if os.path.exists(path):
                shutil.copymode(path, partial)
            if not (trace.is_retry and same_bytes(path, partial)):
                os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
    ledger.note_output(target)
    if trace.guard:
        trace.guard.note_result(target, kind)
    for leftover in glob.glob(f"{glob.escape(stem)}{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError), open(leftover, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # succeeds only if its writer was killed
            os.unlink(leftover)


def check_ready(target: str, file: IO[bytes], kind: str | None) -> None:
    """Refuse to let the finished `file` become `target`, if that would lose anything."""
    file.flush()
    _refuse_input(target)
    if guard := ledger.current().guard:
        guard.check_result(target, kind, file.name)


def same_bytes(path: str, other: str) -> bool:
    return os.path.isfile(path) and filecmp.cmp(path, other, shallow=False)


def _refuse_input(target: str) -> None:
    if ledger.is_input(target):
        raise DellkError(f"the output {target} is also an input; give the output another name")


@contextmanager
def _stream(target: str) -> Iterator[IO[bytes]]:
    ledger.note_stream()
    if target in ("", "-", "/dev/stdout"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif target.startswith("|"):
        process = shell(target[1:], stdin=subprocess.PIPE)
        assert process.stdin
        try:
            with process.stdin:
                yield process.stdin
        except BrokenPipeError:
            check_exit(target[1:], process)
            raise DellkError(f"the command `{target[1:].strip()}` stopped reading before the end") from None
        finally:
            process.wait()
        check_exit(target[1:], process)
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
    final = Path(target).resolve()
    partial = final.with_name(f".{final.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.mkdir(parents=True)
        with ledger.untraced():
            yield partial
        partial.replace(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
