"""An scp that dellk writes remembers its archives, so that its offsets never meet other data."""

import os
from collections.abc import Iterable
from dataclasses import replace

from dellk.errors import DellkError
from dellk.io.store import ledger
from dellk.io.store.fingerprints import mark_of, matches, signature
from dellk.io.store.records import Record, combined_record, read_record
from dellk.io.store.references import FileRef

_ROLE = "archive "  # then the path as the scp spells it


def with_archives(record: Record, paths: Iterable[str]) -> Record:
    files = {_ROLE + path: FileRef(os.path.realpath(path), {"seen": signature(path)} | mark_of(path)) for path in paths}
    return replace(record, files=record.files | files)


def index_record(index: str, archives: Iterable[str]) -> Record:
    """The record of an scp. The archives that it remembers must be as they were, and only the others' records are read.

    An archive that is gone fails entry by entry.
    """
    record = read_record(index, editable=True)
    others = {path: read_record(path) for path in archives if _ROLE + path not in record.files}
    for role in list(record.files):
        if role.startswith(_ROLE):
            path, mark = role.removeprefix(_ROLE), record.files.pop(role).content
            ledger.note_input(path)
            if os.path.isfile(path) and not matches(path, mark):
                raise DellkError(
                    f"{index} points into {path}, which has changed since; "
                    f"make {index} again, or read the archive itself"
                )
    return replace(combined_record({index: record} | others), job=record.job)
