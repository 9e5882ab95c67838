"""The one way in for audio: files, standard input and wav.scp pipes, decoded in blocks."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import IO

import numpy as np

from dellk.errors import DellkError, naming
from dellk.io.audio import wav
from dellk.io.audio.framing import Framing, check_framing
from dellk.io.audio.pipes import piped
from dellk.io.audio.recording import Recording
from dellk.io.streams import is_stream, open_file, seekable_input

AudioSource = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

_HEAD_BYTES = 4096


@contextmanager
def open_recording(source: AudioSource, pipes: bool = True) -> Iterator[Recording]:
    """A path, `-` for standard input, a file's bytes, a binary file object, or with `pipes` also `command |`."""
    with _file_of(source, pipes) as file, ExitStack() as decoders:
        with naming(source_name(source)):
            recording = _start(file.fileno(), decoders)
        yield recording


def read_audio(path: AudioSource, channel: int | None = None) -> tuple[np.ndarray, int]:
    """One channel's samples, on a full scale of 1, and their rate. The content tells the format.

    `path` may also be `-` for standard input, a file's bytes, or a binary file object, which is read from where it
    stands. No command is ever run.
    """
    with open_recording(path, pipes=False) as recording, naming(source_name(path)):
        return recording.samples(0, None, channel), recording.rate


def source_name(source: AudioSource) -> str:
    """For messages."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "the audio in memory"


def _start(fd: int, decoders: ExitStack) -> Recording:
    head, size = os.pread(fd, _HEAD_BYTES, 0), os.fstat(fd).st_size
    if head.startswith(b"ID3"):
        tag_bytes = 10 + sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=False))
        if os.pread(fd, 2, tag_bytes).isalpha():  # a container's name, where MPEG audio was to be expected
            with open(fd, "rb", closefd=False) as file:
                file.seek(tag_bytes)
                return _start(decoders.enter_context(_copied(file)).fileno(), decoders)
    if recording := wav.start(fd, head, size):
        return recording
    from dellk.io.audio import sndfile  # each decoder is slow to import

    framing = check_framing(fd, head, size)
    if framing in (Framing.PLAIN, Framing.SHORTEN) and (recording := sndfile.start(fd, framing, decoders)):
        return recording
    from dellk.io.audio import ffmpeg

    return ffmpeg.start(fd, framing, decoders)


def _file_of(source: AudioSource, pipes: bool) -> AbstractContextManager[IO[bytes]]:
    if not isinstance(source, str | os.PathLike):
        return _copied(source)
    source = os.fspath(source)
    if not source:
        raise DellkError("the name of the audio file is empty")
    if source.endswith("|") and pipes:
        return piped(source[:-1])
    if not source.endswith("|") and is_stream(source):
        return seekable_input(source)
    return open_file(source, buffering=0)


@contextmanager
def _copied(source: bytes | bytearray | memoryview | IO[bytes]) -> Iterator[IO[bytes]]:
    """The decoders read a file descriptor."""
    with tempfile.TemporaryFile() as copy:
        if isinstance(source, bytes | bytearray | memoryview):
            copy.write(source)
        elif hasattr(source, "read") and not isinstance(source.read(0), str):
            shutil.copyfileobj(source, copy)
        else:
            raise DellkError(
                f"audio cannot be read from a {type(source).__name__}; give a path, bytes or a binary file"
            )
        copy.flush()
        yield copy
