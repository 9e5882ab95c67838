"""Scorers whose score is an inner product and a bias, so that many trials are one matrix product."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from dellk.errors import DellkError
from dellk.sparse import Matrix
from dellk.stage import Scorer

TestMap = Callable[[Matrix], Matrix]

_DENSE_FROM = 0.01  # of all pairs
_PAIR_BYTES = 1 << 18  # gathered at once, so that they stay in the cache


def score(models: np.ndarray, vectors: Matrix) -> np.ndarray:
    """(models, vectors) scores of rows [w, b]."""
    return np.asarray(models[:, :-1] @ vectors.T) + models[:, -1:]


class LinearScorer(Scorer):
    @abstractmethod
    def prepared(self, models: np.ndarray, dim: int) -> tuple[np.ndarray, TestMap]:
        """The first of the `factors`, and what makes the second from tests of this dimension."""

    def factors(self, models: np.ndarray, tests: Matrix) -> tuple[np.ndarray, Matrix]:
        """Rows [w, b] (models, K + 1) and rows x (tests, K), such that a trial scores w . x + b."""
        weights, mapped = self.prepared(models, _dim(models, tests))
        return weights, mapped(tests)

    def score(self, models: np.ndarray, tests: Matrix) -> np.ndarray:
        return score(*self.factors(models, tests))

    def with_models(self, models: np.ndarray) -> Callable[[Matrix], np.ndarray]:
        prepared = cache(partial(self.prepared, models))

        def score_tests(tests: Matrix) -> np.ndarray:
            weights, mapped = prepared(_dim(models, tests))
            return score(weights, mapped(tests))

        return score_tests

    def score_pairs(self, models: np.ndarray, tests: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.pair_scorer(models)(tests, rows, columns)

    def pair_scorer(self, models: np.ndarray) -> Callable[[Matrix, np.ndarray, np.ndarray], np.ndarray]:
        """`score_pairs` for one batch of tests after another, with the models prepared only once."""
        prepared = cache(partial(self.prepared, models))

        def score_pairs(tests: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            weights, mapped = prepared(_dim(models, tests))
            return _score_pairs(weights, mapped(tests), rows, columns)

        return score_pairs


def _dim(models: np.ndarray, tests: Matrix) -> int:
    if models.ndim != 2 or tests.ndim != 2:
        raise DellkError("the models and the tests must be matrices, with one in each row")
    return int(tests.shape[1])


def _score_pairs(weights: np.ndarray, vectors: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    is_used = np.zeros(len(weights), bool)
    is_used[rows] = True
    used = int(np.count_nonzero(is_used))
    if not isinstance(vectors, np.ndarray) or not are_few(len(rows), used, len(vectors)):
        if 2 * used < len(weights):
            weights, rows = weights[is_used], (np.cumsum(is_used) - 1)[rows]
        return score(weights, vectors)[rows, columns]
    return pair_products(weights, vectors, rows, columns) + weights[rows, -1]


def are_few(trials: int, models: int, tests: int) -> bool:
    """Whether a product for each trial beats one matrix product."""
    return trials <= _DENSE_FROM * models * tests


def pair_products(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(left @ right.T)[rows, columns]. Any further columns of `left` are ignored."""
    products = np.empty(len(rows), np.result_type(left, right))
    step = max(_PAIR_BYTES // (right.shape[1] * right.itemsize), 1)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        gathered = left.take(rows[part], axis=0)[:, : right.shape[1]]
        products[part] = np.vecdot(gathered, right.take(columns[part], axis=0))
    return products
