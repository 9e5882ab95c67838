"""Read Kaldi tables. Files are indexed first and loaded entry by entry; pipes are read as they come."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from dellk.errors import DellkError, naming
from dellk.io.kaldi.entries import Entry as Entry
from dellk.io.kaldi.entries import Index, Parser
from dellk.io.kaldi.htk import read_htk
from dellk.io.kaldi.index_check import index_record
from dellk.io.kaldi.objects import read_object
from dellk.io.kaldi.plain_arrays import index_plain_arrays
from dellk.io.kaldi.scp import WHOLE_FILE, parse_scp
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.store.lineage import Lineage, common_lineage
from dellk.io.store.records import Record, read_record
from dellk.io.streams import is_stream, open_input, seekable_input
from dellk.scoring.trials import match_names
from dellk.sparse import Value

_MAX_KEY_BYTES = 4096


@dataclass
class Table:
    name: str
    entries: Iterable[Entry]  # an Index, unless the table is a stream that was opened for one pass
    record: Record
    permissive: bool = False

    @property
    def index(self) -> Index:
        assert isinstance(self.entries, Index)
        return self.entries

    @cached_property
    def keys(self) -> list[str]:
        return self.index.keys.tolist()

    @cached_property
    def _place_of(self) -> dict[str, int]:
        return dict(zip(self.keys, itertools.count()))

    def find(self, names: Sequence[str]) -> np.ndarray:
        """The place of each id as a list spells it, or -1."""
        return match_names(names, self.keys, self._place_of)

    def lineage_with(self, name: str, lineage: Lineage) -> Lineage:
        """Its lineage and that of the file `name` in one. They must agree."""
        return common_lineage((name, lineage), (self.name, self.record.lineage))

    def by_key(self) -> dict[str, Entry]:
        return {entry.key: entry for entry in self.entries}


@contextmanager
def open_table(
    specifier: str, kind: str | None = None, *, one_pass: bool = False, parser: Parser = read_object
) -> Iterator[Table]:
    """`kind` is checked against the table's record, if it has one."""
    spec = parse_read(specifier)
    name = "standard input" if spec.source in ("", "-") else spec.source
    with ExitStack() as stack:
        entries: Iterable[Entry]
        if spec.is_scp:
            with open_input(spec.source, by_content=True) as stream:
                entries = Index.of(*parse_scp(stream.read(), spec.source), parser)
            record = index_record(spec.source, entries.archives())
        elif one_pass and is_stream(spec.source):
            entries, record = _stream_ark(spec.source, name, parser), Record()
        else:
            entries = _index_ark(stack.enter_context(seekable_input(spec.source)), name, parser)
            record = read_record(spec.source)
        if not is_stream(spec.source):
            stack.close()  # a command may hold thousands of tables
        if kind and record.kind not in (kind, None):
            raise DellkError(f"{name} holds {record.kind}, not {kind}; check the order of the arguments")
        yield Table(name, entries, record, spec.permissive)


def read_table(specifier: str) -> Iterator[tuple[str, Value]]:
    """The keys and values of a table, in order."""
    with open_table(os.fspath(specifier), one_pass=True) as table:
        for entry in table.entries:
            with naming(entry.key):
                yield entry.key, entry.load()


def _keys(stream: IO[bytes], name: str) -> Iterator[str]:
    """Yield each key with the stream at its object, which the caller must consume."""
    seen = set()
    place = "at the start"
    while True:
        raw = b""
        while (byte := stream.read(1)) and (byte > b" " or (not raw and byte.isspace())) and len(raw) < _MAX_KEY_BYTES:
            raw += byte.strip()
        if not (raw or byte):
            return
        key = raw.decode("utf-8-sig", errors="replace")
        if byte not in (b" ", b"\t") or "\ufffd" in key or not key:
            raise DellkError(f"{name}: no key {place}; the file is truncated, damaged or not a Kaldi archive")
        if key in seen:
            raise DellkError(f"{name}: the key {key} occurs twice; keys must be unique")
        seen.add(key)
        place = f"after the entry {key}"
        yield key


def _stream_ark(source: str, name: str, parser: Parser) -> Iterator[Entry]:
    with open_input(source) as stream:
        for key in _keys(stream, name):
            with naming(f"{name}, key {key}"):
                value = parser(stream, False)
            yield Entry(key, lambda value=value: value)  # type: ignore[misc]


def _index_ark(file: IO[bytes], name: str, parser: Parser) -> Index:
    path = os.path.abspath(file.name)
    keys: list[str] = []
    offsets: Any = []
    if read_htk(file) is not None:
        keys, offsets = [Path(path).stem], [WHOLE_FILE]
    elif parser is read_object and (plain := index_plain_arrays(file.fileno())):
        keys, offsets = plain
    else:
        for key in _keys(file, name):
            keys.append(key)
            offsets.append(file.tell())
            try:
                parser(file, True)
            except DellkError as error:  # `naming` would cost as much as the parsing
                raise DellkError(f"{name}, key {key}: {error}") from None
    return Index.of(keys, [(path, None)] * len(keys), offsets, parser)
