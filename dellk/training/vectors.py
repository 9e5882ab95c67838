"""Trials as keys into tables of vectors: their scores, and their quality measures."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dellk.io.kaldi.entries import Entry
from dellk.io.kaldi.table_reader import open_table, read_table
from dellk.scoring.calibration import Quality, quality_measures
from dellk.scoring.normalise import scoring_by
from dellk.scoring.pairs import Block, score_pairs
from dellk.scoring.trials import Trials
from dellk.sparse import stored_values
from dellk.training.back_ends import Fitted

_BLOCK = 2000  # vectors of each side that are in memory at once


@dataclass(frozen=True, eq=False)
class TrialSides:
    enrolments: list[list[str]]  # each model's utterances
    test_keys: list[str]
    models: np.ndarray  # each trial's place in `enrolments`
    tests: np.ndarray  # and in `test_keys`

    @classmethod
    def of(
        cls, key: Trials, enrolments: list[list[str]], tests: list[str], usable: set[str]
    ) -> tuple[Self, np.ndarray]:
        """Of the trials that have a usable utterance on both sides, and which those are."""
        enrolments = [[name for name in names if name in usable] for names in enrolments]
        has_model = np.array([bool(names) for names in enrolments])
        has_test = np.array([name in usable for name in tests])
        kept = has_model[key.models.codes] & has_test[key.tests.codes]
        return cls(enrolments, tests, key.models.codes[kept], key.tests.codes[kept]), kept

    def part(self, chosen: np.ndarray) -> TrialSides:
        return replace(self, models=self.models[chosen], tests=self.tests[chosen])

    def scores(self, vectors_of: Callable[[Sequence[str]], np.ndarray], back_end: Fitted) -> np.ndarray:
        """`vectors_of` gives the extractor's vectors of some utterances."""

        def transformed(keys: Sequence[str]) -> np.ndarray:
            return back_end.transformed(vectors_of(keys))

        def read_models(places: np.ndarray) -> Iterator[Block]:
            size = _BLOCK // max(map(len, self.enrolments)) + 1
            for block in itertools.batched(places, size, strict=False):
                enrolments = [self.enrolments[place] for place in block]
                vectors = iter(transformed([key for keys in enrolments for key in keys]))
                yield np.array(block), back_end.scorer.enroll([[next(vectors) for _ in keys] for keys in enrolments])

        def read_tests(places: np.ndarray) -> Iterator[Block]:
            for block in itertools.batched(places, _BLOCK, strict=False):
                yield np.array(block), transformed([self.test_keys[place] for place in block])

        scoring = scoring_by(back_end.scorer, back_end.normaliser)
        return score_pairs(scoring, read_models, read_tests, self.models, self.tests).astype(float)

    def measures(self, seconds: Mapping[str, float], norms: Mapping[str, float]) -> dict[str, np.ndarray]:
        """From each utterance's seconds of speech and, if there is a network, the norm of its embedding."""

        def quality(sides: list[list[str]], places: np.ndarray) -> Quality:
            used, rows = np.unique(places, return_inverse=True)
            table = []
            for keys in (sides[place] for place in used):
                table.append(
                    [sum(seconds[key] for key in keys), len(keys), np.mean([norms.get(key, 1) for key in keys])]
                )
            return Quality(*np.array(table)[rows].T)

        tests = [[key] for key in self.test_keys]
        return quality_measures(quality(self.enrolments, self.models), quality(tests, self.tests))


def read_vectors(tables: Sequence[str]) -> tuple[list[list[str]], np.ndarray]:
    """Each table's keys, and all their vectors as one matrix."""
    with ExitStack() as stack:
        entries = [list(stack.enter_context(open_table(table, "vectors")).entries) for table in tables]
        return [[entry.key for entry in table] for table in entries], stacked(list(itertools.chain(*entries)))


def stacked(entries: Sequence[Entry]) -> np.ndarray:
    matrix = np.empty((len(entries), entries[0].load().shape[-1]), np.float32)
    for row, entry in enumerate(entries):
        matrix[row] = stored_values(entry.load())
    return matrix


def read_norms(table: str) -> dict[str, float]:
    return {key: float(np.linalg.norm(stored_values(vector))) for key, vector in read_table(table)}
