"""Train a projection: centring, PCA, LDA and whitening, multiplied into one matrix."""

from collections.abc import Sequence

import numpy as np

from dellk.backend.projection import Projection
from dellk.backend.scatter import NEGLIGIBLE, Batches, Scatter, diagonalise, in_batches, numbered, require_finite
from dellk.errors import DellkError
from dellk.settings.plda import LONGEST, ProjectionSettings
from dellk.sparse import Matrix, inner_products

_SAMPLE_VECTORS = 6000  # of long vectors, for PCA; the eigenproblem grows with the cube of this
_SAMPLE_VALUES = 1 << 28
_MOST_MATRIX_VALUES = 1 << 30
_NEGLIGIBLE_IN_GRAM = 1e-6  # it is float32


def train_projection(
    vectors: Matrix, speakers: Sequence[str], settings: ProjectionSettings | None = None
) -> Projection:
    """`vectors` is dense or sparse, one in each row. Only LDA looks at the speakers."""
    owners = numbered(vectors, speakers)
    settings = settings or ProjectionSettings()
    rows = sample_rows(len(owners), vectors.shape[1], vectors.size / len(owners), settings)
    sample = vectors[rows] if len(rows) else None
    return estimate_projection(in_batches(vectors, owners), owners.max() + 1, sample, settings)


def sample_rows(count: int, dim: int, values_each: float, settings: ProjectionSettings) -> np.ndarray:
    """The vectors whose Gram matrix gives the PCA; none where their covariance is the smaller problem."""
    if not settings.pca_dim or dim <= min(count, LONGEST):
        return np.zeros(0, int)
    if min(settings.pca_dim, count) * dim > _MOST_MATRIX_VALUES:
        raise DellkError(
            f"a matrix for {dim} dimensions may have {_MOST_MATRIX_VALUES // dim} rows at most; lower --pca-dim"
        )
    size = max(min(_SAMPLE_VECTORS, int(_SAMPLE_VALUES / max(values_each, 1))), 2 * settings.pca_dim)
    return np.sort(np.random.default_rng(0).permutation(count)[:size])


def estimate_projection(
    batches: Batches, most_speakers: int, sample: Matrix | None, settings: ProjectionSettings
) -> Projection:
    """`sample` holds the vectors of `sample_rows`, and is overwritten. `batches` holds all, and is read once."""
    if not (settings.pca_dim or settings.lda_dim or settings.whiten):
        return Projection(_mean(batches), None, settings.normalise_length)
    if sample is None:
        scatter = Scatter.of(batches, most_speakers)
        mean, matrix = scatter.mean, np.eye(len(scatter.within))
        if settings.pca_dim:
            axes = _principal_axes(scatter)[0]
            matrix = axes[: _allowed("--pca-dim", settings.pca_dim, len(axes), "vary in", settings)]
            scatter = scatter.projected(matrix)
    else:
        centre, matrix = _gram_pca(sample, settings)
        pca = Projection(centre, matrix)
        scatter = Scatter.of(((pca(vectors), owners) for vectors, owners in batches), most_speakers)
        mean = centre + scatter.mean.astype(np.float32) @ matrix
    if settings.lda_dim:
        axes, ratios = diagonalise(scatter.within_covariance(settings.shrinkage), scatter.between)
        found = min(len(scatter.counts) - 1, int((ratios > NEGLIGIBLE * ratios[0]).sum()))
        reason = f"set their {len(scatter.counts)} speakers apart in"
        axes = axes[: _allowed("--lda-dim", settings.lda_dim, found, reason, settings)]
        matrix, scatter = axes.astype(matrix.dtype) @ matrix, scatter.projected(axes)
    if settings.whiten:
        axes, variances = _principal_axes(scatter)
        matrix = (axes / np.sqrt(variances)[:, None]).astype(matrix.dtype) @ matrix
    return Projection(mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32), settings.normalise_length)


def _mean(batches: Batches) -> np.ndarray:
    total, count = np.zeros(1), 0
    for vectors, owners in batches:
        total, count = total + vectors.astype(np.float64).sum(axis=0), count + len(owners)
    require_finite(total)
    if not count:
        raise DellkError("there are no vectors to train on")
    return (total / count).astype(np.float32)


def _principal_axes(scatter: Scatter) -> tuple[np.ndarray, np.ndarray]:
    """The rows along which the vectors vary at all, and the variances, descending."""
    variances, axes = np.linalg.eigh(scatter.covariance)
    varying = _varying(variances, NEGLIGIBLE)
    return axes.T[varying], variances[varying]


def _gram_pca(sample: Matrix, settings: ProjectionSettings) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the principal axes. Each axis is a mix of the vectors, so no dim x dim matrix is formed."""
    from scipy.linalg import eigh

    count = sample.shape[0]
    mean = _mean(in_batches(sample, np.zeros(count)))
    if isinstance(sample, np.ndarray):  # centring first keeps float32 accurate
        sample = sample.astype(np.float32, copy=False)
        sample -= mean
    else:
        sample = sample.astype(np.float64)
    gram = inner_products(sample, sample)
    require_finite(gram)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    leading = (max(count - settings.pca_dim, 0), count - 1)
    strengths, mixes = eigh(gram.astype(np.float32, copy=False).T, subset_by_index=leading, overwrite_a=True)
    varying = _varying(strengths, _NEGLIGIBLE_IN_GRAM)[: count - 1]
    _allowed("--pca-dim", settings.pca_dim, len(varying), "vary in", settings)
    mixes = mixes[:, varying] / np.sqrt(strengths[varying])
    return mean, np.ascontiguousarray((mixes - mixes.mean(axis=0)).T @ sample.astype(np.float32, copy=False))


def _varying(variances: np.ndarray, negligible: float) -> np.ndarray:
    """The places of the variances that are more than rounding error, last first."""
    if variances[-1] <= 0:
        raise DellkError("the vectors are all the same, so they have no axes to find; check how they were made")
    return np.flatnonzero(variances > negligible * variances[-1])[::-1]


def _allowed(flag: str, wanted: int, found: int, reason: str, settings: ProjectionSettings) -> int:
    if found < wanted and not (settings.at_most and found):
        raise DellkError(
            f"{flag} is {wanted}, but the vectors {reason} only {found} directions; lower it, or add --at-most"
        )
    return min(wanted, found)
