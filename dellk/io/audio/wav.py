"""Read the commonest WAV, 16-bit PCM with a header that is right. For a short file, opening a decoder costs more."""

import os
import struct
from collections.abc import Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.io.audio.framing import STREAMED_RIFF, TRUNCATED, wav_chunks
from dellk.io.audio.recording import BLOCK_SAMPLES, Recording

_FORMAT = struct.Struct("<HHIIHH")
_PCM = 1


def start(fd: int, head: bytes, total: int) -> Recording | None:
    """None for any other file."""
    if head[:4] != b"RIFF" or head[8:12] != b"WAVE" or head[4:8] in STREAMED_RIFF:
        return None
    chunks = wav_chunks(fd, head, total)
    if b"fmt " not in chunks or b"data" not in chunks or chunks[b"fmt "][0] + _FORMAT.size > len(head):
        return None
    coding, channels, rate, _, width, bits = _FORMAT.unpack_from(head, chunks[b"fmt "][0])
    position, size = chunks[b"data"]
    if (coding, bits, width) != (_PCM, 16, 2 * channels) or not (rate and 0 < width <= size <= total - position):
        return None
    if size >= 1 << 30:  # it may be a placeholder
        return None
    return Recording(rate, channels, _blocks(fd, position, size // width, channels), size // width)


def _blocks(fd: int, position: int, length: int, channels: int) -> Iterator[np.ndarray]:
    step = BLOCK_SAMPLES // channels + 1
    for first in range(0, length, step):
        size = 2 * channels * min(step, length - first)
        content = os.pread(fd, size, position + 2 * channels * first)
        if len(content) < size:
            raise DellkError(TRUNCATED)
        block = np.frombuffer(content, "<i2").astype(np.float32)
        block *= np.float32(1 / 32768)
        yield block.reshape(-1, channels)
