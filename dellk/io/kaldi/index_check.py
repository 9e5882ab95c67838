"""An scp that dellk writes remembers its archives, so that its offsets never meet other data."""

import os
import zlib
from collections.abc import Iterable
from dataclasses import replace

from dellk.errors import DellkError
from dellk.io.store import ledger
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef, content_mark

_ROLE = "archive "  # then the path as the scp spells it
_BLOCK_BYTES, _BLOCKS = 1 << 16, 512


def with_archives(record: Record, paths: Iterable[str]) -> Record:
    files = {
        _ROLE + path: FileRef(
            os.path.realpath(path), content_mark(path) | {"crc": _checksum(path), "seen": ledger.signature(path)}
        )
        for path in paths
    }
    return replace(record, files=record.files | files)


def checked_record(index: str, record: Record) -> Record:
    """The record without its archives, which must be as they were. One that is gone fails entry by entry."""
    archives = {role.removeprefix(_ROLE): file for role, file in record.files.items() if role.startswith(_ROLE)}
    for path, file in archives.items():
        if not os.path.isfile(path) or ledger.signature(path) == file.content.get("seen"):
            continue
        if not (content_mark(path) | {"crc": _checksum(path)}).items() <= file.content.items():
            raise DellkError(
                f"{index} points into {path}, which has changed since; make {index} again, or read the archive itself"
            )
    return replace(record, files={role: file for role, file in record.files.items() if not role.startswith(_ROLE)})


def _checksum(path: str) -> int:
    """Of a whole file up to 32 MB, and of that much, evenly spread, of a larger one."""
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        for start in range(0, size, max(_BLOCK_BYTES, size // _BLOCKS)):
            checksum = zlib.crc32(os.pread(file.fileno(), _BLOCK_BYTES, start), checksum)
    return checksum
