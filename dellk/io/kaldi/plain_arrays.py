"""Binary float32 vectors and matrices, many at a time. Parsing a small one costs far more than using it.

Each function gives up on anything else, and leaves it to the parser, which can say what is wrong.
"""

import itertools
import math
import os
import re
import struct

import numpy as np

from dellk.indexing import slices
from dellk.io.kaldi.objects import MAX_OBJECT_BYTES

_KEY = rb"([!-~]{1,256}+) "
_HEADER = rb"\x00B(?:FV \x04.{4}|FM \x04.{4}\x04.{4})"
_OBJECT, _ENTRY = re.compile(_HEADER, re.DOTALL), re.compile(_KEY + b"(" + _HEADER + b")", re.DOTALL)
_HEAD_BYTES = 256 + 16
_READ_BYTES = 1 << 20
_SMALL_BYTES = 1 << 13  # a larger object is worth a system call of its own
_MAX_WASTE = 4  # bytes read for each one wanted


def index_plain_arrays(fd: int) -> tuple[list[str], np.ndarray] | None:
    """The keys and offsets of a whole archive."""
    found = _entries_alike(fd) or _entries_one_by_one(fd)
    if not found:
        return None
    raw_keys, sizes = found
    ends = np.cumsum(np.fromiter(map(len, raw_keys), np.int64, len(raw_keys)) + 1 + sizes)
    keys = b" ".join(raw_keys).decode().split()
    return (keys, ends - sizes) if ends[-1] == os.fstat(fd).st_size and len(set(keys)) == len(keys) else None


def _entries_alike(fd: int) -> tuple[list[bytes], int] | None:
    """If all objects have one shape, which is small: the keys, and the size of an object."""
    first = _ENTRY.match(os.pread(fd, _HEAD_BYTES, 0))
    if not first or (size := _size(first[2])) > _SMALL_BYTES:
        return None
    # The second choice swallows the rest of a block, so the entries found lie end to end.
    entry = re.compile(_KEY + re.escape(first[2]) + b".{%d}|.+" % (size - len(first[2])), re.DOTALL)
    keys: list[bytes] = []
    start = 0
    while block := os.pread(fd, _READ_BYTES, start):
        if not (found := list(filter(None, entry.findall(block)))):
            return None
        keys += found
        start += sum(map(len, found)) + len(found) * (1 + size)
    return keys, size


def _entries_one_by_one(fd: int) -> tuple[list[bytes], np.ndarray] | None:
    keys, sizes, start = [], [], 0
    while entry := _ENTRY.match(os.pread(fd, _HEAD_BYTES, start)):
        if (size := _size(entry[2])) > MAX_OBJECT_BYTES:
            return None
        keys.append(entry[1])
        sizes.append(size)
        start += entry.start(2) + size
    return (keys, np.array(sizes)) if keys else None


def plain_shape(fd: int, offset: int) -> tuple[int, ...] | None:
    """That of the object at the offset, if it is whole and not empty."""
    header = _OBJECT.match(os.pread(fd, _HEAD_BYTES, offset))
    if not header or offset + _size(header[0]) > os.fstat(fd).st_size or not all(shape := _shape(header[0])):
        return None
    return shape


def read_plain_arrays(fd: int, offsets: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out` with the objects at the offsets, and say whether all of them have its shape."""
    sizes = b"".join(struct.pack("<bI", 4, length) for length in out.shape[1:])
    header = (b"\0BFV " if out.ndim == 2 else b"\0BFM ") + sizes
    rows = out.reshape(len(out), -1).view(np.uint8)
    size = len(header) + rows.shape[1]
    if size > _SMALL_BYTES:
        head = bytearray(len(header))
        places = zip(rows, offsets.tolist(), strict=True)
        return all(os.preadv(fd, [head, row.data], offset) == size and head == header for row, offset in places)
    for part in slices(len(rows), _READ_BYTES // size):
        found = _read_small(fd, offsets[part], size)
        if found is None or (found[:, : len(header)] != np.frombuffer(header, np.uint8)).any():
            return False
        rows[part] = found[:, len(header) :]
    return True


def _read_small(fd: int, offsets: np.ndarray, size: int) -> np.ndarray | None:
    """(offsets, size) bytes, in one read if they lie close together."""
    first = int(offsets.min())
    wanted, places = int(offsets.max()) + size - first, offsets - first
    if wanted <= _MAX_WASTE * size * len(offsets):
        raw = os.pread(fd, wanted, first)
    else:
        wanted, places = size * len(offsets), size * np.arange(len(offsets))
        raw = b"".join(map(os.pread, itertools.repeat(fd), itertools.repeat(size), offsets.tolist()))
    if len(raw) < wanted:
        return None
    return np.lib.stride_tricks.sliding_window_view(np.frombuffer(raw, np.uint8), size)[places]


def _shape(header: bytes) -> tuple[int, ...]:
    """Read without signs, so that a negative length is merely too large."""
    return struct.unpack("<6xI" if header[3:4] == b"V" else "<6xIxI", header)


def _size(header: bytes) -> int:
    shape = _shape(header)
    return len(header) + 4 * math.prod(shape) if max(shape) < 1 << 31 else 1 << 62
