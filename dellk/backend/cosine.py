"""Cosine scoring."""

from typing import Self

import numpy as np

from dellk.backend.averaging import AveragingScorer, lengths
from dellk.backend.linear import TestMap
from dellk.sparse import Matrix
from dellk.stage import State


class Cosine(AveragingScorer):
    """The cosine of the angle between a test vector and the mean of a speaker's vectors."""

    kind = "cosine"

    def prepared(self, models: np.ndarray, dim: int) -> tuple[np.ndarray, TestMap]:
        means, _ = self.means_and_counts(models, dim)
        weights = np.zeros((len(means), means.shape[1] + 1), np.float32)
        np.divide(means, lengths(means, "a model"), out=weights[:, :-1])
        return weights, _units

    def state(self) -> State:
        return State()

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls()


def _units(tests: Matrix) -> Matrix:
    units = tests * (1 / lengths(tests, "a test vector"))
    return units if isinstance(units, np.ndarray) else units.tocsr()
