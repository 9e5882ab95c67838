"""Rough scores of very many speakers, from short sketches of their models."""

from functools import cache

import numpy as np

from dellk.backend.linear import LinearScorer
from dellk.backend.plda import Plda
from dellk.sparse import dense
from dellk.stage import Scorer

_WIDTH = 4096  # of all the subsystems' sketches together
_LEAST_WIDTH = 512


def sketches_of(scorers: list[Scorer], models: list[np.ndarray], vectors: list[np.ndarray]) -> list[np.ndarray]:
    """One speaker's. `vectors` are any recording's. A scorer that is no inner product has an empty sketch."""
    total, sketches = sum(map(len, models)), []
    for scorer, model, vector in zip(scorers, models, vectors, strict=True):
        if isinstance(scorer, Plda):  # its models are short already
            sketches.append(model)
        elif isinstance(scorer, LinearScorer):
            weights = scorer.factors(model[None], vector[None])[0][0]
            width = min(len(weights) - 1, max(_WIDTH * len(model) // total, _LEAST_WIDTH))
            sketches.append(np.append(_folded(weights[:-1], width), weights[-1]))
        else:
            sketches.append(model[:0])
    return sketches


class Screen:
    """One subsystem's sketches, (speakers, width)."""

    def __init__(self, scorer: LinearScorer, sketches: np.ndarray, vector: np.ndarray) -> None:
        self._scorer, self._weights = scorer, sketches
        self._examples = np.ones((1, len(vector) + 1), np.float32)  # models, without which there are no tests' factors
        if isinstance(scorer, Plda):  # those depend on the numbers of files that occur
            self._weights = scorer.factors(sketches, vector[None])[0]
            self._examples = sketches[np.unique(sketches[:, -1], return_index=True)[1]]

    def scores(self, vector: np.ndarray) -> np.ndarray:
        factors = dense(self._scorer.factors(self._examples, vector[None])[1])[0]
        return np.asarray(self._weights @ np.append(_folded(factors, self._weights.shape[1] - 1), np.float32(1)))


def _folded(vector: np.ndarray, width: int) -> np.ndarray:
    """A count sketch: with random signs, the cross terms of an inner product cancel on average."""
    if len(vector) == width:
        return vector.astype(np.float32)
    signed = np.pad(vector * _signs(len(vector)), (0, -len(vector) % width))
    return np.asarray(signed.reshape(-1, width).sum(axis=0), np.float32)


@cache
def _signs(count: int) -> np.ndarray:
    """Sketches are stored, and only NumPy's old generator promises the same numbers in every release."""
    return (2 * np.random.RandomState(0).randint(2, size=count) - 1).astype(np.float32)
