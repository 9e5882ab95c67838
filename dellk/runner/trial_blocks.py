"""Score tables of models and tests a block at a time, so that memory grows with neither.

Models and tests go by their places in their tables. For each block of models, the tests that it needs pass by in
batches.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dellk.backend.averaging import AveragingScorer
from dellk.backend.linear import LinearScorer, are_few, pair_products
from dellk.errors import DellkError
from dellk.io.kaldi.table_reader import Table
from dellk.parallel import batched_by_cost
from dellk.runner.blocks import blocks
from dellk.runner.loop import Loop
from dellk.runner.values import VectorCheck, features_for
from dellk.scoring.normalise import CohortMoments, Normaliser, normalised
from dellk.scoring.trials import Column
from dellk.sparse import dense
from dellk.stage import Batch, Scorer

_MODEL_BYTES, _TEST_BYTES, _SCORE_BYTES = 256 << 20, 32 << 20, 128 << 20
_MAX_TESTS_AT_ONCE = 2048
_CACHED_TESTS = 512  # few enough to stay in the cache from one step to the next


class Side:
    """The table of models, or that of tests."""

    def __init__(self, table: Table, loop: Loop, scorer: Scorer, holds_features: bool = False) -> None:
        self.table, self.loop, self.holds_features = table, loop, holds_features
        self.names = table.keys
        if not self.names:
            raise DellkError(f"{table.name} is empty; check the step that wrote it")
        self._scorer = scorer
        self._check = VectorCheck(may_be_zero=scorer.takes_zeros)

    def places(self, column: Column) -> np.ndarray:
        """The place of each row's id. An id that the table lacks fails, and gets -1."""
        places = self.table.find(column.names)
        used = distinct(column.codes)
        for code in used[places[used] < 0]:
            self.loop.fail_absent(column.names[code], self.table)
        return places[column.codes]

    def blocks(self, places: np.ndarray, max_bytes: float, max_count: int) -> Iterator[tuple[np.ndarray, Batch]]:
        """The places that could be read, and their entries, in order."""
        if not self.holds_features:
            yield from blocks(self.table, places.astype(np.int32), self._check, self.loop, max_bytes, max_count)
            return
        place_of = {self.names[place]: place for place in places.tolist()}
        values = self.loop.values(self.table, partial(features_for, self._scorer), self.table.index[places])
        for batch in batched_by_cost(values, lambda item: max(item[1].nbytes, max_bytes / max_count), max_bytes):
            yield np.array([place_of[key] for key, _ in batch]), [frames for _, frames in batch]


def distinct(codes: np.ndarray) -> np.ndarray:
    """In order, without -1."""
    present = np.zeros(codes.max(initial=0) + 2, bool)
    present[codes] = True
    return np.flatnonzero(present[:-1])


def _stable_order(codes: np.ndarray) -> np.ndarray:
    """Sorting with the row in the low bits is several times faster than argsort."""
    tagged = codes.astype(np.int64) << 32
    tagged |= np.arange(len(codes), dtype=np.int32)
    tagged.sort()
    return tagged.astype(np.int32)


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
        if self._suits_one_pass(len(models)):
            return self._within_one_table(models, tests)
        scores = np.full(len(models), np.nan, np.float32)
        in_test_order = _stable_order(tests)[np.count_nonzero(tests < 0) :]
        for block, weights, by_model in self._model_blocks(distinct(models), len(self.models.names)):
            row_of = np.full(len(self.models.names) + 1, -1, np.int32)  # the spare place serves absent models
            row_of[block] = np.arange(len(block))
            block_trials = in_test_order[(row_of[models] >= 0)[in_test_order]]
            block_tests = tests[block_trials]
            score_pairs = self._pair_scorer(weights)
            for batch, utterances, by_test in self._test_batches(distinct(block_tests)):
                # Each test's trials lie together in `block_trials`. Those of a test that failed are left out.
                span = slice(*np.searchsorted(block_tests, np.array([batch[0], batch[-1] + 1], block_tests.dtype)))
                column_of = np.full(batch[-1] + 1 - batch[0], -1, np.int32)
                column_of[batch - batch[0]] = np.arange(len(batch))
                trials, columns = block_trials[span], column_of[block_tests[span] - batch[0]]
                if (columns < 0).any():
                    trials, columns = trials[columns >= 0], columns[columns >= 0]
                rows = row_of[models[trials]]
                raw = score_pairs(utterances, rows, columns)
                scores[trials] = normalised(raw, rows, by_model, tests[trials], by_test, self.normaliser.settings.zt)
        return scores

    def _suits_one_pass(self, trial_count: int) -> bool:
        """A list of pairs within one table of vectors, as VoxCeleb's are, which fits in memory."""
        table = self.tests.table
        is_plain = self.normaliser.cohort is None and self.normaliser.impostors is None
        if not (table is self.models.table and is_plain and isinstance(self.scorer, AveragingScorer)):
            return False
        first = table.index[:1].stacked()
        count = len(table.index)
        return first is not None and count * first.nbytes <= _MODEL_BYTES and are_few(trial_count, count, count)

    def _within_one_table(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """Each vector is read and transformed once, for both sides."""
        assert isinstance(self.scorer, AveragingScorer)
        offsets = np.full(len(self.tests.names) + 1, np.nan, np.float32)  # the spare place serves absent ids
        factors = np.zeros((len(offsets), 1), np.float32)
        for batch, vectors in self.tests.blocks(distinct(np.append(models, tests)), _TEST_BYTES, _CACHED_TESTS):
            if factors.shape[1] != vectors.shape[1]:
                factors = np.zeros((len(offsets), vectors.shape[1]), np.float32)
            factors[batch], offsets[batch] = self.scorer.symmetric_factors(vectors)
        return pair_products(factors, factors, models, tests) + offsets[models] + offsets[tests]

    def _pair_scorer(self, models: np.ndarray) -> Callable[[Batch, np.ndarray, np.ndarray], np.ndarray]:
        """`score_pairs` for these models. In a long pair list, a batch of tests meets few of them."""
        if isinstance(self.scorer, LinearScorer):
            return self.scorer.pair_scorer(models)

        def on_those_used(tests: Batch, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            if 2 * len(used := distinct(rows)) < len(models):
                return self.scorer.score_pairs(models[used], tests, np.searchsorted(used, rows), columns)
            return self.scorer.score_pairs(models, tests, rows, columns)

        return on_those_used

    def _model_blocks(
        self, places: np.ndarray, max_count: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray, CohortMoments | None]]:
        for block, matrix in self.models.blocks(places, _MODEL_BYTES, max_count):
            models = dense(matrix)
            yield block, models, self.normaliser.of_models(self.scorer, models)

    def _test_batches(self, places: np.ndarray) -> Iterator[tuple[np.ndarray, Batch, CohortMoments | None]]:
        """The moments are those of all tests, by place."""
        for batch, tests in self.tests.blocks(places, _TEST_BYTES, _MAX_TESTS_AT_ONCE):
            if np.isnan(self._by_test.means[batch]).any() and (new := self.normaliser.of_tests(self.scorer, tests)):
                self._by_test.means[batch], self._by_test.stds[batch] = new.means, new.stds
            yield batch, tests, None if self.normaliser.cohort is None else self._by_test
