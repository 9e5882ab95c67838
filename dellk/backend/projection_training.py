"""Train a projection: centring, PCA, LDA and whitening, multiplied into one matrix."""

from collections.abc import Sequence

import numpy as np

from dellk.backend.nap import centred_within
from dellk.backend.projection import Projection
from dellk.backend.scatter import NEGLIGIBLE, Batches, Scatter, diagonalise, in_batches, numbered, require_finite
from dellk.backend.shrinkage import shrunk_mean, whitening_variances
from dellk.backend.subspace import leading_directions
from dellk.errors import DellkError, log
from dellk.settings.plda import ProjectionSettings
from dellk.sparse import Matrix

_SAMPLE_VECTORS = 20_000  # of long vectors, for PCA
_SAMPLE_VALUES = 1 << 28
_MAX_MATRIX_VALUES = 1 << 30
_FEW_DIMENSIONS = 10
_SHORT = 1024  # up to this dimension, PCA takes the covariance of all the vectors
_TOLERANCE = 0.1  # the pass that adds less than this leaves under 1% of the variance to find
_ALL_THE_SAME = "the vectors are all the same, so they have no axes to find; check how they were made"


def train_projection(
    vectors: Matrix, speakers: Sequence[str], settings: ProjectionSettings | None = None
) -> Projection:
    """`vectors` is dense or sparse, one in each row. Centring and PCA alone ignore the speakers."""
    labels = numbered(vectors, speakers)
    settings = settings or ProjectionSettings()
    rows = sample_rows(len(labels), vectors.shape[1], vectors.size / len(labels), settings)
    sample = vectors[rows] if len(rows) else None
    return estimate_projection(in_batches(vectors, labels), labels.max() + 1, sample, settings)


def sample_rows(count: int, dim: int, values_each: float, settings: ProjectionSettings) -> np.ndarray:
    """The vectors that give the PCA; none where all of them do, through their covariance."""
    if not settings.pca_dim or dim <= _SHORT:
        return np.zeros(0, int)
    if min(settings.pca_dim, count) * dim > _MAX_MATRIX_VALUES:
        raise DellkError(
            f"a matrix for {dim} dimensions may have {_MAX_MATRIX_VALUES // dim} rows at most; "
            "keep fewer dimensions (--pca-dim)"
        )
    size = max(min(_SAMPLE_VECTORS, int(_SAMPLE_VALUES / max(values_each, 1))), 2 * settings.pca_dim)
    return np.sort(np.random.default_rng(0).permutation(count)[:size])


def estimate_projection(
    batches: Batches, max_speakers: int, sample: Matrix | None, settings: ProjectionSettings
) -> Projection:
    """`sample` holds the vectors of `sample_rows`, and is overwritten. `batches` holds all, and is read once."""
    if not (settings.pca_dim or settings.lda_dim or settings.whiten):
        return Projection(_mean(batches), None, settings.normalise_length)
    if sample is None:
        scatter = Scatter.of(batches, max_speakers)
        mean, matrix = scatter.mean, np.eye(len(scatter.within))
        if settings.lda_dim or settings.whiten:
            mean = shrunk_mean(mean, scatter.centres, matrix, settings.shrinkage)
        if settings.pca_dim:
            axes, _, varying = _principal_axes(scatter, settings)
            matrix = axes[: _allowed("--pca-dim", settings.pca_dim, varying, len(axes), "vary in", settings)]
            scatter = scatter.projected(matrix)
    else:
        origin, matrix = _sampled_pca(sample, settings)
        pca = Projection(origin, matrix)
        scatter = Scatter.of(((pca(vectors), labels) for vectors, labels in batches), max_speakers)
        mean = origin + scatter.mean.astype(np.float32) @ matrix
    if settings.lda_dim:
        axes = _discriminant_axes(scatter, settings)
        matrix, scatter = axes.astype(matrix.dtype) @ matrix, scatter.projected(axes)
    if settings.whiten:
        axes, variances, _ = _principal_axes(scatter, settings)
        variances = whitening_variances(variances, scatter.effective_size, settings.shrinkage)
        matrix = (axes / np.sqrt(variances)[:, None]).astype(matrix.dtype) @ matrix
    return Projection(mean.astype(np.float32), np.ascontiguousarray(matrix, np.float32), settings.normalise_length)


def _mean(batches: Batches) -> np.ndarray:
    total, count = np.zeros(1), 0
    for vectors, labels in batches:
        total, count = total + vectors.astype(np.float64).sum(axis=0), count + len(labels)
    require_finite(total)
    return (total / count).astype(np.float32)


def _principal_axes(scatter: Scatter, settings: ProjectionSettings) -> tuple[np.ndarray, np.ndarray, int]:
    """The axes as rows, their variances in descending order, and how many of them the vectors vary along.

    The other axes are left out, unless the vectors were simply too few to reach them and there is a prior.
    """
    variances, axes = np.linalg.eigh(scatter.covariance)
    if variances[-1] <= 0:
        raise DellkError(_ALL_THE_SAME)
    varying = int((variances > NEGLIGIBLE * variances[-1]).sum())
    kept = len(variances) if settings.shrinkage and varying == scatter.size - 1 else varying
    return axes.T[::-1][:kept], np.maximum(variances[::-1][:kept], 0), varying


def _discriminant_axes(scatter: Scatter, settings: ProjectionSettings) -> np.ndarray:
    """S speakers differ in only S - 1 directions, but new ones differ in the others too, so a prior keeps those."""
    within = scatter.within_covariance(settings.shrinkage)
    axes, ratios = diagonalise(within, scatter.between)
    found = min(len(scatter.counts) - 1, int((ratios > NEGLIGIBLE * ratios[0]).sum()))
    if settings.shrinkage:  # the others tie, so put those first in which the vectors vary most
        others = axes[found:]
        axes[found:] = np.linalg.eigh(others @ scatter.within @ others.T)[1].T[::-1] @ others
    reason = f"set their {len(scatter.counts)} speakers apart in"
    available = len(axes) if settings.shrinkage else found
    kept = _allowed("--lda-dim", settings.lda_dim, found, available, reason, settings)
    if kept < min(_FEW_DIMENSIONS, len(axes) // 2):
        log.warning("%d dimensions can tell few speakers apart; for verification, raise --lda-dim", kept)
    return axes[:kept]


def _sampled_pca(sample: Matrix, settings: ProjectionSettings) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the principal axes. No dim x dim matrix is formed."""
    labels = np.zeros(sample.shape[0])  # as if of one speaker
    mean = _mean(in_batches(sample, labels))
    batch = centred_within(sample.astype(np.float32, copy=False), labels)
    rank = min(settings.pca_dim, len(labels) - 1)
    axes = leading_directions(batch.times_scatter, len(mean), rank, _TOLERANCE)
    if not len(axes):
        raise DellkError(_ALL_THE_SAME)
    _allowed("--pca-dim", settings.pca_dim, len(axes), len(axes), "vary in", settings)
    return mean, np.ascontiguousarray(axes)


def _allowed(flag: str, wanted: int, found: int, available: int, reason: str, settings: ProjectionSettings) -> int:
    """The data gives `found` directions, and with the prior there are `available` ones."""
    if found < wanted and not (settings.at_most and found):
        raise DellkError(
            f"{flag} is {wanted}, but the vectors {reason} only {found} directions; add --at-most, or lower it"
        )
    return min(wanted, available)
