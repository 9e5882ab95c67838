"""Trials as integer codes, and the join on ids that all commands use."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from dellk.errors import DellkError, some
from dellk.indexing import distinct, positions, slices, sorted_with_rows

_ROWS_AT_ONCE = 1 << 18
_EXTENSION = re.compile(r"\.(sph|wav|flac|m4a|mp3|opus|ogg)(?=$|[:_][AB]$)", re.IGNORECASE)
_SIDE = re.compile(r"[:_]([ABab])$")
_NIST_SIDE = re.compile(r":[ABab]$")


@dataclass(frozen=True, eq=False)
class Column:
    """Row i holds `names[codes[i]]`."""

    names: list[str]
    codes: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> Column:
        return Column(self.names, self.codes[rows])

    def ids(self) -> list[str]:
        """Each row's name."""
        return [self.names[code] for code in self.codes.tolist()]

    def without_unused(self) -> Column:
        used = distinct(self.codes)
        if len(used) == len(self.names):
            return self
        names = [self.names[code] for code in used.tolist()]
        return Column(names, positions(used, len(self.names))[self.codes])


@dataclass(frozen=True, eq=False)
class Trials:
    """A trial list, with its labels if it is a key and its scores if it is a score file."""

    source: str
    models: Column
    tests: Column  # a NIST side is part of the name, as in segment:A
    scores: np.ndarray | None = None
    is_target: np.ndarray | None = None
    conditions: dict[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.models.codes)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Each trial's model and test."""
        return zip(self.models.ids(), self.tests.ids(), strict=True)

    def __repr__(self) -> str:
        labels = "" if self.is_target is None else f", {self.is_target.sum()} targets"
        scores = "" if self.scores is None else ", scored"
        return (
            f"<{len(self)} trials of {len(self.models.names)} models and {len(self.tests.names)} tests{labels}{scores}>"
        )

    def pairs(self) -> np.ndarray:
        return _pairs(self.models.codes, self.tests.codes, len(self.tests.names))

    def describe(self, rows: np.ndarray) -> str:
        first = zip(self.models[rows[:5]].ids(), self.tests[rows[:5]].ids(), strict=True)
        shown = ", ".join(map(" ".join, first))
        return f"{shown} and {len(rows) - 5} more" if len(rows) > 5 else shown

    def check_unique(self, report: Callable[[str], None]) -> None:
        pairs = self.pairs()
        pairs.sort()
        if np.any(pairs[1:] == pairs[:-1]):
            _, rows, counts = np.unique(self.pairs(), return_index=True, return_counts=True)
            report(f"{self.source} has duplicate trials: {self.describe(rows[counts > 1])}; keep one line for each")


def is_file_name(name: str) -> bool:
    """Audio by its extension, or by a NIST side."""
    return bool(_EXTENSION.search(name) or _NIST_SIDE.search(name))


def kaldi_spelling(name: str) -> str:
    """id1/video/01.wav becomes id1-video-01, and segment.sph:a becomes segment_A."""
    return _SIDE.sub(lambda side: "_" + side[1].upper(), _EXTENSION.sub("", name)).replace("/", "-")


def _without_folder(name: str) -> str:
    return kaldi_spelling(name.rpartition("/")[2] if _NIST_SIDE.search(name) else name)


def _without_side_a(name: str) -> str:
    return _without_folder(name).removesuffix("_A")


def _file_stem(name: str) -> str:
    return kaldi_spelling(name.rpartition("/")[2]) if _EXTENSION.search(name) else name


def _spellings(wanted: Sequence[str], available: Sequence[str]) -> Iterator[Callable[[str], str]]:
    """From the strictest to the loosest."""
    yield from (str, kaldi_spelling, _without_folder)
    endings = {name[-2:].upper() for name in (*wanted, *available)}
    if ":A" in endings and endings.isdisjoint([":B", "_B"]):
        yield _without_side_a  # single-channel data, whose lists say side A throughout
    if not ("/" in "".join(wanted) and "/" in "".join(available)):
        yield _file_stem  # where both have folders, those tell files of one name apart


def match_names(wanted: Sequence[str], available: Sequence[str], exact: dict[str, int] | None = None) -> np.ndarray:
    """The position in `available` of each wanted id, or -1.

    Ids that differ only as Kaldi's differ from VoxCeleb's, CN-Celeb's and NIST's match too, where that leaves no doubt.
    A caller that asks more than once may keep the positions by id, and give them as `exact`.
    """
    exact = exact or dict(zip(available, itertools.count()))
    found = np.fromiter(map(exact.get, wanted, itertools.repeat(-1)), np.int32, len(wanted))
    if len(exact) == len(available) and found.min(initial=0) >= 0 and np.bincount(found).max(initial=0) <= 1:
        return found
    found.fill(-1)
    for spell in _spellings(wanted, available):
        asked = {row: spell(wanted[row]) for row in np.flatnonzero(found < 0).tolist()}
        if not asked:
            break
        taken = set(found.tolist())
        offered = [(spell(name), row) for row, name in enumerate(available) if row not in taken]
        askers = Counter(asked.values())
        offers = Counter(name for name, _ in offered)
        place = dict(offered)
        for row, name in asked.items():
            if askers[name] == offers[name] == 1:
                found[row] = place[name]
    return found


def find_names(wanted: Sequence[str], available: Sequence[str], what: str, source: str, remedy: str) -> np.ndarray:
    """As `match_names`, where all must be there."""
    places = match_names(wanted, available)
    if missing := list(itertools.compress(wanted, places < 0)):
        raise DellkError(f"{source} lacks {len(missing)} of the {len(wanted)} {what}: {some(missing)}; {remedy}")
    return places


def join(wanted: Trials, available: Trials) -> np.ndarray:
    """The row of `available` for each trial of `wanted`, or -1."""
    models = match_names(wanted.models.names, available.models.names)[wanted.models.codes]
    tests = match_names(wanted.tests.names, available.tests.names)[wanted.tests.codes]
    if np.array_equal(models, available.models.codes) and np.array_equal(tests, available.tests.codes):
        return np.arange(len(wanted), dtype=np.int32)
    asked = _pairs(models, tests, len(available.tests.names))
    asked[(models < 0) | (tests < 0)] = -1
    del models, tests
    asked, asked_rows = sorted_with_rows(asked)
    offered, offered_rows = sorted_with_rows(available.pairs())
    rows = np.empty(len(wanted), np.int32)
    for part in slices(len(rows), _ROWS_AT_ONCE):
        places = np.searchsorted(offered, asked[part]).clip(max=len(offered) - 1)
        rows[asked_rows[part]] = np.where(offered[places] == asked[part], offered_rows[places], -1)
    return rows


def _pairs(models: np.ndarray, tests: np.ndarray, test_count: int) -> np.ndarray:
    pairs = np.multiply(models, test_count, dtype=np.int64)
    pairs += tests
    return pairs
