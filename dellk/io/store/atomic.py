"""Outputs that appear whole or not at all, and leave earlier outputs alone until then."""

import contextlib
import fcntl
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
def open_output(target: str) -> Iterator[IO[bytes]]:
    """A path, `-` or `| command`. Nest these for files that belong together: the innermost lands first."""
    try:
        with _stream(target) if is_output_stream(target) else _replacement(target) as file:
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
def _replacement(target: str) -> Iterator[IO[bytes]]:
    folder, name = os.path.split(path := os.path.realpath(target))
    if os.path.isdir(path):
        raise DellkError(f"the output {target} is a folder; give a file name")
    os.makedirs(folder, exist_ok=True)
    stem = os.path.join(folder, f".{name[:200]}.")
    partial = f"{stem}{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "xb", buffering=1 << 20) as file:
            with contextlib.suppress(OSError):  # some cluster file systems have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            refuse_input(target)
            yield file
            file.flush()
            refuse_input(target)
            if os.path.exists(path):
                shutil.copymode(path, partial)
            os.close(os.dup(file.fileno()))  # NFS reports a full disk only on a close
            os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)
    ledger.note_output(target)
    for leftover in glob.glob(f"{glob.escape(stem)}{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError), open(leftover, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # succeeds only if its writer was killed
            os.unlink(leftover)


def refuse_input(target: str) -> None:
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
