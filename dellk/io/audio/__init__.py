"""The one way in for audio: files, standard input and wav.scp pipes, decoded in blocks."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import IO

import numpy as np

from dellk.errors import DellkError, naming
from dellk.io.audio import sndfile
from dellk.io.audio.framing import Framing, check_framing
from dellk.io.audio.pipes import piped
from dellk.io.audio.recording import Recording
from dellk.io.store import ledger
from dellk.io.streams import is_stream, open_file, seekable_input


@contextmanager
def open_recording(source: str, pipes: bool = True) -> Iterator[Recording]:
    """A path, `-` for standard input, or with `pipes` also `command |`. The content tells the format."""
    with _bytes_of(source, pipes) as file, ExitStack() as decoders:
        with naming(source):
            framing = check_framing(file.fileno())
            recording = None
            if framing in (Framing.PLAIN, Framing.SHORTEN):
                recording = sndfile.start(file.fileno(), framing, decoders)
            if recording is None:
                from dellk.io.audio import ffmpeg  # slow to import

                recording = ffmpeg.start(file.fileno(), framing, decoders)
        yield recording


def read_audio(path: str, channel: int | None = None) -> tuple[np.ndarray, int]:
    """One channel's samples, on a full scale of 1, and their rate. `-` is standard input; no command is ever run."""
    with open_recording(os.fspath(path), pipes=False) as recording, naming(path):
        return np.concatenate([np.zeros(0, np.float32), *recording.stretch(channel=channel)]), recording.rate


def _bytes_of(source: str, pipes: bool) -> AbstractContextManager[IO[bytes]]:
    if not source:
        raise DellkError("the name of the audio file is empty")
    if source.endswith("|") and pipes:
        return piped(source[:-1])
    if not source.endswith("|") and is_stream(source):
        return seekable_input(source)
    ledger.note_input(source)
    return open_file(source, buffering=0)
