"""The arithmetic of cohort normalisation.

T-norm standardises by each test's scores on a cohort of models, and Z-norm by each model's scores on impostors. S-norm
is their mean; ZT-norm is Z-norm and then T-norm, by a cohort that is Z-normed too.
"""

import numpy as np

Moments = np.ndarray  # (models or tests, 2): the mean and the standard deviation of each one's cohort scores

SCORES_AT_ONCE = 1 << 23


def neutral_moments(count: int) -> Moments:
    """For a side without a cohort. They leave scores as they are."""
    return np.full((count, 2), [0.0, 1.0])


def moments_of_rows(scores: np.ndarray, top: int) -> Moments:
    """Of each row, or of its `top` highest scores. Minus infinity stands for a score that is left out."""
    if 0 < top < scores.shape[1]:
        scores = np.partition(scores, -top, axis=1)[:, -top:]
    present = scores > -np.inf
    where = True if present.all() else present  # a mask is slower
    means = scores.mean(axis=1, dtype=np.float64, where=where)
    stds = scores.std(axis=1, dtype=np.float64, where=where)
    return np.column_stack([means, stds])


def moments_of_groups(scores: np.ndarray, groups: np.ndarray, group_count: int, top: int) -> Moments:
    """Of a list of scores, each in one of the numbered groups. A group without scores gets zeros."""
    sizes = np.bincount(groups, minlength=group_count)
    starts = np.cumsum(sizes) - sizes
    by_group = scores[np.argsort(groups, kind="stable")]
    moments = np.zeros((group_count, 2))
    for size in np.unique(sizes[sizes > 0]):  # groups of one size make a matrix
        alike = np.flatnonzero(sizes == size)
        block_count = 8 * len(alike) * size // SCORES_AT_ONCE + 1
        for block in np.array_split(alike, block_count):
            moments[block] = moments_of_rows(by_group[starts[block, None] + np.arange(size)], top)
    return moments


def have_spread(moments: Moments) -> np.ndarray:
    means, stds = moments.T
    return stds > 1e-7 * np.abs(means)


def standardised(scores: np.ndarray, moments: Moments, rows: np.ndarray | tuple | slice = np.s_[:]) -> np.ndarray:
    """`rows` picks each score's row of the moments, and may broadcast."""
    means, stds = moments.T
    result = scores - means[rows]
    result /= stds[rows]
    return result


def normalised(
    scores: np.ndarray,
    by_model: Moments,
    by_test: Moments,
    symmetric: bool,
    rows: np.ndarray | tuple = np.s_[:, None],
    columns: np.ndarray | slice = np.s_[:],
) -> np.ndarray:
    """S-norm if `symmetric`, and otherwise Z-norm and then T-norm.

    The scores are a (models, tests) matrix, or a list whose `rows` and `columns` give each one's model and test.
    """
    z_normed = standardised(scores, by_model, rows)
    if symmetric:
        return (z_normed + standardised(scores, by_test, columns)) / 2
    return standardised(z_normed, by_test, columns)
