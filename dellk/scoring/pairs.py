"""From vectors to normalised scores: `score_matrix` for every pair, and `score_pairs` for listed ones.

Models and tests go by their places, as in a table, and come a block at a time, so that memory grows with neither.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from dellk.indexing import distinct, positions, sorted_with_rows
from dellk.scoring.cohort import Cohort
from dellk.scoring.moments import Moments, normalised
from dellk.stage import Batch, Scorer

Block = tuple[np.ndarray, Batch]  # ascending places, and their models or tests
Reader = Callable[[np.ndarray], Iterable[Block]]  # the blocks of these places, less any that fail

_NO_COHORT = Cohort()


@dataclass(frozen=True, eq=False)
class Scoring:
    """A scorer, with its cohorts prepared."""

    scorer: Scorer
    impostors: Cohort = _NO_COHORT  # for Z-norm
    cohort: Cohort = _NO_COHORT  # for T-norm
    symmetric: bool = False

    @property
    def is_plain(self) -> bool:
        return self.impostors is self.cohort is _NO_COHORT

    def normalised(self, raw: np.ndarray, by_model: Moments, by_test: Moments, *pairs: np.ndarray) -> np.ndarray:
        """Of a (models, tests) matrix, or of a list with each score's model and test as `pairs`."""
        return raw if self.is_plain else normalised(raw, by_model, by_test, self.symmetric, *pairs)


def score_matrix(scoring: Scoring, model_blocks: Iterable[Block], read_tests: Reader, count: int) -> Iterator[Block]:
    """Each block's places, and its models' scores on all `count` tests. A test that failed has NaN."""
    by_test = np.full((count, 2), np.nan)
    for block, models in model_blocks:
        by_model = scoring.impostors.moments(models)
        scores = np.full((len(block), count), np.nan, np.float32)
        for batch, tests in _noting_moments(scoring, read_tests(np.arange(count)), by_test):
            scores[:, batch] = scoring.normalised(scoring.scorer.score(models, tests), by_model, by_test[batch])
        yield block, scores


def score_pairs(
    scoring: Scoring, read_models: Reader, read_tests: Reader, model_places: np.ndarray, test_places: np.ndarray
) -> np.ndarray:
    """The score of each trial, from the places of its two sides. It is NaN if either is -1, or failed."""
    scores = np.full(len(model_places), np.nan, np.float32)
    by_test = np.full((test_places.max(initial=0) + 1, 2), np.nan)
    in_test_order = sorted_with_rows(test_places.astype(np.int64))[1]
    for block, models in read_models(distinct(model_places)):
        by_model = scoring.impostors.moments(models)
        score_on_models = scoring.scorer.pair_scorer(models)
        row_of = positions(block, model_places.max())
        block_trials = in_test_order[(row_of[model_places] >= 0)[in_test_order]]
        block_tests = test_places[block_trials]
        for batch, tests in _noting_moments(scoring, read_tests(distinct(block_tests)), by_test):
            # Each test's trials lie together. Among them may be those of tests that failed.
            first, last = batch[[0, -1]].astype(block_tests.dtype)
            span = slice(block_tests.searchsorted(first), block_tests.searchsorted(last, "right"))
            columns = positions(batch, last)[block_tests[span]]
            is_read = columns >= 0
            trials, columns = block_trials[span][is_read], columns[is_read]
            rows = row_of[model_places[trials]]
            raw = score_on_models(tests, rows, columns)
            scores[trials] = scoring.normalised(raw, by_model, by_test[batch], rows, columns)
    return scores


def _noting_moments(scoring: Scoring, batches: Iterable[Block], by_test: Moments) -> Iterator[Block]:
    """Tests pass by once for each block of models, but meet the cohort only the first time."""
    for batch, tests in batches:
        if np.isnan(by_test[batch]).any():
            by_test[batch] = scoring.cohort.moments(tests)
        yield batch, tests
