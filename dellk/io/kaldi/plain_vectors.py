"""Binary float vectors of one dimension, many at a time. Parsing each costs far more than scoring it.

Each function gives up on anything else, and leaves it to the parser, which can say what is wrong.
"""

import itertools
import os
import re
import struct
from collections.abc import Sequence
from typing import IO

import numpy as np

_HEADER = struct.Struct("<6si")
_OPENING = b"\0BFV \4"
_KEY = rb"([!-~]{1,1024}) "
LONGEST_PLAIN = 1 << 14  # beyond this, the parser's share is small
_READ_BYTES = 1 << 20


def index_plain_vectors(file: IO[bytes]) -> tuple[list[str], list[int]] | None:
    """The keys and offsets of a whole archive."""
    head = os.pread(file.fileno(), 2048, 0)
    first = re.match(_KEY, head)
    if not first or not (dim := _dim(head[first.end() :])):
        return None
    size = _HEADER.size + 4 * dim
    entry = re.compile(_KEY + re.escape(_HEADER.pack(_OPENING, dim)) + b".{%d}" % (4 * dim), re.DOTALL)
    keys: list[str] = []
    offsets: list[int] = []
    start = 0
    while block := os.pread(file.fileno(), _READ_BYTES, start):
        used = 0
        while match := entry.match(block, used):
            used = match.end()
            keys.append(match[1].decode())
            offsets.append(start + used - size)
        if not used:
            return None
        start += used
    return (keys, offsets) if len(set(keys)) == len(keys) else None


def read_plain_vectors(file: IO[bytes], offsets: Sequence[int], rows: np.ndarray) -> bool:
    """Fill the rows with the vectors at the offsets, and say whether that worked."""
    layout = np.dtype([("opening", "S6"), ("dim", "<i4"), ("values", "<f4", (rows.shape[1],))])
    step, descriptor, size = _READ_BYTES // layout.itemsize, itertools.repeat(file.fileno()), layout.itemsize
    for start in range(0, len(rows), step):
        part = offsets[start : start + step]
        raw = b"".join(map(os.pread, descriptor, itertools.repeat(size), part))
        if len(raw) != size * len(part):
            return False
        found = np.frombuffer(raw, layout)
        if (found["opening"] != _OPENING).any() or (found["dim"] != rows.shape[1]).any():
            return False
        rows[start : start + step] = found["values"]
    return True


def _dim(raw: bytes) -> int:
    opening, dim = _HEADER.unpack_from(raw.ljust(_HEADER.size))
    return dim if opening == _OPENING and 0 < dim <= LONGEST_PLAIN else 0
