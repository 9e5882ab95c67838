"""Find a speaker's own vectors among others: copies, even after rounding, and scores that stand out."""

from functools import lru_cache

import numpy as np

_SKETCH_DIM = 8
_MIN_SCORES_TO_JUDGE = 12
_MIN_DIM = 4  # shorter vectors come close by chance
_TOLERANCE = 3e-4  # of the vectors' spread and of their own length; it covers text and compressed tables


def sketch(vectors: np.ndarray, min_dim: int = _MIN_DIM) -> np.ndarray:
    """A few fixed random projections of each row. They are NaN, and match nothing, if it is too short to tell."""
    if vectors.shape[1] < min_dim:
        return np.full((len(vectors), _SKETCH_DIM), np.nan, np.float32)
    return vectors @ _directions(vectors.shape[1])


@lru_cache(maxsize=16)
def _directions(dim: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((dim, _SKETCH_DIM), np.float32)


def same_rows(sketches: np.ndarray, others: np.ndarray, tolerance: float = _TOLERANCE) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers, on each side, of the pairs that are copies. Only neighbours in one direction are compared."""
    order = np.flatnonzero(np.isfinite(others).all(axis=1))
    if not len(order):
        return order, order
    order = order[np.argsort(others[order, 0])]
    others = others[order]
    middle = len(others) // 2
    spread = np.sort(np.linalg.norm(others - others[middle], axis=1))[middle]
    reach = tolerance * spread
    starts = np.searchsorted(others[:, 0], sketches[:, 0] - reach)
    ends = np.searchsorted(others[:, 0], sketches[:, 0] + reach, "right")
    found = [np.zeros((2, 0), int)]
    for offset in range((ends - starts).max(initial=0)):
        rows = np.flatnonzero(starts + offset < ends)
        places = starts[rows] + offset
        distances = np.linalg.norm(sketches[rows] - others[places], axis=1)
        is_close = distances <= np.minimum(reach, 2 * tolerance * np.linalg.norm(others[places], axis=1))
        found.append(np.array([rows, order[places]])[:, is_close])
    return tuple(np.hstack(found))


def stand_out(scores: np.ndarray, min_z: float) -> np.ndarray:
    """Which scores lie that far above the others in their row. Quartiles judge, as those scores cannot move them."""
    median, upper = np.quantile(scores, [0.5, 0.75], axis=1, keepdims=True)
    is_far = scores - median > min_z * (upper - median) / 0.6745
    return is_far & (upper > median) & (scores.shape[1] >= _MIN_SCORES_TO_JUDGE)
