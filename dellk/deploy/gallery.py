"""Many named speakers in one file."""

import os
import re
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Self

import numpy as np

from dellk.corpus.grouping import grouped
from dellk.deploy import decision, gallery_file
from dellk.deploy.audio import Audio, opened
from dellk.deploy.gallery_file import packed, unpacked
from dellk.deploy.identification import Identification, Search, SpeakerSummary
from dellk.deploy.measures import SECONDS
from dellk.deploy.migration import upgraded_measures
from dellk.deploy.sketches import sketches_of
from dellk.deploy.system import Embedding
from dellk.deploy.timeline import Timeline, Turn
from dellk.deploy.verifier import Verifier, digest
from dellk.errors import DellkError, naming
from dellk.settings.deploy import SpeechSettings

_MAX_NAME_LENGTH = 1000
_DUPLICATE_FALSE_ACCEPTS = 0.001  # the rate of new speakers who may be mistaken for a known one
# Marks and fillers that print as nothing, beside the format characters (Unicode's Default_Ignorable_Code_Point).
_INVISIBLE = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]")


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
        """Each name, with its number of files and its seconds of speech."""
        with self._transaction() as store:
            summaries = _summaries(store)
            return {name: (len(s.measures), float(s.measures[:, SECONDS].sum())) for name, s in summaries.items()}

    def enroll(
        self,
        name: str,
        recordings: Sequence[Audio | Embedding],
        speech: SpeechSettings | None = None,
        add: bool = False,
        *,
        trust: bool = False,
    ) -> None:
        """A new speaker or, with `add`, more files of a known one. A file counts once."""
        self.enroll_all({name: recordings}, speech, add, trust=trust)

    def enroll_all(
        self,
        speakers: Mapping[str, Sequence[Audio | Embedding]],
        speech: SpeechSettings | None = None,
        add: bool = False,
        *,
        trust: bool = False,
    ) -> None:
        """All of them, or none. With `trust`, nothing checks that a name is one voice, and a voice one name."""
        embedded = [(_checked(name), self.verifier.embed_all(files)) for name, files in speakers.items()]

        def enroll_in(store: sqlite3.Connection) -> None:
            if not add:
                _require_new([name for name, _ in embedded], store)
            for name, embeddings in embedded:
                self._enroll(store, name, embeddings, speech, add, trust)
            if not (add or trust):
                self._require_new_voices(store, embedded)

        if not (add or os.path.exists(self.path)):  # a trial run, so that a refusal leaves no empty file
            with closing(sqlite3.connect(":memory:")) as scratch:
                gallery_file.create_tables(scratch, self.verifier.id)
                enroll_in(scratch)
        with self._transaction(write=True, create=not add) as store:
            enroll_in(store)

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
        audio: Audio | Embedding,
        threshold: float | None = None,
        speech: SpeechSettings | None = None,
        *,
        false_accepts: float | None = None,
        top: int = 5,
    ) -> Identification:
        """`false_accepts` is the rate at which strangers may be taken for any of the speakers."""
        decision.check_operating_point(threshold, false_accepts)
        test = self.verifier.embed(audio)
        with self._transaction() as store:
            return self._current_search(store)(test, max(top, 1), threshold, speech, false_accepts)

    def timeline(
        self,
        audio: Audio,
        threshold: float | None = None,
        *,
        false_accepts: float | None = None,
        channel: int | None = None,
        threads: int = 1,
    ) -> Iterator[Turn]:
        """The turns of every voice, in order. Only a few minutes of the audio are held at a time."""
        self.verifier.require_threshold(threshold, false_accepts)
        with self._transaction() as store:  # so that a bad gallery is refused even if there is no speech
            self._current_search(store)
        identify = partial(self.identify, threshold=threshold, false_accepts=false_accepts)
        with opened(audio, self.verifier.sample_rate, channel) as (blocks, rate):
            yield from Timeline(self.verifier, identify, threads).turns(blocks, rate)

    def _enroll(
        self,
        store: sqlite3.Connection,
        name: str,
        new: list[Embedding],
        speech: SpeechSettings | None,
        add: bool,
        trust: bool,
    ) -> None:
        files: dict[bytes, Embedding] = {}
        for key, row in store.execute("SELECT digest, arrays FROM recordings WHERE name = ? ORDER BY rowid", [name]):
            measures, *vectors = unpacked(name, row)
            files[key] = Embedding(vectors, upgraded_measures(measures), source=f"enrolled file {len(files) + 1}")
        if add and not files:
            raise DellkError(f"it has no speaker {name!r} to add to; check the name, or leave --add out")
        known = len(files)
        for embedding in new:
            if (key := digest(embedding)) not in files:
                files[key] = embedding
                row = packed(name, [embedding.speech, *embedding.vectors])
                store.execute("INSERT INTO recordings VALUES (?, ?, ?)", [name, key, row])
        with naming(name):
            speaker = self.verifier.enroll(list(files.values()), speech, trust=trust or len(files) == known)
        assert speaker.speech is not None
        _, moments = self.verifier.moments(speaker)
        sketches = sketches_of(self.verifier.subsystems, speaker.models)
        entry = packed(name, [speaker.speech, moments[:, 0], *sketches])
        seconds = speaker.speech[:, SECONDS].sum()
        store.execute("REPLACE INTO speakers VALUES (?, ?, ?, ?)", [name, len(files), seconds, entry])
        store.execute("REPLACE INTO models VALUES (?, ?)", [name, packed(name, speaker.models)])

    def _require_new_voices(self, store: sqlite3.Connection, embedded: list[tuple[str, list[Embedding]]]) -> None:
        """Each new speaker's longest file is identified among the others."""
        search = self._new_search(store)
        names_of = grouped(store.execute("SELECT digest, name FROM recordings"))
        for name, embeddings in reversed(embedded):
            others = {other for embedding in embeddings for other in names_of[digest(embedding)]} - {name}
            if not others and len(search.names) > 1 and self.verifier.calibration:
                longest = max(embeddings, key=lambda embedding: embedding.speech[SECONDS])
                found = search(longest, 1, None, None, _DUPLICATE_FALSE_ACCEPTS, without=name)
                others = {found.ranking[0][0]} if found or found.reason == decision.TIE else set()
            if others:
                raise DellkError(
                    f"{name!r} has the same voice as {min(others)!r}; add the audio to that speaker with --add or, "
                    "if they are two people, give --trust"
                )

    def _current_search(self, store: sqlite3.Connection) -> Search:
        version = store.execute("PRAGMA data_version").fetchone()[0]  # changes when another process writes
        if not self._search or self._search[0] != version:
            self._search = None  # so that two are never in memory
            self._search = version, self._new_search(store)
        return self._search[1]

    def _new_search(self, store: sqlite3.Connection) -> Search:
        def read(names: Sequence[str]) -> list[np.ndarray]:
            query = "SELECT arrays FROM models WHERE name = ?"
            speakers = [unpacked(name, store.execute(query, [name]).fetchone()[0]) for name in names]
            return [np.stack(models) for models in zip(*speakers, strict=True)]

        if not (summaries := _summaries(store)):
            raise DellkError("it has no speakers; add some with dellk enroll --name")
        return Search(self.verifier, list(summaries), summaries.values(), read)

    @contextmanager
    def _transaction(self, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, naming(self.path):
            store = self._connection = self._connection or gallery_file.connect(self.path, create)
            with gallery_file.transaction(store, self._verifier.id if self._verifier else None, write):
                if write:
                    self._search = None
                yield store


def _summaries(store: sqlite3.Connection) -> dict[str, SpeakerSummary]:
    summaries = {}
    for name, row in store.execute("SELECT name, entry FROM speakers ORDER BY name"):
        measures, moments, *sketches = unpacked(name, row)
        summaries[name] = SpeakerSummary(upgraded_measures(measures), moments, sketches)
    if len(summaries) != store.execute("SELECT count(*) FROM models").fetchone()[0]:
        raise ValueError("a row is lost")
    return summaries


def _checked(name: str) -> str:
    """Accents can be typed in two ways, which must not make two people."""
    name = unicodedata.normalize("NFC", name.strip())
    has_controls = any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name)
    if has_controls or not _appearance(name) or len(name) > _MAX_NAME_LENGTH:
        raise DellkError(f"{name[:60]!r} is no name; give one line of text, of up to {_MAX_NAME_LENGTH} characters")
    return name


def _appearance(name: str) -> str:
    """Without what cannot be seen: format characters, and the kinds and numbers of spaces."""
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", name))
    visible = "".join(character for character in plain if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def _require_new(names: list[str], store: sqlite3.Connection) -> None:
    known = {_appearance(name): name for (name,) in store.execute("SELECT name FROM speakers")}
    for name in names:
        if (other := known.get(_appearance(name))) == name:
            raise DellkError(f"it has a speaker {name!r} already; give --add if this is more audio of the same person")
        if other:
            raise DellkError(f"the names {name!a} and {other!a} look the same; choose a name that can be told apart")
        known[_appearance(name)] = name
