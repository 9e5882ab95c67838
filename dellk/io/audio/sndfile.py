"""Decode with libsndfile: uncompressed formats, SPHERE, FLAC and single Ogg streams."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import soundfile

from dellk.errors import DellkError
from dellk.io.audio.framing import TRUNCATED, Framing, check_size
from dellk.io.audio.recording import BLOCK_SAMPLES, Recording

# What libsndfile logs when AIFF, AU or W64 data ends early.
_SIZE_NOTE = re.compile(r"(?:SSND|Data Size|riff|data) +: (\d+) \(should be (\d+)")
_UNKNOWN_LENGTH = 1 << 62  # and over, as of a FLAC that was written to a pipe


class _OnePass(soundfile.SoundFile):
    """soundfile seeks after every read of a seekable file, which upsets the Opus and FLAC decoders."""

    def seekable(self) -> bool:
        return False


def start(fd: int, framing: Framing, decoders: ExitStack) -> Recording | None:
    """None if libsndfile cannot read it."""
    os.lseek(fd, 0, os.SEEK_SET)
    try:
        sound = decoders.enter_context(_OnePass(_unpacked(fd) if framing is Framing.SHORTEN else os.dup(fd)))
    except soundfile.LibsndfileError:
        return None
    if sound.subtype.startswith("MPEG"):
        return None
    if not sound.frames:
        raise DellkError("the audio's header states no samples; convert it again, to a file rather than a pipe")
    if sound.format not in ("WAV", "WAVEX", "RF64"):
        for stated, found in _SIZE_NOTE.findall(sound.extra_info):
            check_size(int(stated), int(found))
    return Recording(
        sound.samplerate, sound.channels, _blocks(sound), sound.frames if sound.frames < _UNKNOWN_LENGTH else None
    )


def _blocks(sound: soundfile.SoundFile) -> Iterator[np.ndarray]:
    left = sound.frames
    while left:
        try:
            block = _read(sound, min(left, BLOCK_SAMPLES // sound.channels + 1))
        except soundfile.LibsndfileError as error:
            raise DellkError(f"the audio is damaged or truncated ({error.error_string}); convert it again") from None
        if not len(block):
            if sound.frames < _UNKNOWN_LENGTH:
                raise DellkError(TRUNCATED)
            return
        left -= len(block)
        yield block


def _read(sound: soundfile.SoundFile, frames: int) -> np.ndarray:
    if sound.subtype in ("PCM_16", "ULAW", "ALAW"):  # NumPy converts these much faster than libsndfile
        return sound.read(frames, "int16", always_2d=True) * np.float32(1 / 32768)
    return sound.read(frames, "float32", always_2d=True)


def _unpacked(fd: int) -> io.BytesIO:
    import desphere

    try:
        with open(fd, "rb", closefd=False) as file:
            return io.BytesIO(desphere.transcode_bytes(file.read()))
    except desphere.DesphereError as error:
        raise DellkError(f"cannot decode the shorten data ({error}); copy the file again") from None
