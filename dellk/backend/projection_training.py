"""Train a projection: centring, PCA, LDA and whitening, multiplied into one matrix."""

from collections.abc import Sequence

import numpy as np

from dellk.backend.nap import centred_within
from dellk.backend.projection import Projection
from dellk.backend.scatter import NEGLIGIBLE, Batches, Scatter, diagonalise, in_batches, numbered, require_finite
from dellk.backend.subspace import leading_directions
from dellk.errors import DellkError
from dellk.settings.plda import ProjectionSettings
from dellk.sparse import Matrix

_SAMPLE_VECTORS = 20_000  # of long vectors, for PCA
_SAMPLE_VALUES = 1 << 28
_MOST_MATRIX_VALUES = 1 << 30
_SHORT = 1024  # up to this dimension, PCA takes the covariance of all the vectors
_TOLERANCE = 0.02
_ALL_THE_SAME = "the vectors are all the same, so they have no axes to find; check how they were made"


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
    """The vectors that give the PCA; none where all of them do, through their covariance."""
    if not settings.pca_dim or dim <= _SHORT:
        return np.zeros(0, int)
    if min(settings.pca_dim, count) * dim > _MOST_MATRIX_VALUES:
        raise DellkError(
            f"a matrix for {dim} dimensions may have {_MOST_MATRIX_VALUES // dim} rows at most; "
            "keep fewer dimensions (--pca-dim)"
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
        centre, matrix = _sampled_pca(sample, settings)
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
    if variances[-1] <= 0:
        raise DellkError(_ALL_THE_SAME)
    varying = np.flatnonzero(variances > NEGLIGIBLE * variances[-1])[::-1]
    return axes.T[varying], variances[varying]


def _sampled_pca(sample: Matrix, settings: ProjectionSettings) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the principal axes. No dim x dim matrix is formed."""
    mean = _mean(in_batches(sample, np.zeros(sample.shape[0])))
    batch = centred_within(sample.astype(np.float32, copy=False), np.zeros(sample.shape[0]))  # as if of one speaker
    rank = min(settings.pca_dim, sample.shape[0] - 1)
    axes = leading_directions(batch.times_scatter, len(mean), rank, _TOLERANCE)[1]
    if not len(axes):
        raise DellkError(_ALL_THE_SAME)
    _allowed("--pca-dim", settings.pca_dim, len(axes), "vary in", settings)
    return mean, np.ascontiguousarray(axes)


def _allowed(flag: str, wanted: int, found: int, reason: str, settings: ProjectionSettings) -> int:
    if found < wanted and not (settings.at_most and found):
        raise DellkError(
            f"{flag} is {wanted}, but the vectors {reason} only {found} directions; lower it, or add --at-most"
        )
    return min(wanted, found)
