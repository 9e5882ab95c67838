"""An scp that dellk writes remembers its archives, so that its offsets never meet other data."""

import os
from collections.abc import Iterable
from dataclasses import replace

from dellk.errors import DellkError
from dellk.io.store.fingerprints import mark_of, matches, signature
from dellk.io.store.records import Record, combined_record, read_record
from dellk.io.store.references import FileRef
from dellk.io.streams import is_stream

_ROLE = "archive "  # then the path as the scp spells it


def with_archives(record: Record, paths: Iterable[str]) -> Record:
    files = {_ROLE + path: FileRef(os.path.realpath(path), {"seen": signature(path)} | mark_of(path)) for path in paths}
    return replace(record, files=record.files | files)


def _checked_record(index: str, record: Record) -> Record:
    """The record without its archives, which must be as they were. One that is gone fails entry by entry."""
    for role, file in record.files.items():
        path = role.removeprefix(_ROLE)
        if role.startswith(_ROLE) and os.path.isfile(path) and not matches(path, file.content):
            raise DellkError(
                f"{index} points into {path}, which has changed since; make {index} again, or read the archive itself"
            )
    return replace(record, files={role: file for role, file in record.files.items() if not role.startswith(_ROLE)})


def index_record(index: str, archives: Iterable[str]) -> Record:
    """The record of an scp. Where the scp's own record covers an archive, that archive need not be opened."""
    record = Record() if is_stream(index) else read_record(index, editable=True)
    others = {path: read_record(path) for path in archives if _ROLE + path not in record.files}
    return replace(combined_record({index: _checked_record(index, record)} | others), job=record.job)
