"""The leading eigenvectors of a scatter matrix that is never formed, from a few passes over the vectors."""

from collections.abc import Callable

import numpy as np

SPARE = 16  # directions beyond the rank, which speed up the last wanted ones
_MAX_PASSES = 40
_NEGLIGIBLE = 1e-6  # of the largest eigenvalue; the products are float32


def leading_directions(
    times_scatter: Callable[[np.ndarray], np.ndarray],
    dim: int,
    rank: int,
    tolerance: float,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Up to `rank` eigenvectors as rows, the strongest first. `times_scatter` gives rows @ scatter.

    Block Davidson: each pass adds the residuals of the best directions so far to the space that is searched. It stops
    once a pass adds less than `tolerance` of the variance that they hold. Rows to `start` from save passes.
    """
    block = min(rank + SPARE, dim)
    basis = images = np.zeros((0, dim), np.float32)  # orthonormal rows, and their products with the scatter
    fresh = np.random.default_rng(0).standard_normal((block, dim), np.float32)
    fresh = times_scatter(fresh) if start is None else np.vstack([start, fresh])[:block]
    strengths, held = np.zeros(0), 0.0
    for _ in range(_MAX_PASSES):
        fresh = _orthonormal(_orthonormal(fresh, basis), basis)  # twice, as float32 leaves traces of the basis
        if not len(fresh):
            break
        basis = np.vstack([basis, fresh])
        images = np.vstack([images, times_scatter(fresh)])
        strengths, mixes = np.linalg.eigh((basis @ images.T).astype(np.float64))
        strengths = strengths[::-1][: 2 * block]
        mixes = mixes.T[::-1][: 2 * block].astype(np.float32)
        if strengths[:rank].sum() - held <= tolerance * held:
            basis = mixes[:rank] @ basis
            break
        basis, images = mixes @ basis, mixes @ images
        held = strengths[:rank].sum()
        fresh = images[:block] - strengths[:block, None].astype(np.float32) * basis[:block]
    found = np.count_nonzero(strengths[:rank] > _NEGLIGIBLE * strengths.max(initial=0))
    return basis[:found]


def _orthonormal(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """An orthonormal basis of what the rows add to the others."""
    sizes = np.abs(rows).max(axis=1, keepdims=True, initial=0)
    rows = rows / np.where(sizes > 0, sizes, 1)
    rows = (rows - (rows @ others.T) @ others).astype(np.float64)
    variances, mixes = np.linalg.eigh(rows @ rows.T)
    kept = variances > 1e-11 * max(variances.max(initial=0), 1)
    return ((mixes[:, kept] / np.sqrt(variances[kept])).T @ rows).astype(np.float32)
