"""Binary float32 vectors and matrices, many at a time. Parsing a small one costs far more than using it.

Each function gives up on anything else, and leaves it to the parser, which can say what is wrong.
"""

import math
import os
import re
import struct

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dellk.indexing import slices
from dellk.io.kaldi.objects import BINARY, MAX_OBJECT_BYTES, binary_object

_KEY = rb"([!-~]{1,256}+) "
_LENGTH = rb"\x04...[\x00-\x7f]"  # a size byte, and a 32-bit number that is not negative
_ENTRY = re.compile(rb"%s(\x00B(?:FV |FM %s)%s)" % (_KEY, _LENGTH, _LENGTH), re.DOTALL)
_HEAD_BYTES = 256 + 16
_READ_BYTES = 1 << 20
_SMALL_BYTES = 1 << 13  # a larger object is worth a system call of its own
_MAX_WASTE = 4  # bytes read for each one wanted


def index_plain_arrays(fd: int) -> tuple[list[str], np.ndarray] | None:
    """The keys and offsets of a whole archive."""
    raw_keys, sizes = _entries_alike(fd) or _entries_one_by_one(fd)
    if not raw_keys:
        return None
    ends = np.cumsum(np.fromiter(map(len, raw_keys), np.int64) + 1 + sizes)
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


def _entries_one_by_one(fd: int) -> tuple[list[bytes], list[int]]:
    keys, sizes, start = [], [], 0
    while entry := _ENTRY.match(os.pread(fd, _HEAD_BYTES, start)):
        if (size := _size(entry[2])) > MAX_OBJECT_BYTES:
            break
        keys.append(entry[1])
        sizes.append(size)
        start += entry.start(2) + size
    return keys, sizes


def read_plain_arrays(fd: int, offsets: np.ndarray, out: np.ndarray) -> bool:
    """Fill `out` with the objects at the offsets, and say whether all of them have its shape."""
    kind_and_shape, _ = binary_object(out[0])
    header = BINARY + kind_and_shape
    rows = out.reshape(len(out), -1).view(np.uint8)
    size = len(header) + rows.shape[1]
    for part in slices(len(rows), _READ_BYTES // size):
        is_scattered = np.ptp(offsets[part]) > _MAX_WASTE * rows[part].size
        read = _read_singly if is_scattered or size > _SMALL_BYTES else _read_together
        if not read(fd, offsets[part], header, rows[part], size):
            return False
    return True


def _read_singly(fd: int, offsets: np.ndarray, header: bytes, rows: np.ndarray, size: int) -> bool:
    head = bytearray(header)
    places = zip(rows, offsets.tolist(), strict=True)
    return all(os.preadv(fd, [head, row], offset) == size and head == header for row, offset in places)


def _read_together(fd: int, offsets: np.ndarray, header: bytes, rows: np.ndarray, size: int) -> bool:
    first = offsets.min()
    wanted = offsets.max() + size - first
    raw = np.frombuffer(os.pread(fd, wanted, first), np.uint8)
    if len(raw) < wanted:
        return False
    found = sliding_window_view(raw, size)[offsets - first]
    rows[:] = found[:, len(header) :]
    return found[:, : len(header)].tobytes() == header * len(rows)


def _size(header: bytes) -> int:
    shape = struct.unpack("<6xi" if header.startswith(b"\0BFV") else "<6xixi", header)
    return len(header) + 4 * math.prod(shape)
