"""What the posterior routine reads, writes and works in. It checks no bounds, so these shapes are binding.

T frames of D dimensions meet M Gaussians. A Gaussian has P parameters: 1 + D if variances are tied, else 1 + 2D.
Arrays are float32 unless marked.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from dellk.native.target import LANES, TILE_LANES, TILE_ROWS, aligned_zeros, round_up

_BLOCK_FRAMES = 4 * TILE_ROWS
_CHUNK_GAUSSIANS = 2048


class Frames(NamedTuple):
    """Frames, visited cell by cell. A position is a place in `order`."""

    values: ndarray  # (T, D)
    order: ndarray  # (T,) int64: the frame at each position
    cell_ends: ndarray  # (cells,) int64: the position after each cell's last
    owners: ndarray  # (T,) int32: whose moments each position adds to


class Mixture(NamedTuple):
    """A `Gmm` in its linear form, and the Gaussians that each cell is scored on."""

    centre: ndarray  # (D,)
    scale: ndarray  # (D,)
    parameters: ndarray  # (M, P)
    list_starts: ndarray  # (cells + 1,) int64: cell c has listed[list_starts[c] : list_starts[c + 1]]
    listed: ndarray  # int32


class Results(NamedTuple):
    moments: ndarray  # (owners, M, 1 or a multiple of LANES), added to: posterior * [1, x, x*x], as far as it reaches
    log_sums: ndarray  # (T,) each position's log-likelihood
    best_gaussians: ndarray  # (T,) int32, which a beam of 0 fills in place of the other two


class Scratch(NamedTuple):
    """Room for one cell's list, padded to S slots, and for one block of B frames."""

    tiles: ndarray  # (S / TILE_LANES, P, TILE_LANES): the list's parameters, one Gaussian in each lane
    ids: ndarray  # (S,) int32: the Gaussian in each slot
    rows: ndarray  # (B, 1 + 2D padded): [1, x, x*x] of each standardised frame
    scores: ndarray  # (B, chunk + LANES): log-likelihoods on one chunk of the list
    kept: ndarray  # (B, S + LANES): the scores within the beam so far, side by side
    kept_ids: ndarray  # (B, S + LANES) int32: their Gaussians
    kept_counts: ndarray  # (B,) int64
    peaks: ndarray  # (B,) each frame's best score so far


def scratch_for(mixture: Mixture) -> Scratch:
    slots = round_up(int(np.diff(mixture.list_starts).max()), TILE_LANES)
    # The spare vector on a row takes stores past the end, and keeps rows from landing on the same cache sets.
    return Scratch(
        tiles=aligned_zeros(slots // TILE_LANES, mixture.parameters.shape[1], TILE_LANES),
        ids=aligned_zeros(slots).view(np.int32),
        rows=aligned_zeros(_BLOCK_FRAMES, round_up(1 + 2 * len(mixture.centre), LANES)),
        scores=aligned_zeros(_BLOCK_FRAMES, _CHUNK_GAUSSIANS + LANES),
        kept=aligned_zeros(_BLOCK_FRAMES, slots + LANES),
        kept_ids=aligned_zeros(_BLOCK_FRAMES, slots + LANES).view(np.int32),
        kept_counts=np.zeros(_BLOCK_FRAMES, np.int64),
        peaks=np.zeros(_BLOCK_FRAMES, np.float32),
    )
