"""Train a two-covariance PLDA by EM, and adapt one to unlabelled vectors."""

from collections.abc import Sequence

import numpy as np

from dellk.backend.plda import Plda
from dellk.backend.scatter import Scatter, diagonalise, in_batches, numbered
from dellk.backend.shrinkage import shrunk_eigenvalues, shrunk_mean
from dellk.errors import DellkError
from dellk.settings.plda import PldaAdaptationSettings, PldaSettings
from dellk.sparse import Matrix


def train_plda(vectors: Matrix, speakers: Sequence[str], settings: PldaSettings | None = None) -> Plda:
    labels = numbered(vectors, speakers)
    return estimate_plda(Scatter.of(in_batches(vectors, labels), labels.max() + 1), settings or PldaSettings())


def estimate_plda(scatter: Scatter, settings: PldaSettings) -> Plda:
    """The steps of ivector-compute-plda, starting from the covariance of the vectors."""
    speakers = len(scatter.counts)
    mean = scatter.centres.mean(axis=0)
    centres, counts = scatter.centres - mean, scatter.counts[:, None]
    within_sum = scatter.within_covariance(settings.shrinkage) * (scatter.size - speakers)
    total = (within_sum + scatter.between) / scatter.size
    transform, between = diagonalise(total, total)
    for _ in range(settings.num_em_iters):
        # In the model's own axes each speaker's posterior is diagonal. These are all (speakers, dim).
        observed = centres @ transform.T
        variances = between / (1 + counts * between)
        posterior_means = counts * variances * observed
        residuals = (observed - posterior_means) * np.sqrt(counts)
        new_within = transform @ within_sum @ transform.T + residuals.T @ residuals
        new_within += np.diag(scatter.counts @ variances)
        new_between = posterior_means.T @ posterior_means + np.diag(variances.sum(axis=0))
        change, between = diagonalise(new_within / scatter.size, new_between / speakers)
        transform = change @ transform
    # A few speakers span only some directions, but new ones differ in the others too.
    between = shrunk_eigenvalues(between, speakers, settings.shrinkage)
    mean = shrunk_mean(mean, scatter.centres, transform, settings.shrinkage)
    return _plda(mean, transform, between, settings.normalise_length)


def adapt_plda(plda: Plda, vectors: Matrix, settings: PldaAdaptationSettings | None = None) -> Plda:
    labels = np.zeros(vectors.shape[0], int)
    return adapt_to_scatter(plda, Scatter.of(in_batches(vectors, labels), 1), settings or PldaAdaptationSettings())


def adapt_to_scatter(plda: Plda, scatter: Scatter, settings: PldaAdaptationSettings) -> Plda:
    """As ivector-adapt-plda: take the new mean, and divide up any variance beyond what the model expects."""
    plda.check_dim(len(scatter.mean))
    if scatter.size < 2:
        raise DellkError("one vector has no variance to adapt to; give many, from many speakers")
    shift, stds = scatter.mean - plda.mean, np.sqrt(1 + plda.between.astype(np.float64))
    whitening = plda.transform / stds[:, None]  # the model's total covariance becomes the identity
    covariance = scatter.covariance + settings.mean_diff_scale * np.outer(shift, shift)
    variances, axes = np.linalg.eigh(whitening @ covariance @ whitening.T)
    excess = (axes * np.maximum(variances - 1, 0)) @ axes.T
    change, between = diagonalise(
        np.diag(stds**-2) + settings.within_covar_scale * excess,
        np.diag(plda.between / stds**2) + settings.between_covar_scale * excess,
    )
    return _plda(scatter.mean, change @ whitening, between, plda.normalise_length)


def _plda(mean: np.ndarray, transform: np.ndarray, between: np.ndarray, normalise_length: bool) -> Plda:
    return Plda(mean.astype(np.float32), transform.astype(np.float32), between.astype(np.float32), normalise_length)
