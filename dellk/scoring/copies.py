"""Find vectors that are copies of each other, even after rounding, without comparing every pair."""

from functools import lru_cache

import numpy as np

_SKETCH_DIM = 8
_MIN_DIM = 4  # shorter vectors come close by chance
_TOLERANCE = 3e-4  # of the vectors' spread and of their own length; it covers text and compressed tables


def sketch(vectors: np.ndarray) -> np.ndarray:
    """A few fixed random projections of each row. They are NaN, and match nothing, if it is too short to tell."""
    if vectors.shape[1] < _MIN_DIM:
        return np.full((len(vectors), _SKETCH_DIM), np.nan, np.float32)
    return vectors @ _directions(vectors.shape[1])


@lru_cache(maxsize=16)
def _directions(dim: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((dim, _SKETCH_DIM), np.float32)


def same_rows(sketches: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers, on each side, of the pairs that are copies."""
    order = np.flatnonzero(np.isfinite(others).all(axis=1))
    if not len(order):
        return order, order
    order = order[np.argsort(others[order, 0])]
    others = others[order]
    tolerance = _TOLERANCE * np.sort(np.linalg.norm(others - others[len(others) // 2], axis=1))[len(others) // 2]
    starts = np.searchsorted(others[:, 0], sketches[:, 0] - tolerance)
    ends = np.searchsorted(others[:, 0], sketches[:, 0] + tolerance, "right")
    found = [(order[:0], order[:0])]
    for offset in range((ends - starts).max(initial=0)):
        rows = np.flatnonzero(starts + offset < ends)
        places = starts[rows] + offset
        distances = np.linalg.norm(sketches[rows] - others[places], axis=1)
        close = distances <= np.minimum(tolerance, 2 * _TOLERANCE * np.linalg.norm(others[places], axis=1))
        found.append((rows[close], order[places[close]]))
    return np.concatenate([rows for rows, _ in found]), np.concatenate([rows for _, rows in found])
