"""Refuse a cohort that holds the trials' own utterances, whether by id or as the same vectors under other ids.

Leaving those out would not be enough. Such a cohort also holds other utterances of the trials' speakers, which nothing
marks, and their target scores would pass for impostor scores.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

import numpy as np

from dellk.errors import BadEntry, DellkError, some
from dellk.indexing import slices
from dellk.io.kaldi.entries import Index
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.lists.enrolments import read_enrolments
from dellk.io.store.records import Record
from dellk.io.store.references import FileRef
from dellk.scoring.copies import same_rows, sketch
from dellk.scoring.trials import match_names

_ENTRIES_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Members:
    """Some models or utterances, and the utterances that those models were enrolled from."""

    ids: list[str]  # each once
    sketches: dict[str, np.ndarray]  # by id, for those whose values can still be read


def members_of_table(table: Table, names: Sequence[str] | None = None) -> Members:
    """Those with these names, or all."""
    names = table.keys if names is None else names
    places = table.find(names)
    places = np.sort(places[places >= 0])
    found = table.index.keys[places]
    enrolled = _enrolment_utterances(table.record, found)
    # Two corpora may give different speakers one name, so models are known by their utterances where possible.
    ids = list(dict.fromkeys(enrolled.ids or [*names, *found]))
    return Members(ids, dict(_sketches(table, places)) | enrolled.sketches)


def members_of_file(record: Record, role: str, names: Sequence[str]) -> Members:
    """Of one of the tables that a record names. Only the ids are known if it is gone, has changed, or was a pipe."""
    file = record.files.get(role, FileRef(""))
    with suppress(DellkError), open_table(f"{'scp' if file.is_scp else 'ark'}:{file.checked_path()}") as table:
        return members_of_table(table, names)
    return Members(list(names), {})


def refuse_shared(cohort_name: str, cohort: Members, trial_sides: Iterable[Members]) -> None:
    shared: dict[str, None] = {}
    for side in trial_sides:
        places = match_names(cohort.ids, side.ids)
        shared |= dict.fromkeys(compress(cohort.ids, places >= 0))
        for key, member in _copies(side.sketches, cohort.sketches):
            if member not in shared:
                shared[f"{member} (a copy of {key})"] = None
    if shared:
        raise DellkError(
            f"{cohort_name} holds models or utterances of the trials themselves: {some(shared)}. "
            "That would distort the scores, so make the cohort from speakers who are in no trial; "
            "if they only share their ids, rename them"
        )


def _copies(sketches: dict[str, np.ndarray], others: dict[str, np.ndarray]) -> Iterator[tuple[str, str]]:
    if sketches and others:
        rows, other_rows = same_rows(np.array(list(sketches.values())), np.array(list(others.values())))
        yield from zip(np.take(list(sketches), rows), np.take(list(others), other_rows), strict=True)


def _enrolment_utterances(record: Record, models: Iterable[str]) -> Members:
    try:
        enrolments = read_enrolments(record.files.get("utt2model", FileRef("")).checked_path())
    except DellkError:  # these are not dellk's models, or the list is no longer there
        return Members([], {})
    names = dict.fromkeys(name for model in models for name in enrolments.get(model, []))
    return members_of_file(record, "utterances", list(names))


def _sketches(table: Table, places: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Sparse vectors and zeros get none, as different utterances may share those."""
    end = -1 if table.record.kind == "models" else None  # without its count or bias
    for part in slices(len(places), _ENTRIES_AT_ONCE):
        index = table.index[places[part]]
        stacked = index.stacked()
        blocks = [(index.keys, stacked)] if stacked is not None else _one_by_one(index)
        for keys, values in blocks:
            if values.ndim == 3:  # features are known by their middle frame
                values = values[:, values.shape[1] // 2]
            with np.errstate(all="ignore"):
                sketches = sketch(values[:, :end])
            used = sketches.any(axis=1)
            yield from zip(keys[used], sketches[used], strict=True)


def _one_by_one(index: Index) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for entry in index:
        with suppress(BadEntry):  # scoring will report it
            value = entry.load()
            if isinstance(value, np.ndarray) and value.size:
                yield np.array([entry.key], object), value[None]
