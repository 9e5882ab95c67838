"""EM for an i-vector extractor: accumulate, add up, update. The shapes are those of `ivectors`.

With v = [w, 1], one regression of the residuals on v gives both the loadings and a shift of the means.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.errors import DellkError
from dellk.extractors.ivectors import BATCH, IvectorExtractor, Posteriors, pack, unpack
from dellk.gmm.model import Ubm
from dellk.indexing import slices
from dellk.parallel import ordered_map
from dellk.settings.baselines import IvectorSettings

_MAX_CELLS = 1 << 30  # of M x R x R; training needs about 8 bytes for each
_BAND = 32  # Gaussians in one task
_START_SPREAD = 0.1  # how far a random w first moves a mean, in standard deviations
_RIDGE = 1.0  # in frames; a Gaussian that no utterance reached keeps its mean and gets no loadings


@dataclass
class IvectorSums:
    """Sums over utterances, in float64 while they are gathered."""

    weighted: np.ndarray  # (M, packed): count * E[v v.T]
    cross: np.ndarray  # (M, D, R + 1): residuals E[v].T
    prior: np.ndarray  # (packed,): E[v v.T]
    gain: float = 0.0  # in log-likelihood, over w = 0

    @property
    def utterance_count(self) -> int:
        return round(self.prior[-1])

    @property
    def frame_count(self) -> float:
        return float(self.weighted[:, -1].sum())

    def __iadd__(self, other: Self) -> Self:
        self.weighted += other.weighted
        self.cross += other.cross
        self.prior += other.prior
        self.gain += other.gain
        return self


def start(ubm: Ubm, settings: IvectorSettings) -> IvectorExtractor:
    gmm, rank = ubm.gmm, settings.ivector_dim
    max_rank = min(gmm.means.size, math.isqrt(_MAX_CELLS // gmm.size))
    if rank > max_rank:
        raise DellkError(
            f"{gmm.size} Gaussians of dimension {gmm.dim} allow i-vectors of up to {max_rank} dimensions, not {rank}; "
            "use fewer dimensions (--ivector-dim)"
        )
    loadings = np.random.default_rng(settings.seed).standard_normal((*gmm.means.shape, rank), np.float32)
    return IvectorExtractor(ubm, gmm.means, loadings * (_START_SPREAD / rank**0.5))


def accumulate(extractor: IvectorExtractor, statistics: Iterable[np.ndarray], threads: int = 1) -> IvectorSums:
    """Over each utterance's (M, 1 + D) statistics, which are read as they are needed."""
    size, dim, rank = extractor.loadings.shape
    packed = math.comb(rank + 2, 2)
    sums = IvectorSums(np.zeros((size, packed)), np.zeros((size, dim, rank + 1)), np.zeros(packed))
    batches = itertools.batched(statistics, BATCH, strict=False)
    for posteriors, means, squares in ordered_map(functools.partial(_expect, extractor), batches, threads):
        # Threads share the sums by Gaussian, as a copy for each would take gigabytes.
        add = functools.partial(_add_band, sums, posteriors, means, squares)
        list(ordered_map(add, slices(size, _BAND), threads))
        sums.prior += squares.sum(axis=0, dtype=np.float64)
        log_roots = np.log(posteriors.roots.diagonal(axis1=1, axis2=2))
        sums.gain += float((posteriors.whitened**2 / 2 + log_roots).sum(dtype=np.float64))
    return sums


def check_enough(utterance_count: int, rank: int) -> None:
    if utterance_count <= rank:
        raise DellkError(
            f"i-vectors of dimension {rank} need more than {rank} training utterances, but there are "
            f"{utterance_count}; add utterances or lower --ivector-dim"
        )


def update(extractor: IvectorExtractor, sums: IvectorSums, threads: int = 1) -> IvectorExtractor:
    """The M step, then minimum divergence: the mean and covariance that w showed move into the model."""
    rank = extractor.dim
    check_enough(sums.utterance_count, rank)
    moments = unpack(sums.prior[None], rank + 1)[0] / sums.utterance_count
    centre = moments[rank, :rank]
    standardise = np.eye(rank + 1)  # v = standardise @ (the new v)
    standardise[:rank, :rank] = np.linalg.cholesky(moments[:rank, :rank] - np.outer(centre, centre))
    standardise[:rank, rank] = centre

    def regress(band: slice) -> np.ndarray:
        squares = unpack(sums.weighted[band], rank + 1) + _RIDGE * np.eye(rank + 1)
        return (np.linalg.solve(squares, sums.cross[band].mT).mT @ standardise).astype(np.float32)

    fitted = np.concatenate(list(ordered_map(regress, slices(extractor.ubm.size, _BAND), threads)))
    means = extractor.means + fitted[:, :, rank] * extractor.stds
    return IvectorExtractor(extractor.ubm, means, fitted[:, :, :rank])


def _expect(extractor: IvectorExtractor, batch: Sequence[np.ndarray]) -> tuple[Posteriors, np.ndarray, np.ndarray]:
    """The posteriors, E[v] (U, R + 1) and packed E[v v.T]."""
    posteriors = extractor.posteriors(np.stack(batch))
    rank = extractor.dim
    factors = np.zeros((len(batch), rank + 1, rank + 1), np.float32)  # factor.T @ factor = covariance + mean mean.T
    factors[:, :rank, :rank] = posteriors.roots
    factors[:, rank, :rank] = posteriors.means
    factors[:, rank, rank] = 1
    return posteriors, factors[:, rank].copy(), pack(factors.mT @ factors)


def _add_band(sums: IvectorSums, posteriors: Posteriors, means: np.ndarray, squares: np.ndarray, band: slice) -> None:
    sums.weighted[band] += posteriors.counts[:, band].T @ squares
    sums.cross[band] += np.tensordot(posteriors.residuals[:, band], means, (0, 0))


def train_ivectors(
    ubm: Ubm, statistics: Sequence[np.ndarray], settings: IvectorSettings | None = None, threads: int = 1
) -> IvectorExtractor:
    """From each utterance's (M, 1 + D) statistics, held in memory."""
    settings = settings or IvectorSettings()
    extractor = start(ubm, settings)
    for _ in range(settings.em_steps):
        extractor = update(extractor, accumulate(extractor, statistics, threads), threads)
    return extractor
