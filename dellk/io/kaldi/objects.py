"""Kaldi's matrices, vectors and posteriors, binary and text."""

import math
import os
import re
import struct
from collections.abc import Callable
from typing import IO

import numpy as np

from dellk.errors import DellkError
from dellk.sparse import SparseVector, Value, dense

BINARY = b"\0B"
MAX_OBJECT_BYTES = 1 << 33

_PLAIN = {b"FM": ("<f4", 2), b"DM": ("<f8", 2), b"FV": ("<f4", 1), b"DV": ("<f8", 1)}
_TOKENS = {(np.dtype(dtype), axes): token for token, (dtype, axes) in _PLAIN.items()}
# Kaldi puts a size byte before every lone number.
_INT = np.dtype([("size", "u1"), ("value", "<i4")])
_PAIR = np.dtype([("size", "u1"), ("index", "<i4"), ("value_size", "u1"), ("value", "<f4")])
_NOTHING = np.zeros(0)


def read_object(stream: IO[bytes], skip: bool = False) -> Value:
    """The object at the stream's position. `skip` only moves past it, in a file, and returns nothing of use."""
    first = stream.read(1)
    if first != BINARY[:1]:
        return read_text_object(stream, first, skip)
    if stream.read(1) != BINARY[1:]:
        raise DellkError("this is not Kaldi data; check the file and the offset")
    return read_binary_object(stream, skip)


def read_binary_object(stream: IO[bytes], skip: bool = False) -> Value:
    first = stream.read(1)
    if first == b"\4":
        return read_array(stream, _INT, (_int(stream, first),))["value"].copy()
    token = first + read_token(stream)
    if token in _PLAIN:
        dtype, axes = _PLAIN[token]
        return read_array(stream, dtype, tuple(_int(stream) for _ in range(axes)), skip)
    if token in (b"CM", b"CM2", b"CM3"):
        return _read_compressed(stream, token, skip)
    if token == b"SV":
        dim = _int(stream)
        return _sparse(dim, *_read_pairs(stream))
    shown = token.decode(errors="replace")
    raise DellkError(f"expected a matrix or a vector but found {shown!r}; the file is damaged or of another kind")


def start_model(file: IO[bytes]) -> tuple[bytes, Callable[[IO[bytes]], Value]]:
    """Move to the first token of a model file. Returns the bytes that start there, and the reader of its objects."""
    raw = file.read(64)
    binary = raw.startswith(BINARY)
    head = raw[2:] if binary else raw.removeprefix(b"\xef\xbb\xbf").lstrip()
    file.seek(len(raw) - len(head))
    return head, read_binary_object if binary else read_text_object


def read_posteriors(stream: IO[bytes], skip: bool = False) -> Value:
    """Kaldi's Posterior, summed over its frames. The dimension is one more than the largest index."""
    first = stream.read(1)
    if first == BINARY[:1] and stream.read(1) == BINARY[1:]:
        frames = [_read_pairs(stream) for _ in range(_int(stream))] + [(np.zeros(0, int), _NOTHING)]
        indices, weights = map(np.concatenate, zip(*frames, strict=True))
    else:
        line = first if first == b"\n" else first + stream.readline()
        if not re.fullmatch(rb"(\s*\[[^][]*\])*\s*", line):
            raise DellkError("expected posteriors such as [ 3 0.9 7 0.1 ] [ 3 1 ]; the table is of another kind")
        indices, weights = _text_pairs(re.sub(rb"[][]", b" ", line))
    unique, inverse = np.unique(indices, return_inverse=True)
    return _sparse(int(unique.max(initial=-1)) + 1, unique, np.bincount(inverse, weights))


def read_token(stream: IO[bytes]) -> bytes:
    """The next word, after any white space."""
    token = b""
    while len(token) < 32 and (byte := stream.read(1)) and not (token and byte.isspace()):
        token += byte.strip()
    return token


def read_array(stream: IO[bytes], dtype: np.dtype | str, shape: tuple[int, ...], skip: bool = False) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if min(shape) < 0 or size > MAX_OBJECT_BYTES:
        raise DellkError(f"the header gives the impossible size {shape}; the file is damaged")
    if skip:
        whole = stream.seek(size, os.SEEK_CUR) <= os.fstat(stream.fileno()).st_size
        array = np.empty(0, dtype)
    else:
        array = np.empty(shape, dtype)  # pages are not touched beyond what the stream really holds
        whole = stream.readinto(array) == size  # type: ignore[attr-defined]
    if not whole:
        raise DellkError("the data ends inside this entry; the file is truncated, so copy or make it again")
    return array


def _int(stream: IO[bytes], first: bytes = b"") -> int:
    raw = first + stream.read(5 - len(first))
    if len(raw) < 5 or raw[0] != 4:
        raise DellkError("a size is cut short or damaged; copy or make the file again")
    return struct.unpack("<i", raw[1:])[0]


def _read_pairs(stream: IO[bytes]) -> tuple[np.ndarray, np.ndarray]:
    pairs = read_array(stream, _PAIR, (_int(stream),))
    if (pairs["size"] != 4).any() or (pairs["value_size"] != 4).any():
        raise DellkError("expected pairs of an index and a float; the table is damaged or of another kind")
    return pairs["index"], pairs["value"]


def _sparse(dim: int, indices: np.ndarray, values: np.ndarray) -> SparseVector:
    if not 0 <= dim < 2**31 or (np.diff(indices, prepend=-1, append=dim) <= 0).any():
        raise DellkError(f"sparse indices must ascend from 0 to below the dimension, {dim}; the entry is damaged")
    return SparseVector(dim, indices.astype(np.int32), values.astype(np.float32))


@np.errstate(all="ignore")  # a damaged header decodes to infinities, which readers refuse
def _read_compressed(stream: IO[bytes], token: bytes, skip: bool) -> np.ndarray:
    minimum, span, rows, columns = struct.unpack("<ffii", read_array(stream, "u1", (16,)).data)

    def scaled(codes: np.ndarray) -> np.ndarray:
        return minimum + span / np.iinfo(codes.dtype).max * codes.astype(np.float32)

    if token != b"CM":
        codes = read_array(stream, "<u2" if token == b"CM2" else "u1", (rows, columns), skip)
        return scaled(codes)
    quartiles = read_array(stream, "<u2", (columns, 4), skip)
    codes = read_array(stream, "u1", (columns, rows), skip)
    if skip:
        return codes
    # A byte is piecewise linear through its column's quartiles, which makes one table of 256 values a column.
    mixing = np.array([np.interp(np.arange(256), [0, 64, 192, 255], unit) for unit in np.eye(4)], np.float32)
    return np.ascontiguousarray(np.take_along_axis(scaled(quartiles) @ mixing, codes, axis=1).T)


def read_text_object(stream: IO[bytes], start: bytes = b"", skip: bool = False) -> Value:
    line = start if start == b"\n" else start + stream.readline()
    head, bracket, body = line.partition(b"[")
    if not bracket:
        if not line:
            raise DellkError("the data ends before this entry; the file is truncated, or the offset is wrong")
        return _numbers(line.split(), np.int32)
    sparse = re.fullmatch(rb"\s*dim=(\d{1,10})\s*", head)
    if head.strip() and not sparse:
        raise DellkError("expected `[` after the key; this is not a Kaldi archive, or the offset is wrong")
    lines = [body]
    while b"]" not in lines[-1]:
        lines.append(stream.readline())
        if not lines[-1] or b"[" in lines[-1]:
            raise DellkError("the closing `]` is missing; the file is truncated, so copy or make it again")
    lines[-1], _, rest = lines[-1].partition(b"]")
    if rest.strip():
        raise DellkError("text follows the closing `]`; put each entry on lines of its own")
    if skip:
        return _NOTHING
    if sparse:
        return _sparse(int(sparse[1]), *_text_pairs(b" ".join(lines)))
    if len(lines) == 1:
        return _numbers(lines[0].split(), np.float32)
    rows = [_numbers(row.split(), np.float32) for row in lines if row.strip()]
    if len(set(map(len, rows))) > 1:
        raise DellkError("the rows of the matrix differ in length")
    return np.array(rows) if rows else np.zeros((0, 0), np.float32)


@np.errstate(over="ignore")
def _numbers(words: list[bytes], dtype: type) -> np.ndarray:
    try:
        return np.array(words, dtype)
    except ValueError, OverflowError:
        shown = b" ".join(words)[:40].decode(errors="replace")
        raise DellkError(f"expected numbers but found {shown!r}; if this is a list of files, read it as scp:") from None


def _text_pairs(text: bytes) -> tuple[np.ndarray, np.ndarray]:
    words = text.split()
    if len(words) % 2:
        raise DellkError("an index lacks its value")
    return _numbers(words[::2], np.int32), _numbers(words[1::2], np.float32)


def model_bytes(text: bool, *parts: bytes | np.ndarray) -> bytes:
    """A model file of these tokens and arrays. Each token ends in a space."""
    written: list[bytes | memoryview] = [] if text else [BINARY]
    for part in parts:
        if isinstance(part, bytes):
            written.append(part)
        else:
            written += [text_object(part)] if text else binary_object(part)
    return b"".join(written)


def binary_object(value: Value) -> list[bytes | memoryview]:
    """The parts of an object's binary form, after the marker."""
    if isinstance(value, SparseVector):
        pairs = np.full(len(value.values), 4, _PAIR)
        pairs["index"], pairs["value"] = value.indices, value.values
        return [b"SV " + _ints(value.dim, len(pairs)), pairs.tobytes()]
    if value.dtype.kind == "i":
        return [_ints(len(value), *value)]
    shape = value.shape if value.size else [0] * value.ndim
    header = _TOKENS[value.dtype, value.ndim] + b" " + _ints(*shape)
    return [header, np.ascontiguousarray(value).data]


def compressed_object(value: Value) -> list[bytes | memoryview]:
    """Kaldi's CM2: 16 bits a value, between the least and the largest. A vector becomes a matrix of one row."""
    matrix = np.atleast_2d(dense(value))
    least = float(matrix.min())
    span = float(np.ptp(matrix)) or 1.0
    codes = np.rint((matrix - least) * (65535 / span)).astype("<u2")
    return [b"CM2 " + struct.pack("<ffii", least, span, *matrix.shape), codes.tobytes()]


def text_object(value: Value) -> bytes:
    """With enough digits to read back the same values."""
    if isinstance(value, SparseVector):
        pairs = "".join(map("{} {:.9g} ".format, value.indices, value.values, strict=True))
        return f"dim={value.dim} [ {pairs}]\n".encode()
    if value.dtype.kind == "i":
        return "".join(map("{} ".format, value.tolist())).encode() + b"\n"
    row = ("%.9g " if value.itemsize == 4 else "%.17g ") * value.shape[-1]
    layout = f"\n  {row}" * len(value) if value.ndim == 2 else f" {row}"
    numbers = layout % tuple(value.ravel().tolist()) if value.size else " "
    return f" [{numbers}]\n".encode()


def _ints(*numbers: int) -> bytes:
    return b"".join(struct.pack("<bi", 4, number) for number in numbers)
