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
    try:
        format_position, _ = chunks[b"fmt "]
        coding, channels, rate, _, width, bits = _FORMAT.unpack_from(head, format_position)
        position, size = chunks[b"data"]
    except KeyError, struct.error:
        return None
    max_size = min(total - position, 1 << 30)  # a larger one may be a placeholder
    if (coding, bits, width) != (_PCM, 16, 2 * channels) or not (rate and 0 < width <= size <= max_size):
        return None
    length = size // width
    return Recording(rate, channels, _blocks(fd, position, position + length * width, channels), length)


def _blocks(fd: int, start: int, end: int, channels: int) -> Iterator[np.ndarray]:
    step = 2 * channels * (BLOCK_SAMPLES // channels + 1)
    for position in range(start, end, step):
        size = min(step, end - position)
        content = os.pread(fd, size, position)
        if len(content) < size:
            raise DellkError(TRUNCATED)
        block = np.frombuffer(content, "<i2").astype(np.float32)
        block *= 1 / 32768
        yield block.reshape(-1, channels)
