"""Train a two-covariance PLDA by EM, and adapt one to unlabelled vectors."""

from collections.abc import Sequence

import numpy as np

from dellk.backend.plda import Plda
from dellk.backend.scatter import Scatter, diagonalise, in_batches, numbered
from dellk.errors import DellkError
from dellk.settings.plda import PldaAdaptationSettings, PldaSettings
from dellk.sparse import Matrix

_PRIOR_SPEAKERS = 0.1  # for each dimension; chosen on held-out training speakers


def train_plda(vectors: Matrix, speakers: Sequence[str], settings: PldaSettings | None = None) -> Plda:
    owners = numbered(vectors, speakers)
    return estimate_plda(Scatter.of(in_batches(vectors, owners), owners.max() + 1), settings or PldaSettings())


def estimate_plda(scatter: Scatter, settings: PldaSettings) -> Plda:
    """The steps of ivector-compute-plda. They start from the vectors' own covariance, so that units do not matter."""
    speakers, dim = scatter.centres.shape
    mean = scatter.centres.mean(axis=0)
    centres, counts = scatter.centres - mean, scatter.counts[:, None]
    within_sum = scatter.within_covariance(settings.shrinkage) * (scatter.size - speakers)
    total = (within_sum + scatter.between) / scatter.size
    transform, between = diagonalise(total, total)
    for _ in range(settings.num_em_iters):
        # In the model's own axes each speaker's posterior is diagonal. These are all (speakers, dim).
        observed = centres @ transform.T
        variances = between / (1 + counts * between)
        voices = counts * variances * observed
        residuals = (observed - voices) * np.sqrt(counts)
        new_within = transform @ within_sum @ transform.T + residuals.T @ residuals
        new_within += np.diag(scatter.counts @ variances)
        new_between = voices.T @ voices + np.diag(variances.sum(axis=0))
        change, between = diagonalise(new_within / scatter.size, new_between / speakers)
        transform = change @ transform
    # A few speakers span only some directions, but new ones differ in the others too.
    prior = settings.shrinkage * _PRIOR_SPEAKERS * dim
    share = prior / (prior + speakers)
    return _plda(mean, transform, (1 - share) * between + share * between.mean(), settings.normalise_length)


def adapt_plda(plda: Plda, vectors: Matrix, settings: PldaAdaptationSettings | None = None) -> Plda:
    owners = numbered(vectors, [""] * np.shape(vectors)[0])
    return adapt_to_scatter(plda, Scatter.of(in_batches(vectors, owners), 1), settings or PldaAdaptationSettings())


def adapt_to_scatter(plda: Plda, scatter: Scatter, settings: PldaAdaptationSettings) -> Plda:
    """As ivector-adapt-plda: take the new mean, and share out any variance beyond what the model expects."""
    plda.check_dim(len(scatter.mean))
    if scatter.size < 2:
        raise DellkError("one vector has no variance to adapt to; give many, from many speakers")
    shift, deviations = scatter.mean - plda.mean, np.sqrt(1 + plda.between.astype(np.float64))
    whitening = plda.transform / deviations[:, None]  # the model's total covariance becomes the identity
    covariance = scatter.covariance + settings.mean_diff_scale * np.outer(shift, shift)
    variances, axes = np.linalg.eigh(whitening @ covariance @ whitening.T)
    excess = (axes * np.maximum(variances - 1, 0)) @ axes.T
    change, between = diagonalise(
        np.diag(deviations**-2) + settings.within_covar_scale * excess,
        np.diag(plda.between / deviations**2) + settings.between_covar_scale * excess,
    )
    return _plda(scatter.mean, change @ whitening, between, plda.normalise_length)


def _plda(mean: np.ndarray, transform: np.ndarray, between: np.ndarray, normalise_length: bool) -> Plda:
    return Plda(mean.astype(np.float32), transform.astype(np.float32), between.astype(np.float32), normalise_length)
