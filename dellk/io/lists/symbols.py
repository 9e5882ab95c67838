"""Symbol sequences: lines of a key and its symbols, like Kaldi's `text`, or a table of integer vectors."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dellk.errors import DellkError
from dellk.io.kaldi.specifiers import parse_read
from dellk.io.kaldi.table_reader import Entry, Table, open_table
from dellk.io.lists.text import read_rows, unique
from dellk.io.store.records import Record


@contextmanager
def open_sequences(source: str) -> Iterator[Table]:
    """A table whose entries load as strings."""
    if parse_read(source).source == source and not source.endswith((".ark", ".scp")):
        rows = unique(read_rows(source, "KEY [SYMBOLS]", rest=True, joiner=" "))
        entries = [Entry(row.fields[0], partial(" ".join, row.fields[1:])) for row in rows]  # type: ignore[arg-type]
        yield Table(source, entries, Record())
        return
    with open_table(source) as table:
        yield replace(table, entries=[Entry(entry.key, partial(_spelled, entry)) for entry in table.entries])


def _spelled(entry: Entry) -> Any:
    value = entry.load()
    if not isinstance(value, np.ndarray) or value.dtype.kind != "i":
        raise DellkError(f"{entry.key} is not a vector of integers; give words as a plain text file, without ark:")
    return " ".join(map(str, value.tolist()))
