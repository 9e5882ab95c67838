"""The feature maps whose inner products are the paper's kernels."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.ngrams import Vocabulary
from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posteriors import check_frames, stacked_statistics
from dellk.native.routine import Routine
from dellk.settings.extractors import UBM_TAU, KernelSettings
from dellk.sparse import Matrix, dense
from dellk.stage import Extractor, State

_count_smaller = Routine("dellk.extractors.routines", "count_smaller")

_RANK_TABLE_VECTORS = 8000


def map_estimate(counts: Matrix, prior: np.ndarray, tau: float) -> Matrix:
    """Eq. 2 with the prior of eq. 6, for each row: (n + tau M prior) / (T + tau M). Sparse stays sparse at tau 0."""
    prior_mass = tau * len(prior)
    totals = counts.sum(axis=1, dtype=np.float64) + prior_mass
    if not totals.all():
        raise DellkError("there are no counts, and with a tau of 0 no prior to fall back on")
    scales = (1 / totals).astype(np.float32)[:, None]
    if tau:
        return (dense(counts) + (prior_mass * prior).astype(np.float32)) * scales
    return counts * scales if isinstance(counts, np.ndarray) else (counts * scales).tocsr()


def elr(weights: Matrix, prior: np.ndarray) -> Matrix:
    """Eq. 13. An event that the prior rules out is left out."""
    return weights * np.divide(1, np.sqrt(prior), out=np.zeros(len(prior)), where=prior > 0).astype(np.float32)


def eslr(weights: Matrix) -> Matrix:
    """Eq. 16."""
    return np.sqrt(weights)


def gsv(statistics: np.ndarray, gmm: Gmm, relevance: float) -> np.ndarray:
    """GMM supervectors (utterances, M * D) from first-order statistics (utterances, M, 1 + D)."""
    means = statistics[:, :, 1:] + (relevance * gmm.means).astype(np.float32)
    means /= statistics[:, :, :1] + np.float32(relevance)
    means *= np.sqrt(gmm.weights[:, None] / gmm.variances).astype(np.float32)
    return means.reshape(len(statistics), -1)


def rank_sample(background_size: int) -> slice:
    """Evenly spaced vectors of a very large background, which bounds the rank table's memory."""
    return slice(None, None, math.ceil(background_size / _RANK_TABLE_VECTORS) or 1)


@dataclass(frozen=True, eq=False)
class RankTable:
    """The background's values, sorted within each dimension. A sparse table leaves its zeros out."""

    starts: np.ndarray
    values: np.ndarray
    vector_count: int

    @classmethod
    def from_batches(cls, batches: Iterable[Matrix], vector_count: int, dim: int) -> RankTable:
        """The table is of the first batch's kind."""
        remaining = iter(batches)
        first = next(remaining, np.empty((0, dim)))
        if isinstance(first, np.ndarray):
            table = np.empty((dim, vector_count), np.float32)
            filled = 0
            for batch in map(dense, chain([first], remaining)):
                table[:, filled : filled + len(batch)] = batch.T
                filled += len(batch)
            table.sort(axis=1)
            return cls(np.arange(dim + 1) * vector_count, table.ravel(), vector_count)
        from scipy.sparse import vstack

        columns = vstack([first, *remaining]).tocsc()
        order = np.lexsort((columns.data, np.repeat(np.arange(dim), np.diff(columns.indptr))))
        return cls(columns.indptr.astype(np.int64), columns.data[order], vector_count)

    def ranks(self, weights: Matrix) -> Matrix:
        """For each value, the fraction of background vectors with a smaller one."""
        if isinstance(weights, np.ndarray):
            starts = np.arange(len(self.starts)) * len(weights)
            return self._fractions(starts, np.ascontiguousarray(weights.T).ravel()).reshape(-1, len(weights)).T
        columns = weights.tocsc(copy=True)
        columns.data = self._fractions(columns.indptr.astype(np.int64), columns.data)
        return columns

    def _fractions(self, starts: np.ndarray, values: np.ndarray) -> np.ndarray:
        smaller = np.zeros(len(values), np.int32)
        _count_smaller(self.starts, self.values, starts, values, smaller)
        zeros = self.vector_count - np.diff(self.starts)
        if zeros.any():
            smaller += np.repeat(zeros, np.diff(starts)) * (values > 0)
        return smaller.astype(np.float32) / np.float32(self.vector_count)


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """A kernel with all that it needs. Call it on stacked statistics to get one supervector a row."""

    settings: KernelSettings
    quantizer: Ubm | Vocabulary
    rank_table: RankTable | None = None

    @property
    def gmm(self) -> Gmm | None:
        return self.quantizer.gmm if isinstance(self.quantizer, Ubm) else None

    @property
    def prior(self) -> np.ndarray:
        return self.quantizer.gmm.weights if isinstance(self.quantizer, Ubm) else self.quantizer.prior

    @property
    def tau(self) -> float:
        if self.settings.tau is not None:
            return self.settings.tau
        return UBM_TAU if self.gmm else 0.0

    def __call__(self, statistics: np.ndarray) -> Matrix:
        kernel = self.settings.kernel
        if kernel == "gsv" and self.gmm:
            return gsv(statistics, self.gmm, self.settings.relevance)
        weights = map_estimate(statistics, self.prior, self.tau)
        if kernel == "rank" and self.rank_table:
            return self.rank_table.ranks(weights)
        if kernel == "elr":
            return elr(weights, self.prior)
        if kernel == "eslr":
            return eslr(weights)
        if kernel != "el":
            raise DellkError("gsv needs a UBM, and rank needs a table of the background")
        return weights


class Supervectors(Extractor):
    """accumulate-stats and then make-supervectors. `counts` (vectors, M) is what the rank kernel ranks against."""

    kind = "supervector"

    def __init__(
        self, ubm: Ubm, settings: KernelSettings, exact: bool = False, counts: np.ndarray | None = None
    ) -> None:
        self.ubm, self.settings, self.exact, self.counts = ubm, settings, exact, counts
        self.feature_map = FeatureMap(settings, ubm)
        if counts is not None:
            weights = map_estimate(counts, self.feature_map.prior, self.feature_map.tau)
            self.feature_map = FeatureMap(settings, ubm, RankTable.from_batches([weights], *counts.shape))

    def state(self) -> State:
        counts = {} if self.counts is None else {"counts": self.counts}
        return State({"kernel": asdict(self.settings), "exact": self.exact}, self.ubm.arrays() | counts)

    @classmethod
    def from_state(cls, state: State) -> Self:
        ubm = Ubm.from_arrays(state.arrays)
        settings = KernelSettings.from_stored(state.settings["kernel"])
        counts = None
        if settings.kernel == "rank":
            if state.arrays["counts"].ndim == 3:  # first-order statistics
                counts = state.array("counts", None, ubm.size, None)[:, :, 0]
            else:
                counts = state.array("counts", None, ubm.size)
            counts = counts[rank_sample(len(counts))]
        return cls(ubm, settings, bool(state.settings["exact"]), counts)

    def check_features(self, frames: np.ndarray) -> None:
        check_frames(self.ubm.gmm, frames)

    def extract(self, utterances: Sequence[Matrix]) -> np.ndarray:
        first_order = self.settings.kernel == "gsv"
        statistics = stacked_statistics(self.ubm, utterances, first_order, self.exact)
        return np.ascontiguousarray(self.feature_map(statistics))
