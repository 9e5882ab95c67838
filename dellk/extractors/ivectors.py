"""i-vectors: an utterance's Gaussian m has the mean `means[m] + stds[m] * (loadings[m] @ w)`, with w ~ N(0, I).

The i-vector is the posterior mean of w. Shapes use U utterances, M Gaussians, D feature columns and R i-vector columns.
A symmetric R x R matrix is packed as its upper triangle, which halves the largest products.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dellk.errors import BadEntry, DellkError
from dellk.gmm.model import Ubm
from dellk.gmm.posteriors import check_utterance, stacked_statistics
from dellk.indexing import slices
from dellk.sparse import Matrix
from dellk.stage import Extractor, State

BATCH = 128  # utterances in one matrix product


@dataclass(frozen=True)
class Posteriors:
    """What a batch of utterances says of w."""

    counts: np.ndarray  # (U, M)
    residuals: np.ndarray  # (U, M, D): sums of (frame - mean) / std
    roots: np.ndarray  # (U, R, R), triangular: the covariance is root.T @ root
    whitened: np.ndarray  # (U, R): the mean is root.T @ whitened

    @property
    def means(self) -> np.ndarray:
        return (self.whitened[:, None] @ self.roots)[:, 0]


class IvectorExtractor(Extractor):
    """`means` (M, D) start as the UBM's and move in training. `loadings` are (M, D, R)."""

    kind = "ivector"

    def __init__(self, ubm: Ubm, means: np.ndarray, loadings: np.ndarray) -> None:
        self.ubm = ubm
        self.means = np.ascontiguousarray(means, np.float32)
        self.loadings = np.ascontiguousarray(loadings, np.float32)
        self.dim = loadings.shape[2]
        self.stds = np.sqrt(ubm.gmm.variances).astype(np.float32)

    def state(self) -> State:
        return State({}, self.ubm.arrays() | {"ivector_means": self.means, "ivector_loadings": self.loadings})

    @classmethod
    def from_state(cls, state: State) -> Self:
        ubm = Ubm.from_arrays(state.arrays)
        means = state.array("ivector_means", *ubm.gmm.means.shape)
        return cls(ubm, means, state.array("ivector_loadings", *means.shape, None))

    def check_features(self, frames: np.ndarray) -> None:
        check_utterance(self.ubm.gmm, frames)

    def check_statistics(self, statistics: np.ndarray) -> None:
        """Refuse one utterance's (M, 1 + D) statistics, or a stack of them."""
        size, dim = self.means.shape
        if statistics.shape[-2:] != (size, 1 + dim):
            raise DellkError(
                f"i-vectors on this UBM need first-order statistics of {size} x {1 + dim}; "
                "make them with accumulate-stats --first-order and the same UBM"
            )
        counts = statistics[..., 0]
        if not (np.isfinite(statistics).all() and (counts >= 0).all() and counts.any(axis=-1).all()):
            raise BadEntry("the statistics hold NaN, infinite values, negative counts or no counts; make them again")

    def extract(self, utterances: Sequence[Matrix]) -> np.ndarray:
        for frames in utterances:
            self.check_features(frames)
        vectors = np.empty((len(utterances), self.dim), np.float32)
        for batch in slices(len(utterances), BATCH):
            statistics = stacked_statistics(self.ubm, utterances[batch], first_order=True, exact=False)
            vectors[batch] = self.posteriors(statistics).means
        return vectors

    def from_statistics(self, statistics: np.ndarray) -> np.ndarray:
        """float32 (U, R) from first-order statistics (U, M, 1 + D)."""
        self.check_statistics(statistics)
        vectors = np.empty((len(statistics), self.dim), np.float32)
        for batch in slices(len(statistics), BATCH):
            vectors[batch] = self.posteriors(statistics[batch]).means
        return vectors

    def posteriors(self, statistics: np.ndarray) -> Posteriors:
        """The precision of w is I + the sum of count * loadings.T @ loadings, and precision @ mean = `projected`."""
        counts = np.ascontiguousarray(statistics[:, :, 0], np.float32)
        residuals = counts[:, :, None] * -self.means
        residuals += statistics[:, :, 1:]
        residuals /= self.stds
        precisions = unpack(counts @ self._products, self.dim)
        precisions += np.eye(self.dim, dtype=np.float32)
        roots = np.zeros_like(precisions)
        _invert_cholesky(precisions, roots)
        projected = np.tensordot(residuals, self.loadings)
        return Posteriors(counts, residuals, roots, (roots @ projected[:, :, None])[:, :, 0])

    @cached_property
    def _products(self) -> np.ndarray:
        """Each Gaussian's loadings.T @ loadings, packed."""
        products = np.empty((len(self.loadings), math.comb(self.dim + 1, 2)), np.float32)
        for band in slices(len(products), BATCH):
            products[band] = pack(self.loadings[band].mT @ self.loadings[band])
        return products


def pack(symmetric: np.ndarray) -> np.ndarray:
    """(N, R, R) to (N, R (R + 1) / 2)."""
    upper = np.flatnonzero(np.tri(symmetric.shape[1], dtype=bool).T)
    return symmetric.reshape(len(symmetric), -1).take(upper, axis=1)


def unpack(packed: np.ndarray, dim: int) -> np.ndarray:
    places = np.empty((dim, dim), np.intp)
    upper = np.triu_indices(dim)
    places[upper] = places.T[upper] = np.arange(packed.shape[1])
    return packed.take(places, axis=1)


def _invert_cholesky(matrices: np.ndarray, out: np.ndarray) -> None:
    """Write inv(cholesky(matrix)) for a stack of precisions into the zeros of `out`.

    Halving turns the work into float32 matrix products, which run without the GIL; numpy.linalg computes in float64.
    """
    half = matrices.shape[1] // 2
    if not half:
        out[:] = np.maximum(matrices, 1) ** -0.5  # a precision is at least I, so only rounding takes a pivot below 1
        return
    first = out[:, :half, :half]
    second = out[:, half:, half:]
    _invert_cholesky(matrices[:, :half, :half], first)
    coupling = matrices[:, half:, :half] @ first.mT
    _invert_cholesky(matrices[:, half:, half:] - coupling @ coupling.mT, second)
    out[:, half:, :half] = -(second @ (coupling @ first))
