"""The entries of a table, and where they lie."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import numpy as np

from dellk.errors import BadEntry, DellkError, naming
from dellk.io.kaldi.htk import read_htk
from dellk.io.kaldi.plain_arrays import read_plain_arrays
from dellk.io.kaldi.scp import WHOLE_FILE, Source
from dellk.io.store.kinds import AUDIO, TABLE, file_kind
from dellk.io.streams import open_file, seekable_input
from dellk.sparse import SparseVector, Value, dense

Parser = Callable[[IO[bytes], bool], Value]

_ROW_SLACK = 3  # Kaldi lets a row range run this far past the last row
_MISTAKES = {
    TABLE: "this is a whole archive, and the offset is missing; list each entry as KEY FILE:OFFSET, "
    "or read the archive itself",
    AUDIO: "this is audio, not a matrix; make features of it with extract-mfcc",
}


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
            return value if self.ranges is None else _select(dense(value), self.ranges)
        except DellkError as error:
            raise BadEntry(str(error)) from None


@dataclass(frozen=True, eq=False)
class Index:
    """The entries of a table in files, as arrays: an object for each of a million would cost seconds."""

    keys: np.ndarray  # of str objects
    sources: np.ndarray  # of Source objects, which the entries of an archive share
    offsets: np.ndarray
    parser: Parser

    @classmethod
    def of(cls, keys: list[str], sources: list[Source], offsets: Sequence[int] | np.ndarray, parser: Parser) -> Index:
        return cls(np.array(keys, object), np.fromiter(sources, object), np.asarray(offsets, np.int64), parser)

    @classmethod
    def joined(cls, parts: Sequence[Index]) -> Index:
        return cls(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.sources for part in parts]),
            np.concatenate([part.offsets for part in parts]),
            parts[0].parser,
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, places: np.ndarray | slice) -> Index:
        return Index(self.keys[places], self.sources[places], self.offsets[places], self.parser)

    def __iter__(self) -> Iterator[Entry]:
        for key, (path, ranges), offset in zip(self.keys, self.sources, self.offsets.data, strict=True):
            yield Entry(key, Location(path, offset, ranges, self.parser))

    def places(self, keys: Sequence[str]) -> np.ndarray:
        """Of keys that it has."""
        place_of = dict(zip(self.keys, itertools.count()))
        return np.array([place_of[key] for key in keys], np.int64)

    def archives(self) -> list[str]:
        """The files that its offsets point into."""
        return list({path: None for path, _ in self.sources[self.offsets != WHOLE_FILE]})

    def stacked(self) -> np.ndarray | None:
        """All its values, quickly; None unless they are binary float32 arrays of one shape, in archives."""
        if not self or WHOLE_FILE in self.offsets:
            return None
        with suppress(DellkError, OSError, MemoryError):
            first = next(iter(self)).load()
            if isinstance(first, SparseVector) or not first.size:
                return None
            stack = np.empty((len(self), *first.shape), np.float32)
            start = 0
            for (path, ranges), run in itertools.groupby(self.sources):
                end = start + len(list(run))
                with open_file(path, buffering=0) as file:
                    if ranges is not None or not read_plain_arrays(
                        file.fileno(), self.offsets[start:end], stack[start:end]
                    ):
                        return None
                start = end
            return stack
        return None


def _load_file(path: str, parser: Parser) -> Value:
    with seekable_input(path) as file, naming(path):
        if (matrix := read_htk(file)) is not None:
            return matrix
        try:
            return parser(file, False)
        except DellkError:
            if mistake := _MISTAKES.get(file_kind(file.name)):
                raise DellkError(mistake) from None
            raise


def _select(array: np.ndarray, ranges: str) -> np.ndarray:
    """Kaldi's ranges count from zero and include both ends."""
    parts = ranges.split(",")
    slices = []
    for part, length, slack in zip(parts, array.shape, (_ROW_SLACK, 0), strict=False):
        with suppress(ValueError):
            first, last = (0, length - 1) if part.strip() == ":" else map(int, part.split(":"))
            if 0 <= first <= last < length + slack and first < length:
                slices.append(slice(first, last + 1))
    if len(slices) < len(parts):
        shape = " x ".join(map(str, array.shape))
        raise DellkError(f"the range [{ranges}] does not fit {shape}; ranges count from 0 and include both ends")
    return np.ascontiguousarray(array[tuple(slices)])
