"""Decode audio files and wav.scp pipes in blocks, distrusting the sizes in their headers."""

import io
import os
import re
import shlex
import struct
import subprocess
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import soundfile

from dellk.errors import DellkError, naming
from dellk.io.store import ledger
from dellk.io.streams import check_exit, open_file, shell

_BLOCK_SAMPLES = 1 << 18
_UNKNOWN_SIZE = 0x7FFF0000  # writers that cannot seek put this or more in a WAV header
_SIZE_SLACK = 16
_OVERSHOOT_SECONDS = 0.5
_TRUNCATED = "the audio is truncated; copy or convert it again"
# What libsndfile logs when Ogg, AIFF, AU, RF64 or W64 data ends early.
_TRUNCATION_NOTE = re.compile(r"lacks an end-of-stream|(?:SSND|Data Size|Riff size|riff) +: (\d+) \(should be (\d+)")


class Recording:
    """One pass of decoding that serves any number of stretches, asked for in order of their starts."""

    def __init__(self, sound: soundfile.SoundFile, exact_length: bool) -> None:
        self.rate: int = sound.samplerate
        self.channels: int = sound.channels
        self._sound = sound
        self._exact_length = exact_length
        self._held: deque[tuple[int, np.ndarray]] = deque()  # (first sample, block)
        self._decoded = 0
        self._error: DellkError | None = None

    def stretch(
        self, start: float = 0, end: float | None = None, channel: int | None = None, next_start: float = np.inf
    ) -> Iterator[np.ndarray]:
        """Blocks of one channel between two times. Audio before `next_start` is let go as it passes."""
        channels = self.channels
        if channel is None and channels > 1:
            raise DellkError(f"the audio has {channels} channels; choose one with --channel or a fifth segments field")
        if (channel or 0) >= channels:
            raise DellkError(f"channel {channel} was asked for, but the audio has {channels}, counted from 0")
        first, last = int(start * self.rate + 0.5), np.inf if end is None else int(end * self.rate + 0.5)
        position = first
        while position < last:
            while self._held and self._held[0][0] + len(self._held[0][1]) <= min(position, next_start * self.rate):
                self._held.popleft()
            if position >= self._decoded:
                if not self._decode_block():
                    break
                continue
            offset, block = next(held for held in self._held if held[0] + len(held[1]) > position)
            part = block[position - offset : int(min(last - offset, len(block))), channel or 0]
            position += len(part)
            yield part
        if first >= self._decoded > 0 or (end is not None and last - position > _OVERSHOOT_SECONDS * self.rate):
            raise DellkError(f"the segment lies beyond the audio, which ends at {self._decoded / self.rate:.2f} s")

    def _decode_block(self) -> bool:
        if self._error:
            raise self._error
        try:
            block = self._read(_BLOCK_SAMPLES // self._sound.channels + 1)
        except soundfile.LibsndfileError as error:
            self._error = DellkError(f"the audio is damaged or truncated ({error.error_string}); convert it again")
            raise self._error from None
        if not len(block) and self._exact_length and self._decoded < self._sound.frames:
            raise DellkError(_TRUNCATED)
        self._held.append((self._decoded, block))
        self._decoded += len(block)
        return len(block) > 0

    def _read(self, frames: int) -> np.ndarray:
        if self._sound.subtype in ("PCM_16", "ULAW", "ALAW"):  # NumPy converts these much faster than libsndfile
            return self._sound.read(frames, "int16", always_2d=True) * np.float32(1 / 32768)
        return self._sound.read(frames, "float32", always_2d=True)


class _OnePass(soundfile.SoundFile):
    """soundfile seeks after every read of a seekable file, which upsets the Opus, MP3 and FLAC decoders."""

    def seekable(self) -> bool:
        return False


@contextmanager
def open_recording(source: str, pipes: bool = True) -> Iterator[Recording]:
    """A path, or with `pipes` also `command |`."""
    with _piped(source[:-1]) if pipes and source.endswith("|") else _file(source) as file, naming(source):
        head = file.read(4096)
        if not head:
            raise DellkError("there is no audio at all; check the file or the command")
        mended = _checked_sphere(file, head) if head.startswith(b"NIST_1A") else _checked_wav(file, head)
        os.lseek(file.fileno(), 0, os.SEEK_SET)
        try:
            sound = _OnePass(io.BytesIO(mended) if mended else os.dup(file.fileno()))
        except soundfile.LibsndfileError as error:
            raise DellkError(f"cannot decode this as audio ({error.error_string}); convert it to WAV") from None
    with sound:
        for note in _TRUNCATION_NOTE.finditer(sound.extra_info):
            if not note[1] or int(note[2]) + _SIZE_SLACK < int(note[1]) < _UNKNOWN_SIZE - (1 << 24):
                raise DellkError(f"{source}: {_TRUNCATED}")
        # An MP3 states its length only in a Xing or Info frame, and a piped FLAC not at all.
        stated = re.search(b"Xing|Info", head) if sound.format == "MP3" else sound.frames < 1 << 62
        yield Recording(sound, bool(stated))


def read_audio(path: str, channel: int | None = None) -> tuple[np.ndarray, int]:
    """One channel's samples, on a full scale of 1, and their rate."""
    with open_recording(os.fspath(path), pipes=False) as recording, naming(path):
        return np.concatenate([np.zeros(0, np.float32), *recording.stretch(channel=channel)]), recording.rate


def _file(path: str) -> IO[bytes]:
    ledger.note_input(path)
    return open_file(path, buffering=0)  # libsndfile moves the same file position


@contextmanager
def _piped(command: str) -> Iterator[IO[bytes]]:
    for word in _words(command):
        if os.path.isfile(word):
            ledger.note_input(word)
    with tempfile.TemporaryFile(buffering=0) as audio, tempfile.TemporaryFile() as remarks:
        process = shell(command, stdin=subprocess.DEVNULL, stdout=audio, stderr=remarks)
        process.wait()
        remarks.seek(0)
        check_exit(command, process, remarks.read().decode(errors="replace").strip().rpartition("\n")[2][-200:])
        audio.seek(0)
        yield audio


def _words(command: str) -> list[str]:
    try:
        return list(shlex.shlex(command, posix=True, punctuation_chars=True)) + shlex.split(command)
    except ValueError:
        return command.split()


def _checked_wav(file: IO[bytes], head: bytes) -> bytes | None:
    """Refuse a WAV that ends early, and return a mended copy of one whose writer left the data size at 0."""
    if head[:4] not in (b"RIFF", b"RIFX") or head[8:12] != b"WAVE":
        return None
    chunk = "<4sI" if head[:4] == b"RIFF" else ">4sI"
    total, position = file.seek(0, os.SEEK_END), 12
    while position + 8 <= total:
        file.seek(position)
        name, size = struct.unpack(chunk, file.read(8))
        position += 8
        if name == b"data":
            if total - position + _SIZE_SLACK < size < _UNKNOWN_SIZE:
                raise DellkError(_TRUNCATED)
            if size or total == position:
                return None
            file.seek(0)
            return file.read(position - 4) + b"\xff" * 4 + file.read()[4:]
        position += size + size % 2
    return None


def _checked_sphere(file: IO[bytes], head: bytes) -> bytes | None:
    """Refuse a SPHERE file that ends early, and return a shorten-coded one as WAV."""
    if b"embedded-shorten" in head.partition(b"end_head")[0]:
        import desphere

        file.seek(0)
        try:
            return desphere.transcode_bytes(file.read())
        except desphere.DesphereError as error:
            raise DellkError(f"cannot decode the shorten data ({error}); copy the file again") from None
    names = (b"sample_count", b"channel_count", b"sample_n_bytes")
    sizes = [re.search(name + rb" -\w+ (\d{1,18})", head) for name in names]
    header = re.match(rb"NIST_1A\s+(\d{1,9})", head)
    if header and all(sizes):
        samples, channels, width = (int(size[1]) for size in sizes if size)
        if file.seek(0, os.SEEK_END) + _SIZE_SLACK < int(header[1]) + samples * channels * width:
            raise DellkError(_TRUNCATED)
    return None
