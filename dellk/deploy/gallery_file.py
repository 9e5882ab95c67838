"""A gallery's SQLite file: its tables, its transactions, and the checksums of its rows."""

import json
import math
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dellk.errors import DellkError
from dellk.io.store.records import FORMAT_VERSION, check_version

_APPLICATION = int.from_bytes(b"dllk")
_WAIT_SECONDS = 600
# The large values have tables of their own, so that a search can read all the small ones quickly.
_TABLES = (
    "about(model_id TEXT)",
    "speakers(name TEXT PRIMARY KEY, files INTEGER, seconds REAL, entry BLOB)",
    "models(name TEXT PRIMARY KEY, arrays BLOB)",
    "recordings(name TEXT, digest BLOB, arrays BLOB, PRIMARY KEY(name, digest))",
)


def connect(path: str, create: bool) -> sqlite3.Connection:
    """Only its owner may read a new file, as it holds biometric data."""
    if path == "-" or path.startswith("|") or path.endswith("|"):
        raise DellkError("a gallery cannot be a pipe; give a file's name")
    if not (create or os.path.isfile(path)):
        raise DellkError("there is no such gallery; make it with dellk enroll --name")
    file = Path(path).absolute()
    with _explained():
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(0o600)
        store = sqlite3.connect(file, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        store.executescript("PRAGMA page_size = 32768; PRAGMA secure_delete = ON")
    return store


def create_tables(store: sqlite3.Connection, model_id: str) -> None:
    for table in _TABLES:
        store.execute(f"CREATE TABLE {table}")
    store.execute(f"PRAGMA application_id = {_APPLICATION}")
    store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    store.execute("INSERT INTO about VALUES (?)", [model_id])


@contextmanager
def transaction(store: sqlite3.Connection, model_id: str | None, write: bool) -> Iterator[None]:
    """A write with a `model_id` makes the tables of an empty file."""
    with _explained(), store:
        store.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        if write and model_id and not store.execute("SELECT 1 FROM sqlite_master").fetchone():
            create_tables(store, model_id)
        if store.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise ValueError
        check_version("it", store.execute("PRAGMA user_version").fetchone()[0])
        if model_id and store.execute("SELECT model_id FROM about").fetchone()[0] != model_id:
            raise DellkError("its speakers were enrolled with another model; use that one, or make a new gallery")
        if write:
            store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        yield


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error, ValueError, TypeError, IndexError, KeyError) as error:
        code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        if isinstance(error, OSError) or not code.startswith(("SQLITE_ERROR", "SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise DellkError(f"{error}; check the path, its permissions and the free space") from None
        raise DellkError(
            "this is no gallery, or the gallery is damaged; check the order of the arguments, or else restore a copy "
            "of it or enrol its speakers again"
        ) from None


def packed(name: str, arrays: Sequence[np.ndarray]) -> bytes:
    """A line of JSON with the shapes and a checksum, and then the values as float32."""
    shapes, values = [list(array.shape) for array in arrays], b"".join(a.astype("<f4").tobytes() for a in arrays)
    line = json.dumps({"shapes": shapes, "crc32": _checksum(name, shapes, values)})
    return (line + " " * (-(len(line) + 1) % 4) + "\n").encode() + values  # the spaces align the values


def unpacked(name: str, row: bytes) -> list[np.ndarray]:
    start = row.index(b"\n") + 1
    shapes = header = json.loads(row[:start])
    if isinstance(header, dict):  # version 2 had only the shapes
        shapes = header["shapes"]
        if header["crc32"] != _checksum(name, shapes, memoryview(row)[start:]):
            raise ValueError(name)
    arrays = []
    for shape in shapes:
        arrays.append(np.frombuffer(row, "<f4", math.prod(shape), start).reshape(shape))
        start += arrays[-1].nbytes
    return arrays


def _checksum(name: str, shapes: list[list[int]], values: bytes | memoryview) -> int:
    return zlib.crc32(values, zlib.crc32(f"{name}{shapes}".encode()))
