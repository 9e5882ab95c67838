"""Cosine scoring."""

from typing import Self

import numpy as np

from dellk.backend.averaging import AveragingScorer, lengths
from dellk.sparse import Matrix
from dellk.stage import State


class Cosine(AveragingScorer):
    """The cosine of the angle between a test vector and the mean of a speaker's vectors."""

    kind = "cosine"

    def factors(self, models: np.ndarray, tests: Matrix) -> tuple[np.ndarray, Matrix]:
        means, _ = self.means_and_counts(models, tests)
        weights = np.zeros((len(means), means.shape[1] + 1), np.float32)
        np.divide(means, lengths(means, "a model"), out=weights[:, :-1])
        units = tests * (1 / lengths(tests, "a test vector"))
        return weights, units if isinstance(units, np.ndarray) else units.tocsr()

    def state(self) -> State:
        return State()

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls()
