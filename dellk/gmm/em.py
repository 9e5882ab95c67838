"""One EM step, as accumulate, add and update. One process and a job array use the same three."""

from dataclasses import dataclass

import numpy as np

from dellk.errors import DellkError
from dellk.gmm.model import Gmm, Shortlists, Ubm
from dellk.gmm.posteriors import FAST_BEAM, posterior_sums

_DEAD_COUNT = 2.0
_VARIANCE_FLOOR = 1e-3  # of the data's variance
_SPLIT_DISTANCE = 1.6  # from a Gaussian to each of its halves, in standard deviations
FRAMES_PER_GAUSSIAN_NEEDED = 5


@dataclass(frozen=True)
class Accumulator:
    """Sums over standardised frames: posterior * [1, x] or [1, x, x*x] for each Gaussian, and x*x for all."""

    moments: np.ndarray  # (M, 1 + D) if variances are tied, else (M, 1 + 2D)
    squares: np.ndarray  # (D,)
    log_likelihood: float
    frame_count: int

    def __add__(self, other: Accumulator) -> Accumulator:
        return Accumulator(
            np.add(self.moments, other.moments, dtype=np.float64),
            self.squares + other.squares,
            self.log_likelihood + other.log_likelihood,
            self.frame_count + other.frame_count,
        )


def accumulate(ubm: Ubm, frames: np.ndarray, cells: np.ndarray | None = None, beam: float = FAST_BEAM) -> Accumulator:
    """The E step on frames (T, D)."""
    gmm = ubm.gmm
    (moments,), log_likelihood = posterior_sums(ubm, frames, 1 if gmm.tied else 2, beam, [len(frames)], cells)
    if gmm.tied:  # x*x is then needed only in total: for the variances, and for the term that the scores left out
        centred = frames - gmm.centre
        squares = np.einsum("td,td->d", centred, centred, dtype=np.float64) * gmm.scale.astype(np.float64) ** 2
        log_likelihood -= float(squares @ (0.5 / (gmm.variances * gmm.scale**2)))
    else:
        squares = moments[:, 1 + gmm.dim :].sum(axis=0, dtype=np.float64)
    return Accumulator(moments, squares, log_likelihood, len(frames))


def require_frames(frame_count: int, size: int) -> None:
    if frame_count < FRAMES_PER_GAUSSIAN_NEEDED * size:
        raise DellkError(
            f"{frame_count} frames are too few for {size} Gaussians, which need {FRAMES_PER_GAUSSIAN_NEEDED} each "
            "at the very least; add speech or lower --num-gauss"
        )


def update(ubm: Ubm, totals: Accumulator, random: np.random.Generator) -> Ubm:
    """The M step. M stays fixed: a Gaussian without data takes half of a heavy one."""
    gmm, moments = ubm.gmm, totals.moments.astype(np.float64)
    require_frames(totals.frame_count, gmm.size)
    # In standardised units: counts (M, 1), means (M, D), mean_square (D,).
    counts, sums, squares = np.hsplit(moments, [1, 1 + gmm.dim])
    counts = np.maximum(counts, 1e-10)
    weights = counts[:, 0] / counts.sum()
    means = sums / counts
    mean_square = totals.squares / totals.frame_count
    # E[x*x] - mean**2: for each Gaussian (M, D) or, when tied, averaged over them by weight (D,).
    variances = mean_square - weights @ means**2 if gmm.tied else squares / counts - means**2
    data_variance = mean_square - (weights @ means) ** 2
    floor = np.maximum(_VARIANCE_FLOOR * data_variance / gmm.scale**2, 1e-10)
    updated = Gmm(weights, means / gmm.scale + gmm.centre, np.maximum(variances / gmm.scale**2, floor))
    dead = np.flatnonzero(counts < _DEAD_COUNT)
    return split_heaviest(Ubm(updated, ubm.shortlists), dead[: gmm.size - len(dead)], random)


def split_heaviest(ubm: Ubm, slots: np.ndarray, random: np.random.Generator) -> Ubm:
    """Fill each slot, dead or past the end, with half of one of the heaviest Gaussians."""
    if not len(slots):
        return ubm
    gmm = ubm.gmm
    donors = np.argsort(-gmm.weights, kind="stable")[: len(slots)]
    source = np.arange(max(gmm.size, slots.max() + 1))  # the old Gaussian that each new one copies
    source[slots] = donors
    weights, means = gmm.weights[source], gmm.means[source]
    variances = gmm.variances if gmm.tied else gmm.variances[source]
    # The halves move apart along a random direction (slots, D), which keeps their common mean in place.
    directions = random.standard_normal((len(slots), gmm.dim))
    directions *= _SPLIT_DISTANCE / np.linalg.norm(directions, axis=1, keepdims=True)
    offsets = directions * np.sqrt(variances if gmm.tied else variances[donors])
    means[donors] -= offsets
    means[slots] += offsets
    weights[donors] = weights[slots] = weights[donors] / 2
    split = Gmm(weights / weights.sum(), means, variances)
    return Ubm(split, ubm.shortlists and _inherit_lists(ubm.shortlists, donors, slots))


def _inherit_lists(lists: Shortlists, donors: np.ndarray, slots: np.ndarray) -> Shortlists:
    """A new half joins every list that its donor is on."""
    old = np.split(lists.gaussians, lists.starts[1:-1])
    return Shortlists.from_lists(lists.hash_model, [np.union1d(each, slots[np.isin(donors, each)]) for each in old])
