"""The entries of a table, and where they lie."""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from dellk.errors import BadEntry, DellkError, naming
from dellk.io.kaldi.htk import read_htk
from dellk.io.kaldi.plain_arrays import plain_shape, read_plain_arrays
from dellk.io.kaldi.scp import WHOLE_FILE, Source
from dellk.io.store.kinds import AUDIO, TABLE, file_kind
from dellk.io.streams import open_file, seekable_input
from dellk.sparse import SparseVector, Value

Parser = Callable[[IO[bytes], bool], Value]

_ROW_SLACK = 3  # Kaldi lets a row range run this far past the last row


@dataclass(slots=True)
class Entry:
    key: str
    load: Callable[[], Value]  # safe on any thread; raises BadEntry


@dataclass(slots=True)
class Location:
    """Where an entry lies, as an scp gives it. Calling it loads the entry."""

    path: str
    offset: int
    ranges: str | None
    parser: Parser

    def __str__(self) -> str:
        offset = "" if self.offset == WHOLE_FILE else f":{self.offset}"
        return self.path + offset + ("" if self.ranges is None else f"[{self.ranges}]")

    def __call__(self) -> Value:
        try:
            if self.offset == WHOLE_FILE:
                value = _load_file(self.path, self.parser)
            else:
                with open_file(self.path) as file, naming(f"{self.path}:{self.offset}"):
                    file.seek(min(self.offset, os.fstat(file.fileno()).st_size))
                    value = self.parser(file, False)
            return value if self.ranges is None else _select(value, self.ranges)
        except DellkError as error:
            raise BadEntry(str(error)) from None


@dataclass(frozen=True, eq=False)
class Index:
    """The entries of a table in files, as arrays: an object for each of a million would cost seconds."""

    keys: np.ndarray  # of str objects
    sources: list[Source]
    source_numbers: np.ndarray
    offsets: np.ndarray
    parser: Parser

    @classmethod
    def of_file(cls, keys: Sequence[str], path: str, offsets: Sequence[int] | np.ndarray, parser: Parser) -> Index:
        numbers = np.zeros(len(keys), np.int32)
        return cls(np.array(keys, object), [(path, None)], numbers, np.asarray(offsets, np.int64), parser)

    @classmethod
    def joined(cls, parts: Sequence[Index]) -> Index:
        firsts = itertools.accumulate((len(part.sources) for part in parts), initial=0)
        return cls(
            np.concatenate([part.keys for part in parts]),
            [source for part in parts for source in part.sources],
            np.concatenate([part.source_numbers + first for part, first in zip(parts, firsts, strict=False)]),
            np.concatenate([part.offsets for part in parts]),
            parts[0].parser,
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, places: np.ndarray | slice) -> Index:
        return Index(self.keys[places], self.sources, self.source_numbers[places], self.offsets[places], self.parser)

    def __iter__(self) -> Iterator[Entry]:
        for key, number, offset in zip(self.keys, self.source_numbers.data, self.offsets.data, strict=True):
            path, ranges = self.sources[number]
            yield Entry(key, Location(path, offset, ranges, self.parser))

    def places(self, keys: Sequence[str]) -> np.ndarray:
        """-1 for a key that is not there."""
        place_of = dict(zip(self.keys, itertools.count()))
        return np.fromiter(map(place_of.get, keys, itertools.repeat(-1)), np.int64, len(keys))

    def archives(self) -> list[str]:
        """The files that its offsets point into."""
        used = np.flatnonzero(np.bincount(self.source_numbers[self.offsets != WHOLE_FILE]))
        return list(dict.fromkeys(self.sources[number][0] for number in used))

    def stacked(self) -> np.ndarray | None:
        """All its values, quickly; None unless they are binary float32 arrays of one shape, in archives."""
        if not len(self) or (self.offsets == WHOLE_FILE).any():
            return None
        stack = None
        starts = np.flatnonzero(np.diff(self.source_numbers, prepend=-1, append=-1))
        for start, end in itertools.pairwise(starts.tolist()):
            path, ranges = self.sources[self.source_numbers[start]]
            try:
                with open_file(path, buffering=0) as file:
                    if stack is None and (shape := plain_shape(file.fileno(), self.offsets[start])):
                        stack = np.empty((len(self), *shape), np.float32)
                    if stack is None or ranges is not None:
                        return None
                    if not read_plain_arrays(file.fileno(), self.offsets[start:end], stack[start:end]):
                        return None
            except DellkError, OSError, MemoryError:
                return None
        return stack


def _load_file(path: str, parser: Parser) -> Value:
    with seekable_input(path) as file, naming(path):
        if (matrix := read_htk(file)) is not None:
            return matrix
        try:
            return parser(file, False)
        except DellkError:
            kind = file_kind(file.name)
            if kind == TABLE:
                raise DellkError(
                    "this is a whole archive, and the offset is missing; list each entry as KEY FILE:OFFSET, "
                    "or read the archive itself"
                ) from None
            if kind == AUDIO:
                raise DellkError("this is audio, not a matrix; make features of it with extract-mfcc") from None
            raise


def _select(value: Value, ranges: str) -> np.ndarray:
    """Kaldi's ranges count from zero and include both ends."""
    array = value.dense() if isinstance(value, SparseVector) else value
    parts = [re.fullmatch(r"(\d{1,10}):(\d{1,10})|:", part.strip()) for part in ranges.split(",")]
    slices = []
    for part, length, slack in zip(parts, array.shape, (_ROW_SLACK, 0), strict=False):
        first, last = (int(part[1]), int(part[2])) if part and part[1] else (0, length - 1)
        if part and first <= last < length + slack and first < length:
            slices.append(slice(first, last + 1))
    if len(slices) < len(parts):
        shape = " x ".join(map(str, array.shape))
        raise DellkError(f"the range [{ranges}] does not fit {shape}; ranges count from 0 and include both ends")
    return np.ascontiguousarray(array[tuple(slices)])
