"""Score tables of models and tests a block at a time, so that memory grows with neither.

Models and tests go by their places in their tables. For each block of models, the tests that it needs pass by in
batches.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dellk.errors import DellkError
from dellk.io.kaldi.table_reader import Table, load_plain_vectors
from dellk.parallel import batched_by_cost
from dellk.runner.loop import Loop
from dellk.runner.values import VectorCheck, features_for, gather
from dellk.scoring.normalise import CohortMoments, Normaliser, normalised
from dellk.scoring.trials import Column, match_names
from dellk.sparse import Value, dense
from dellk.stage import Batch, Scorer

_MODEL_BYTES, _TEST_BYTES, _SCORE_BYTES = 256 << 20, 32 << 20, 128 << 20
_MOST_TESTS_AT_ONCE = 2048


class Side:
    """The table of models, or that of tests."""

    def __init__(self, table: Table, loop: Loop, scorer: Scorer, holds_features: bool = False) -> None:
        self.table, self.loop, self.holds_features = table, loop, holds_features
        self.entries = list(table.entries)
        if not self.entries:
            raise DellkError(f"{table.name} is empty; check the step that wrote it")
        self.names = [entry.key for entry in self.entries]
        self._scorer = scorer
        self._check = VectorCheck(may_be_zero=scorer.takes_zeros)

    def places(self, column: Column) -> np.ndarray:
        """The place of each row's id. An id that the table lacks fails, and gets -1."""
        places = match_names(column.names, self.names)
        for code in distinct(column.codes):
            if places[code] < 0:
                self.loop.fail_absent(column.names[code], self.table)
        return places[column.codes]

    def blocks(self, places: np.ndarray, most_bytes: float, most: int) -> Iterator[tuple[np.ndarray, Batch]]:
        """The places that could be read, and their entries, in order."""
        if self.holds_features:
            values = self._values(places, partial(features_for, self._scorer))
            for batch in batched_by_cost(values, lambda item: max(item[1].nbytes, most_bytes / most), most_bytes):
                yield np.array([place for place, _ in batch]), [frames for _, frames in batch]
            return
        dim = self._check.dim or next((vector.shape[0] for _, vector in self._values(places, self._check)), 0)
        if not dim:
            return
        size = int(min(max(most_bytes / (4 * dim), 1), most))
        for start in self.loop.progress(range(0, len(places), size)):
            part = places[start : start + size].astype(np.int32)
            matrix = load_plain_vectors([self.entries[place] for place in part.tolist()], dim)
            if matrix is None or not self._check.accepts_all(matrix):  # one by one, to name those at fault
                found, matrix = gather(self._values(part, self._check), len(part))
                part = np.array(found, np.int32)
            if len(part):
                yield part, matrix

    def _values(self, places: np.ndarray, check: Callable[[Value], Value]) -> Iterator[tuple[int, Value]]:
        place_of = {self.names[place]: place for place in places.tolist()}
        values = self.loop.values(self.table, check, [self.entries[place] for place in place_of.values()])
        return ((place_of[key], value) for key, value in values)


def distinct(codes: np.ndarray) -> np.ndarray:
    """In order, without -1."""
    present = np.zeros(codes.max(initial=0) + 2, bool)
    present[codes] = True
    return np.flatnonzero(present[:-1])


@dataclass
class BlockScorer:
    scorer: Scorer
    normaliser: Normaliser
    models: Side
    tests: Side

    def __post_init__(self) -> None:
        self._by_test = CohortMoments(*np.full((2, len(self.tests.names)), np.nan))  # filled in as tests first pass

    def every_pair(self, models: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of these models, and their (models, all tests) scores. A test that failed has NaN."""
        count = len(self.tests.names)
        for block, weights, by_model in self._model_blocks(models, max(_SCORE_BYTES // (4 * count), 1)):
            scores, rows = np.full((len(block), count), np.nan, np.float32), np.arange(len(block))[:, None]
            for batch, tests, by_test in self._test_batches(np.arange(count)):
                raw = self.scorer.score(weights, tests)
                scores[:, batch] = normalised(raw, rows, by_model, batch, by_test, self.normaliser.settings.zt)
            yield block, scores

    def listed(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """The score of each trial, given the places of its two sides; NaN if either failed."""
        scores = np.full(len(models), np.nan, np.float32)
        in_test_order = np.argsort(tests, kind="stable").astype(np.int32)[np.count_nonzero(tests < 0) :]
        for block, weights, by_model in self._model_blocks(distinct(models), len(self.models.names)):
            row_of = np.full(len(self.models.names) + 1, -1, np.int32)  # the spare place serves absent models
            row_of[block] = np.arange(len(block))
            own_trials = in_test_order[(row_of[models] >= 0)[in_test_order]]
            own_tests = tests[own_trials]
            for batch, utterances, by_test in self._test_batches(distinct(own_tests)):
                # Each test's trials lie together in `own_trials`.
                starts, ends = np.searchsorted(own_tests, batch, "left"), np.searchsorted(own_tests, batch, "right")
                trials = np.concatenate([own_trials[start:end] for start, end in zip(starts, ends, strict=True)])
                rows, columns = row_of[models[trials]], np.repeat(np.arange(len(batch), dtype=np.int32), ends - starts)
                raw = self._pairs(weights, utterances, rows, columns)
                scores[trials] = normalised(raw, rows, by_model, tests[trials], by_test, self.normaliser.settings.zt)
        return scores

    def _pairs(self, models: np.ndarray, tests: Batch, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        used = distinct(rows)
        if 2 * len(used) < len(models):  # in a long pair list, a batch of tests meets few of the models
            models, rows = models[used], np.searchsorted(used, rows)
        return self.scorer.score_pairs(models, tests, rows, columns)

    def _model_blocks(
        self, places: np.ndarray, most: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, CohortMoments | None]]:
        for block, matrix in self.models.blocks(places, _MODEL_BYTES, most):
            models = dense(matrix)
            yield block, models, self.normaliser.of_models(self.scorer, models)

    def _test_batches(self, places: np.ndarray) -> Iterator[tuple[np.ndarray, Batch, CohortMoments | None]]:
        """The moments are those of all tests, by place."""
        for batch, tests in self.tests.blocks(places, _TEST_BYTES, _MOST_TESTS_AT_ONCE):
            if np.isnan(self._by_test.means[batch]).any() and (new := self.normaliser.of_tests(self.scorer, tests)):
                self._by_test.means[batch], self._by_test.deviations[batch] = new.means, new.deviations
            yield batch, tests, None if self.normaliser.cohort is None else self._by_test
