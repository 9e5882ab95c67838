"""Scorers whose score is an inner product and a bias, so that many trials are one matrix product."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from dellk.indexing import distinct, positions, slices
from dellk.sparse import Matrix
from dellk.stage import PairScorer, Scorer

TestMap = Callable[[Matrix], Matrix]

_DENSE_FROM = 0.01  # of all pairs
_PAIR_BYTES = 1 << 18  # gathered at once, so that they stay in the cache


def score(models: Matrix, vectors: Matrix) -> np.ndarray:
    """(models, vectors) scores of rows [w, b]."""
    return models[:, :-1] @ vectors.T + models[:, -1:]


class LinearScorer(Scorer):
    @abstractmethod
    def prepared(self, models: np.ndarray, dim: int) -> tuple[np.ndarray, TestMap]:
        """Rows [w, b] (models, K + 1), and a map from tests of `dim` to rows x (tests, K). A score is w . x + b."""

    def score(self, models: Matrix, tests: Matrix) -> np.ndarray:
        return self._prepared_once(models, score)(tests)

    def with_models(self, models: np.ndarray) -> Callable[[Matrix], np.ndarray]:
        return self._prepared_once(models, score)

    def pair_scorer(self, models: np.ndarray) -> PairScorer:
        return self._prepared_once(models, _score_pairs)

    def _prepared_once(self, models: np.ndarray, product: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
        prepared_for = cache(partial(self.prepared, models))

        def score_tests(tests: Matrix, *pairs: np.ndarray) -> np.ndarray:
            weights, mapped = prepared_for(tests.shape[1])
            return product(weights, mapped(tests), *pairs)

        return score_tests


def _score_pairs(weights: np.ndarray, vectors: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    used = distinct(rows)
    if isinstance(vectors, np.ndarray) and are_few(len(rows), len(used), len(vectors)):
        return pair_products(weights, vectors, rows, columns) + weights[rows, -1]
    if 2 * len(used) < len(weights):
        rows = positions(used, len(weights))[rows]
        weights = weights[used]
    return score(weights, vectors)[rows, columns]


def are_few(trials: int, models: int, tests: int) -> bool:
    """Whether a product for each trial beats one matrix product."""
    return trials <= _DENSE_FROM * models * tests


def pair_products(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(left @ right.T)[rows, columns]. Any further columns of `left` are ignored."""
    products = np.empty(len(rows), np.result_type(left, right))
    for part in slices(len(rows), _PAIR_BYTES // (right.shape[1] * right.itemsize)):
        gathered = left.take(rows[part], axis=0)[:, : right.shape[1]]
        products[part] = np.vecdot(gathered, right.take(columns[part], axis=0))
    return products
