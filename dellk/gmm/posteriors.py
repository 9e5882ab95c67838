"""Posterior-weighted sums of frames: counts (eq. 5) and first- and second-order statistics."""

import math
from collections.abc import Sequence

import numpy as np

from dellk.errors import BadEntry, DellkError
from dellk.gmm.model import Gmm, Ubm
from dellk.gmm.posterior_arguments import Frames, Mixture, Results, scratch_for
from dellk.gmm.screen import NO_SCREEN
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_zeros, round_up
from dellk.sparse import Matrix

_accumulate = Routine("dellk.gmm.posterior_routine", "accumulate")

_CHUNK_FRAMES = 1 << 15  # float32 sums stay accurate over this many frames
_EXACT_LOSS = 5e-4  # the most of a frame's mass that an exact beam can drop
FAST_BEAM = 10.0  # for EM, which is approximate anyway
SHORTLIST_BEAM = 7.0  # it drops far less than the lists do
_SHORT_FRACTION, _SHORT_BEAM = 1 / 32, 6.0  # and so does this, beside lists of so small a fraction of the Gaussians
# With fewer columns or shorter lists, too large a part of the Gaussians would be scored twice, except for a beam of 0.
_MIN_SCREENED_DIM, _MIN_SCREENED_LIST = 20, 192
_MAX_STDS = 1e6  # further from the mixture than this, float32 scores mean nothing


def check_dim(frames: np.ndarray, dim: int, model: str = "UBM") -> None:
    if frames.ndim != 2 or frames.shape[1] != dim:
        raise DellkError(
            f"the features have dimension {frames.shape[-1]} but the {model} has {dim}; "
            "use the front end that it was trained on"
        )


def check_frames(gmm: Gmm, frames: np.ndarray) -> None:
    check_dim(frames, gmm.dim)
    reach = _MAX_STDS / gmm.scale.min() + np.abs(gmm.centre).max()
    if frames.size and not (-reach < frames.min() and frames.max() < reach):
        raise BadEntry("the features hold NaN, infinite or absurdly large values; extract them again")


def check_utterance(gmm: Gmm, frames: np.ndarray) -> None:
    if not len(frames):
        raise BadEntry("it has no frames; check its audio and VAD")
    check_frames(gmm, frames)


def best_gaussians(ubm: Ubm, frames: np.ndarray) -> np.ndarray:
    """The most likely Gaussian of each frame, on its list if there are lists. With a hash model, that is its cell."""
    by_cell, results = _run(ubm, frames, 0.0, aligned_zeros(1, 1, 1), [len(frames)], None)
    best = np.empty(len(frames), np.int32)
    best[by_cell] = results.best_gaussians
    return best


def posterior_sums(
    ubm: Ubm,
    frames: np.ndarray,
    order: int,
    beam: float,
    sizes: Sequence[int],
    cells: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """Sums (groups, M, width) of posterior * [1, x, x*x] up to `order`, and the log-likelihood of all the frames.

    The groups are consecutive, with `sizes` float32 frames each, and x is standardised. `cells` spares hashing them
    again. The log-likelihood lacks the x*x term that a tied mixture's Gaussians share.
    """
    width = 1 + order * ubm.gmm.dim
    moments = aligned_zeros(len(sizes), ubm.size, round_up(width, LANES) if order else 1)
    _, results = _run(ubm, frames, beam, moments, sizes, cells)
    return moments[:, :, :width], float(results.log_sums.sum(dtype=np.float64))


def sort_by_cell(cells: np.ndarray) -> np.ndarray:
    return np.argsort(cells.astype(np.uint16), kind="stable")  # NumPy radix-sorts 16-bit keys


def utterance_statistics(
    ubm: Ubm, utterances: Sequence[Matrix], *, first_order: bool = False, exact: bool = False
) -> list[np.ndarray]:
    """For each (frames, D) matrix, counts (M,) or, with `first_order`, rows [count, sum of frames] (M, 1 + D).

    Many utterances at once are fastest. A result does not depend on the other utterances.
    """
    return list(stacked_statistics(ubm, utterances, first_order, exact)) if len(utterances) else []


def stacked_statistics(ubm: Ubm, utterances: Sequence[np.ndarray], first_order: bool, exact: bool) -> np.ndarray:
    """`utterance_statistics` as one array."""
    gmm = ubm.gmm
    for frames in utterances:
        check_dim(frames, gmm.dim)
    stacked = np.ascontiguousarray(utterances[0] if len(utterances) == 1 else np.concatenate(utterances), np.float32)
    check_frames(gmm, stacked)
    if exact or ubm.shortlists is None:
        # Each Gaussian outside the beam has under e**-beam of the best one's mass, and there are fewer than M of them.
        ubm, beam = Ubm(gmm), math.log(gmm.size / _EXACT_LOSS)
    else:
        mean_length = len(ubm.shortlists.gaussians) / ubm.shortlists.hash_model.size
        beam = SHORTLIST_BEAM if mean_length > gmm.size * _SHORT_FRACTION else _SHORT_BEAM
    # Each chunk of an utterance gets its own float32 sums, and the chunks are added in float64.
    lengths: list[int] = []
    first_chunks = []
    for frames in utterances:
        first_chunks.append(len(lengths))
        whole, rest = divmod(len(frames), _CHUNK_FRAMES)
        lengths += [_CHUNK_FRAMES] * whole + [rest]
    sums, _ = posterior_sums(ubm, stacked, int(first_order), beam, lengths)
    if len(lengths) > len(utterances):
        sums = np.add.reduceat(sums, first_chunks, dtype=np.float64).astype(np.float32)
    if not first_order:
        return sums[:, :, 0]
    # Undo the standardising: sum(p x) = sum(p z) / scale + sum(p) centre.
    statistics = sums / np.append(np.float32(1), gmm.scale)
    statistics += sums[:, :, :1] * np.append(np.float32(0), gmm.centre)
    return statistics


def _run(
    ubm: Ubm, frames: np.ndarray, beam: float, moments: np.ndarray, sizes: Sequence[int], cells: np.ndarray | None
) -> tuple[np.ndarray, Results]:
    """The frames' order by cell, and the results in that order."""
    gmm, count = ubm.gmm, len(frames)
    if lists := ubm.shortlists:
        starts, listed = lists.starts, lists.gaussians
        cells = best_gaussians(lists.hash_model, frames) if cells is None else cells
        by_cell, cell_ends = sort_by_cell(cells), np.cumsum(np.bincount(cells, minlength=lists.hash_model.size))
    else:  # one cell, which lists every Gaussian
        starts, listed = np.array([0, gmm.size]), np.arange(gmm.size, dtype=np.int32)
        by_cell, cell_ends = np.arange(count), np.array([count])
    groups = np.arange(len(sizes), dtype=np.int32).repeat(sizes)[by_cell]
    worthwhile = gmm.dim >= _MIN_SCREENED_DIM and (not beam or len(listed) >= _MIN_SCREENED_LIST * len(cell_ends))
    screen = gmm.screen if worthwhile else NO_SCREEN
    parameters = gmm.padded_form if len(screen.words) else gmm.linear_form
    mixture = Mixture(gmm.centre, gmm.scale, parameters, screen, starts, listed)
    results = Results(moments, np.zeros(count, np.float32), np.zeros(count, np.int32))
    _accumulate(Frames(frames, by_cell, cell_ends, groups), mixture, beam, results, scratch_for(mixture))
    return by_cell, results
