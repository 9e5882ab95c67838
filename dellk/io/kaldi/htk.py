"""HTK feature files."""

import os
import struct
from typing import IO

import numpy as np

from dellk.io.kaldi.objects import read_array

_COMPRESSED, _CHECKSUM, _BASE_KIND = 0o2000, 0o10000, 0o77


def read_htk(file: IO[bytes]) -> np.ndarray | None:
    """The matrix, or None if this is no HTK file. The format has no magic, so the header must explain the size."""
    frames, period, frame_bytes, kind = struct.unpack(">iihH", file.read(12).ljust(12, b"\0"))
    dtype = np.dtype(">i2" if kind & _COMPRESSED else ">f4")
    payload = os.fstat(file.fileno()).st_size - 12 - (2 if kind & _CHECKSUM else 0)
    plausible = period > 0 and frame_bytes > 0 and frame_bytes % dtype.itemsize == 0 and 0 < kind & _BASE_KIND < 12
    if not plausible or payload != frames * frame_bytes:
        file.seek(0)
        return None
    dim = frame_bytes // dtype.itemsize
    if not kind & _COMPRESSED:
        return read_array(file, dtype, (frames, dim)).astype(np.float32)
    gain, offset = read_array(file, ">f4", (2, dim))  # these count as four frames
    with np.errstate(all="ignore"):
        return (read_array(file, dtype, (frames - 4, dim)) + offset) / gain
