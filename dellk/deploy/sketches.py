"""Rough scores of very many speakers, from short sketches of their models."""

from functools import cache

import numpy as np

from dellk.backend.linear import LinearScorer
from dellk.backend.plda import Plda
from dellk.deploy.subsystem import Subsystem
from dellk.sparse import dense

_WIDTH = 4096  # of all the subsystems' sketches together
_MIN_WIDTH = 512


def sketches_of(subsystems: list[Subsystem], models: list[np.ndarray]) -> list[np.ndarray]:
    """One speaker's. A scorer that is no inner product has an empty sketch."""
    total, sketches = sum(map(len, models)), []
    for subsystem, model in zip(subsystems, models, strict=True):
        scorer = subsystem.scorer
        if isinstance(scorer, Plda):  # its models are short already
            sketches.append(model)
        elif isinstance(scorer, LinearScorer):
            weights = scorer.prepared(model[None], len(model) - 1)[0][0]
            width = min(len(weights) - 1, max(_WIDTH * len(model) // total, _MIN_WIDTH))
            sketches.append(np.append(_folded(weights[:-1], width), weights[-1]))
        else:
            sketches.append(model[:0])
    return sketches


class SketchIndex:
    """One subsystem's sketches, (speakers, width), and the whole `model` of any one of those speakers."""

    def __init__(self, scorer: LinearScorer, sketches: np.ndarray, model: np.ndarray) -> None:
        is_whole = isinstance(scorer, Plda)
        weights, self._test_map = scorer.prepared(sketches if is_whole else model[None], len(model) - 1)
        self._weights = weights if is_whole else sketches

    def scores(self, vector: np.ndarray) -> np.ndarray:
        factors = dense(self._test_map(vector[None]))[0]
        return self._weights @ np.append(_folded(factors, self._weights.shape[1] - 1), np.float32(1))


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
