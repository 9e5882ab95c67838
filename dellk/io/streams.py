"""Open Kaldi's kinds of input: a path, `-`, or `command |`."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from dellk.errors import DellkError
from dellk.io.store import ledger

NOT_ONE_LINE_OF_UTF8 = re.compile("[\r\n\ud800-\udfff]")


def portable_path(path: str) -> str:
    """For a list: absolute, so as to work from any folder, unless a list could not hold the folders' names."""
    absolute = os.path.abspath(path)
    return os.path.relpath(path) if NOT_ONE_LINE_OF_UTF8.search(absolute) else absolute


def shell(command: str, **streams: Any) -> subprocess.Popen[bytes]:
    """With pipefail, so that a dead first stage is not taken for a short input."""
    return subprocess.Popen(["bash", "-o", "pipefail", "-c", command], **streams)


def check_exit(command: str, process: subprocess.Popen[bytes], remarks: str = "") -> None:
    # SIGPIPE only says that a later stage, such as `sox trim`, had read all it wanted.
    if (status := process.wait()) not in (0, 128 + signal.SIGPIPE):
        said = f" ({remarks})" if remarks else ""
        raise DellkError(f"the command `{command.strip()}` exited with status {status}{said}; try it by hand")


def is_stream(source: str) -> bool:
    """Whether it can be read only once."""
    special = os.path.exists(source) and not (os.path.isfile(source) or os.path.isdir(source))
    return source in ("", "-", "/dev/stdin") or source.endswith("|") or special


def open_file(path: str, buffering: int = -1, by_content: bool = False) -> IO[bytes]:
    ledger.note_input(path, by_content)  # even among the installed files, where a wheel has its conf/
    try:
        return open(path, "rb", buffering)
    except OSError as error:
        hint = "; relative paths start from the working directory" if not os.path.isabs(path) else ""
        raise DellkError(f"cannot read {path}: {error.strerror}{hint}") from None
    except ValueError:
        raise DellkError(f"{path!r} is not a file name") from None


@contextmanager
def open_input(source: str, by_content: bool = False) -> Iterator[IO[bytes]]:
    if is_stream(source):
        ledger.note_stream()
    if source in ("", "-"):
        yield sys.stdin.buffer
    elif source.endswith("|"):
        with shell(source[:-1], stdout=subprocess.PIPE) as process:
            assert process.stdout
            try:
                yield process.stdout
            except DellkError:
                if not process.stdout.read(1):  # a command that failed explains the bad data best
                    check_exit(source[:-1], process)
                raise
            process.stdout.close()
            check_exit(source[:-1], process)
    else:
        with open_file(source, by_content=by_content) as file:
            yield file


@contextmanager
def seekable_input(source: str, by_content: bool = False) -> Iterator[IO[bytes]]:
    """As `open_input`, with a stream copied to a temporary file first."""
    if not is_stream(source):
        with open_input(source, by_content) as file:
            yield file
        return
    with tempfile.NamedTemporaryFile(prefix="dellk-") as copy:
        with open_input(source) as stream:
            shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy
