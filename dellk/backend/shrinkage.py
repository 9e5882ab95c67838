"""The priors of PLDA, LDA and whitening. With little data they lead to the cosine, and they fade as the data grows.

`strength` is the --shrinkage setting. At 0, every function here returns the plain estimate.
"""

import numpy as np

_PRIOR_VECTORS = 2  # for each dimension; this and the next two were chosen on held-out training speakers
_PRIOR_SPEAKERS = 10  # with this many, the columns' variances are moved halfway to their mean
_NEARLY_CONSTANT = 0.03  # a column's variance, relative to the median column's
_CONSTANT = 1e-6  # relative to the mean variance; such columns do not count towards the median


def shrunk_within(within: np.ndarray, centres: np.ndarray, vector_count: int, strength: float) -> np.ndarray:
    """The within-speaker covariance, with weaker correlations and, for few speakers, more equal variances."""
    if not strength:
        return within
    speakers, dim = centres.shape
    between = centres.var(axis=0)
    variances = np.maximum(np.diag(within), _CONSTANT * between)
    variances = variances + _median(variances) * _constancy(variances + between)
    variances = _towards_mean(variances, strength * (_PRIOR_SPEAKERS / speakers) ** 4)
    shrunk = within / (1 + strength * _PRIOR_VECTORS * dim / (vector_count - speakers))
    np.fill_diagonal(shrunk, variances)
    return shrunk


def shrunk_eigenvalues(eigenvalues: np.ndarray, sample_count: float, strength: float) -> np.ndarray:
    """Moved towards their mean by as much of their spread as sampling alone would give.

    This is oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010), without its terms in 2 / dim.
    """
    noise = np.sum(eigenvalues**2) + np.sum(eigenvalues) ** 2
    spread = sample_count * len(eigenvalues) * eigenvalues.var()
    if not strength or not noise:
        return eigenvalues
    return _towards_mean(eigenvalues, strength * noise / max(spread - noise, 1e-9 * noise))


def whitening_variances(eigenvalues: np.ndarray, vector_count: float, strength: float) -> np.ndarray:
    """What whitening divides by, so that it never magnifies a direction in which the vectors barely varied."""
    if not strength:
        return eigenvalues
    return shrunk_eigenvalues(eigenvalues + _median(eigenvalues) * _constancy(eigenvalues), vector_count, strength)


def shrunk_mean(mean: np.ndarray, centres: np.ndarray, whitening: np.ndarray, strength: float) -> np.ndarray:
    """James and Stein's estimate. The mean of a few speakers is mostly their own voices, which new ones lack."""
    if len(centres) < 2:
        return mean
    noise = (centres @ whitening.T).var(axis=0, ddof=1).sum() / len(centres)
    size = np.sum((whitening @ mean) ** 2)
    return mean * max(1 - min(strength, 1) * noise / size, 0) if size else mean


def _median(variances: np.ndarray) -> float:
    return float(np.median(variances[variances > _CONSTANT * variances.mean()]))


def _constancy(variances: np.ndarray) -> np.ndarray:
    """1 for a constant column and 0 for an ordinary one. New vectors may well vary where these did not."""
    return 1 / (1 + (variances / (_NEARLY_CONSTANT * _median(variances))) ** 2)


def _towards_mean(values: np.ndarray, odds: float) -> np.ndarray:
    return (values + odds * values.mean()) / (1 + odds)
