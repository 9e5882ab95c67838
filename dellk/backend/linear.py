"""Scorers whose score is an inner product and a bias, so that many trials are one matrix product."""

from abc import abstractmethod

import numpy as np

from dellk.sparse import Matrix, row_dots
from dellk.stage import Scorer

_DENSE_FROM = 0.01  # the share of all pairs above which one matrix product beats a product for each trial
_PAIR_BYTES = 1 << 19  # gathered at once, so that they stay in the cache


def score(models: np.ndarray, vectors: Matrix) -> np.ndarray:
    """(models, vectors) scores of rows [w, b]."""
    return np.asarray(models[:, :-1] @ vectors.T) + models[:, -1:]


class LinearScorer(Scorer):
    @abstractmethod
    def factors(self, models: np.ndarray, tests: Matrix) -> tuple[np.ndarray, Matrix]:
        """Rows [w, b] (models, K + 1) and rows x (tests, K), such that a trial scores w . x + b."""

    def score(self, models: np.ndarray, tests: Matrix) -> np.ndarray:
        return score(*self.factors(models, tests))

    def score_pairs(self, models: np.ndarray, tests: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        weights, vectors = self.factors(models, tests)
        if not isinstance(vectors, np.ndarray) or len(rows) > _DENSE_FROM * len(weights) * len(vectors):
            return score(weights, vectors)[rows, columns]
        scores = weights[rows, -1]
        step = max(_PAIR_BYTES // vectors[0].nbytes, 1)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            scores[part] += row_dots(weights[rows[part], :-1], vectors[columns[part]])
        return scores
