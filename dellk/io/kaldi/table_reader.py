"""Read Kaldi tables. Files are indexed first and loaded entry by entry; pipes are read as they come."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from dellk.errors import BadEntry, DellkError, naming
from dellk.io.kaldi.htk import read_htk
from dellk.io.kaldi.index_check import checked_record
from dellk.io.kaldi.objects import read_object
from dellk.io.kaldi.plain_vectors import LONGEST_PLAIN, index_plain_vectors, read_plain_vectors
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.lists.text import read_rows, unique
from dellk.io.store import ledger
from dellk.io.store.kinds import AUDIO, TABLE, file_kind
from dellk.io.store.records import Record, combined_record, read_record
from dellk.io.streams import is_stream, open_file, open_input, seekable_input
from dellk.sparse import SparseVector, Value

Parser = Callable[[IO[bytes], bool], Value]

_MAX_KEY_BYTES = 4096
_ROW_SLACK = 3  # Kaldi lets a row range run this far past the last row
_LOCATION = re.compile(r"(?P<path>.*?)(?::(?P<offset>\d{1,18}))?(?:\[(?P<ranges>[\d:, -]*)\])?", re.ASCII | re.DOTALL)


@dataclass(slots=True)
class Entry:
    key: str
    load: Callable[[], Value]  # safe on any thread; raises BadEntry


@dataclass(slots=True)
class Location:
    """Where an entry lies, as an scp gives it. Calling it loads the entry."""

    path: str
    offset: int | None
    ranges: str | None
    parser: Parser

    def __str__(self) -> str:
        offset = "" if self.offset is None else f":{self.offset}"
        return self.path + offset + ("" if self.ranges is None else f"[{self.ranges}]")

    def __call__(self) -> Value:
        try:
            if self.offset is None:
                value = _load_file(self.path, self.parser)
            else:
                ledger.note_input(self.path)
                with open_file(self.path) as file, naming(f"{self.path}:{self.offset}"):
                    file.seek(min(self.offset, os.fstat(file.fileno()).st_size))
                    value = self.parser(file, False)
            return value if self.ranges is None else _select(value, self.ranges)
        except DellkError as error:
            raise BadEntry(str(error)) from None


@dataclass
class Table:
    name: str
    entries: Iterable[Entry]  # a list, unless the table is a stream that was opened for one pass
    record: Record
    permissive: bool = False

    def by_key(self) -> dict[str, Entry]:
        return {entry.key: entry for entry in self.entries}


@contextmanager
def open_table(
    specifier: str, kind: str | None = None, *, one_pass: bool = False, parser: Parser = read_object
) -> Iterator[Table]:
    """`kind` is checked against the table's record, if it has one."""
    spec = parse_read(specifier)
    name = spec.source if spec.source not in ("", "-") else "standard input"
    with ExitStack() as stack:
        entries: Iterable[Entry]
        if spec.is_scp:
            entries, record = _read_scp(spec.source, parser)
        elif one_pass and is_stream(spec.source):
            entries, record = _stream_ark(spec.source, name, parser), Record()
        elif is_stream(spec.source):
            entries, record = _index_ark(stack.enter_context(seekable_input(spec.source)), name, parser), Record()
        else:
            with open_input(spec.source) as file:  # closed at once, as a command may hold thousands of tables
                entries = _index_ark(file, name, parser)
            record = read_record(spec.source)
        if kind and record.kind not in (kind, None):
            raise DellkError(f"{name} holds {record.kind}, not {kind}; check the order of the arguments")
        yield Table(name, entries, record, spec.permissive)


def read_table(specifier: str) -> Iterator[tuple[str, Value]]:
    """The keys and values of a table, in order."""
    with open_table(os.fspath(specifier), one_pass=True) as table:
        for entry in table.entries:
            with naming(entry.key):
                yield entry.key, entry.load()


def load_plain_vectors(entries: Sequence[Entry], dim: int) -> np.ndarray | None:
    """float32 (entries, dim), quickly; None unless each is a binary float vector of that length in an archive."""
    places = [entry.load for entry in entries if isinstance(entry.load, Location) and entry.load.ranges is None]
    offsets = [place.offset for place in places if place.offset is not None]
    if len(offsets) < len(entries) or dim > LONGEST_PLAIN:
        return None
    rows, start = np.empty((len(entries), dim), np.float32), 0
    for path, run in itertools.groupby(place.path for place in places):
        part = slice(start, start := start + len(list(run)))
        ledger.note_input(path)
        try:
            with open_file(path) as file:
                if not read_plain_vectors(file, offsets[part], rows[part]):
                    return None
        except (DellkError, OSError):
            return None
    return rows


def _keys(stream: IO[bytes], name: str) -> Iterator[str]:
    """Yield each key with the stream at its object, which the caller must consume."""
    seen: dict[str, None] = {}
    while True:
        raw = b""
        while (byte := stream.read(1)) and (byte > b" " or (not raw and byte.isspace())) and len(raw) < _MAX_KEY_BYTES:
            raw += byte.strip()
        if not raw and not byte:
            return
        key = raw.decode("utf-8-sig", errors="replace")
        if byte not in (b" ", b"\t") or "\ufffd" in key or not key:
            place = f"after the entry {next(reversed(seen))}" if seen else "at the start"
            raise DellkError(f"{name}: no key {place}; the file is truncated, damaged or not a Kaldi archive")
        if key in seen:
            raise DellkError(f"{name}: the key {key} occurs twice; keys must be unique")
        seen[key] = None
        yield key


def _stream_ark(source: str, name: str, parser: Parser) -> Iterator[Entry]:
    with open_input(source) as stream:
        for key in _keys(stream, name):
            with naming(f"{name}, key {key}"):
                value = parser(stream, False)
            yield Entry(key, lambda value=value: value)  # type: ignore[misc]


def _index_ark(file: IO[bytes], name: str, parser: Parser) -> list[Entry]:
    path = os.path.abspath(file.name)
    if read_htk(file) is not None:
        return [Entry(Path(path).stem, Location(path, None, None, parser))]
    if parser is read_object and (plain := index_plain_vectors(file)):
        return [Entry(key, Location(path, offset, None, parser)) for key, offset in zip(*plain, strict=True)]
    entries = []
    for key in _keys(file, name):
        entries.append(Entry(key, Location(path, file.tell(), None, parser)))
        try:
            parser(file, True)
        except DellkError as error:  # `naming` would cost as much as the parsing
            raise DellkError(f"{name}, key {key}: {error}") from None
    return entries


def _read_scp(source: str, parser: Parser) -> tuple[list[Entry], Record]:
    entries = []
    archives: dict[str, str] = {}
    for row in unique(read_rows(source, "KEY LOCATION", rest=True)):
        key, location = row.fields
        match = _LOCATION.fullmatch(location)
        assert match
        path, offset = match["path"], int(match["offset"]) if match["offset"] else None
        if offset is not None:
            path = archives.setdefault(path, path)  # one string for all its entries
        entries.append(Entry(key, Location(path, offset, match["ranges"], parser)))
    own = Record() if is_stream(source) else read_record(source, editable=True)
    records = {path: read_record(path) for path in archives}
    own = checked_record(source, own)
    return entries, replace(combined_record({source: own} | records), job=own.job)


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
