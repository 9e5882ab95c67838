"""Cosine scoring."""

from collections.abc import Callable
from functools import cache

import numpy as np

from dellk.backend.averaging import AveragingScorer, lengths
from dellk.backend.linear import TestMap
from dellk.sparse import Matrix, dense
from dellk.stage import Untrained


class Cosine(Untrained, AveragingScorer):
    """The cosine of the angle between a test vector and the mean of a speaker's vectors."""

    kind = "cosine"

    def prepared(self, models: np.ndarray, dim: int) -> tuple[np.ndarray, TestMap]:
        means, _ = self.means_and_counts(models, dim)
        weights = np.zeros((len(means), means.shape[1] + 1), np.float32)
        np.divide(means, lengths(means, "a model"), out=weights[:, :-1])
        return weights, _units

    def with_models(self, models: np.ndarray) -> Callable[[Matrix], np.ndarray]:
        """This and `with_tests` keep only the lengths, so a cohort on both sides is held and read as one array."""

        @cache
        def means_and_lengths(dim: int) -> tuple[np.ndarray, np.ndarray]:
            means, _ = self.means_and_counts(models, dim)
            return means, lengths(means, "a model")

        def score_tests(tests: Matrix) -> np.ndarray:
            means, model_lengths = means_and_lengths(tests.shape[1])
            return means @ _units(tests).T / model_lengths

        return score_tests

    def with_tests(self, tests: Matrix) -> Callable[[np.ndarray], np.ndarray]:
        test_lengths = lengths(tests, "a test vector").T
        return lambda models: self.prepared(models, tests.shape[1])[0][:, :-1] @ tests.T / test_lengths

    def symmetric_factors(self, vectors: Matrix) -> tuple[np.ndarray, np.ndarray]:
        return _units(dense(vectors)), np.zeros(vectors.shape[0], np.float32)


def _units(tests: Matrix) -> Matrix:
    units = tests * (1 / lengths(tests, "a test vector"))
    return units if isinstance(units, np.ndarray) else units.tocsr()
