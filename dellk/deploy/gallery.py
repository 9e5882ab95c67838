"""Many named speakers in one SQLite file."""

import hashlib
import json
import math
import os
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import numpy as np

from dellk.deploy.decision import check_operating_point
from dellk.deploy.identification import Entry, Identification, Search
from dellk.deploy.verifier import Audio, Heard, Verifier
from dellk.errors import DellkError, naming
from dellk.io.store.records import FORMAT_VERSION, check_version
from dellk.settings.deploy import SpeechSettings

_APPLICATION = int.from_bytes(b"dllk")
_WAIT_SECONDS = 600
_LONGEST_NAME = 1000
# The large values have tables of their own, so that a search can read all the small ones quickly.
_TABLES = (
    "about(model_id TEXT)",
    "speakers(name TEXT PRIMARY KEY, files INTEGER, seconds REAL, entry BLOB)",
    "models(name TEXT PRIMARY KEY, arrays BLOB)",
    "recordings(name TEXT, digest BLOB, arrays BLOB, PRIMARY KEY(name, digest))",
)


class Gallery:
    """Each change is one transaction. Threads may share a gallery, and processes its file.

    The file appears with its first speaker. `speakers` and `remove` need no verifier.
    """

    def __init__(self, path: str | os.PathLike[str], verifier: Verifier | None = None) -> None:
        self.path, self._verifier = os.fspath(path), verifier
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._search: tuple[int, Search] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = self._search = None

    @property
    def verifier(self) -> Verifier:
        if not self._verifier:
            raise DellkError("the gallery was opened without a verifier; pass the one that it belongs to")
        return self._verifier

    def speakers(self) -> dict[str, tuple[int, float]]:
        """Each name, with its number of recordings and its seconds of speech."""
        with self._transaction() as store:
            rows = store.execute("SELECT name, files, seconds FROM speakers ORDER BY name")
            return {name: (files, seconds) for name, files, seconds in rows}

    def enroll(
        self, name: str, recordings: Sequence[Audio | Heard], speech: SpeechSettings | None = None, add: bool = False
    ) -> None:
        """A new speaker or, with `add`, more recordings of a known one. A recording counts once."""
        self.enroll_all({name: recordings}, speech, add)

    def enroll_all(
        self, speakers: dict[str, Sequence[Audio | Heard]], speech: SpeechSettings | None = None, add: bool = False
    ) -> None:
        """All of them, or none."""
        heard = [(_checked(name), list(map(self.verifier.heard, own))) for name, own in speakers.items()]
        for name, own in heard if not add else ():  # before a new file is made
            with naming(name):
                if shortage := self.verifier.shortage(sum(one.speech[0] for one in own), speech, enrolling=True):
                    raise DellkError(shortage)
        with self._transaction(write=True, create=not add) as store:
            for name, own in heard:
                self._enroll(store, name, own, speech, add)

    def remove(self, *names: str) -> None:
        """Their data is overwritten in the file."""
        with self._transaction(write=True) as store:
            for name in dict.fromkeys(map(_checked, names)):
                if not store.execute("DELETE FROM speakers WHERE name = ?", [name]).rowcount:
                    raise DellkError(f"it has no speaker {name!r}; list the names with dellk gallery")
                store.execute("DELETE FROM models WHERE name = ?", [name])
                store.execute("DELETE FROM recordings WHERE name = ?", [name])

    def identify(
        self,
        audio: Audio | Heard,
        threshold: float | None = None,
        speech: SpeechSettings | None = None,
        *,
        false_accepts: float | None = None,
        top: int = 5,
    ) -> Identification:
        """`false_accepts` is the share of strangers who may be taken for any of the speakers."""
        check_operating_point(threshold, false_accepts)
        test = self.verifier.heard(audio)
        with self._transaction() as store:
            version = store.execute("PRAGMA data_version").fetchone()[0]  # changes when another process writes
            if not self._search or self._search[0] != version:
                self._search = None
                self._search = version, self._new_search(store)
            return self._search[1](test, max(top, 1), threshold, speech, false_accepts)

    def _enroll(
        self, store: sqlite3.Connection, name: str, new: list[Heard], speech: SpeechSettings | None, add: bool
    ) -> None:
        stored = dict(store.execute("SELECT digest, arrays FROM recordings WHERE name = ? ORDER BY rowid", [name]))
        if stored and not add:
            raise DellkError(f"it has a speaker {name!r} already; give --add if this is more audio of the same person")
        if add and not stored:
            raise DellkError(f"it has no speaker {name!r} to add to; check the name, or leave --add out")
        for one in new:
            packed = _packed([one.speech, *one.vectors])
            if (digest := hashlib.sha256(packed).digest()) not in stored:
                stored[digest] = packed
                store.execute("INSERT INTO recordings VALUES (?, ?, ?)", [name, digest, packed])
        recordings = [Heard(vectors, own.astype(float)) for own, *vectors in map(_unpacked, stored.values())]
        with naming(name):
            speaker = self.verifier.enroll(recordings, speech)
        entry = Entry.of(self.verifier, speaker)
        row = [name, len(recordings), entry.speech[:, 0].sum(), _packed([entry.speech, entry.moments, *entry.sketches])]
        store.execute("REPLACE INTO speakers VALUES (?, ?, ?, ?)", row)
        store.execute("REPLACE INTO models VALUES (?, ?)", [name, _packed(speaker.models)])

    def _new_search(self, store: sqlite3.Connection) -> Search:
        def read(names: Sequence[str]) -> list[np.ndarray]:
            rows = (store.execute("SELECT arrays FROM models WHERE name = ?", [name]).fetchone() for name in names)
            return [np.stack(own) for own in zip(*(_unpacked(row[0]) for row in rows), strict=True)]

        names, entries = [], []
        for name, packed in store.execute("SELECT name, entry FROM speakers ORDER BY name"):
            speech, moments, *sketches = _unpacked(packed)
            names.append(name)
            entries.append(Entry(speech.astype(float), moments, sketches))
        if not names:
            raise DellkError("it has no speakers; add some with dellk enroll --name")
        return Search(self.verifier, names, entries, read)

    @contextmanager
    def _transaction(self, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, naming(self.path):
            try:
                store = self._connection = self._connection or self._connect(create)
                with store:
                    store.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    self._check(store, create)
                    if write:
                        self._search = None
                    yield store
            except sqlite3.OperationalError as error:
                raise DellkError(f"{error}; check the path, its permissions and the free space") from None
            except (sqlite3.DatabaseError, ValueError, TypeError, IndexError):
                raise DellkError("this is no gallery, or a damaged one; check the order of the arguments") from None

    def _connect(self, create: bool) -> sqlite3.Connection:
        if not (create or os.path.isfile(self.path)):
            raise DellkError("there is no such gallery; make it with dellk enroll --name")
        if self.path == "-" or self.path.startswith("|") or self.path.endswith("|"):
            raise DellkError("a gallery cannot be a pipe; give a file's name")
        os.makedirs(os.path.dirname(path := os.path.abspath(self.path)), exist_ok=True)
        store = sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        store.executescript("PRAGMA page_size = 32768; PRAGMA secure_delete = ON")
        return store

    def _check(self, store: sqlite3.Connection, create: bool) -> None:
        if create and not store.execute("SELECT 1 FROM sqlite_master").fetchone():
            for table in _TABLES:
                store.execute(f"CREATE TABLE {table}")
            store.execute(f"PRAGMA application_id = {_APPLICATION}")
            store.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            store.execute("INSERT INTO about VALUES (?)", [self.verifier.id])
        if store.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise ValueError(self.path)
        check_version("it", store.execute("PRAGMA user_version").fetchone()[0])
        if self._verifier and store.execute("SELECT model_id FROM about").fetchone()[0] != self._verifier.id:
            raise DellkError("its speakers were enrolled with another model; use that one, or make a new gallery")


def _checked(name: str) -> str:
    """Accents can be typed in two ways, which must not make two people."""
    name = unicodedata.normalize("NFC", name.strip())
    if not 0 < len(name) <= _LONGEST_NAME or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
        raise DellkError(f"{name[:60]!r} is no name; give one line of text, of up to {_LONGEST_NAME} characters")
    return name


def _packed(arrays: Sequence[np.ndarray]) -> bytes:
    """A line with their shapes, and then their values as float32."""
    shapes = json.dumps([array.shape for array in arrays])
    shapes += " " * (-(len(shapes) + 1) % 4) + "\n"  # aligns the values
    return b"".join([shapes.encode(), *(array.astype("<f4").tobytes() for array in arrays)])


def _unpacked(packed: bytes) -> list[np.ndarray]:
    start, arrays = packed.index(b"\n") + 1, []
    for shape in json.loads(packed[:start]):
        arrays.append(np.frombuffer(packed, "<f4", math.prod(shape), start).reshape(shape))
        start += arrays[-1].nbytes
    return arrays
