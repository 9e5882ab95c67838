"""What the posterior routine reads, writes and works in. It checks no bounds, so these shapes are binding.

T frames of D dimensions meet M Gaussians. A Gaussian has P parameters: 1 + D if variances are tied, else 1 + 2D.
Arrays are float32 unless marked.
"""

import threading
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from dellk.native.target import LANES, TILE_LANES, TILE_ROWS, WORD_TILE_LANES, aligned_zeros, round_up

NEVER = np.float32(-1e30)  # the score of padding
SLOT_MULTIPLE = max(WORD_TILE_LANES, 64)  # lists are padded to whole tiles, and to whole masks of 64 bits
_BLOCK_FRAMES, _SCREENED_BLOCK_FRAMES = 4 * TILE_ROWS, 2 * TILE_ROWS
_CHUNK_GAUSSIANS = 2048
_last = threading.local()


class Frames(NamedTuple):
    """Frames, visited cell by cell. A position is a place in `order`."""

    values: ndarray  # (T, D)
    order: ndarray  # (T,) int64: the frame at each position
    cell_ends: ndarray  # (cells,) int64: the position after each cell's last
    groups: ndarray  # (T,) int32: whose moments each position adds to


class Screen(NamedTuple):
    """A tied mixture in bytes, as `screen.py` makes it. One without words stands for none."""

    words: ndarray  # (M, W padded to eights) int16: the constant, and then two columns to a word
    steps: ndarray  # (D padded with zeros,) what each column of a standardised frame is rounded to
    steps_per_one: ndarray  # their inverses, padded likewise
    unit: float  # the log-likelihood that 1 stands for in a rough score
    radius: float  # of the rounded frames whose rough scores fit an int16
    noise: float  # the standard deviation of a typical rough score from the true one


class Mixture(NamedTuple):
    """A `Gmm` in its linear form, and the Gaussians that each cell is scored on."""

    centre: ndarray  # (D,)
    scale: ndarray  # (D,)
    parameters: ndarray  # (M, P), padded with zeros if there is a screen
    screen: Screen
    list_starts: ndarray  # (cells + 1,) int64: cell c has listed[list_starts[c] : list_starts[c + 1]]
    listed: ndarray  # int32


class Results(NamedTuple):
    moments: ndarray  # (groups, M, 1 or a multiple of LANES), added to: posterior * [1, x, x*x], as far as it reaches
    log_sums: ndarray  # (T,) each position's log-likelihood
    best_gaussians: ndarray  # (T,) int32, which a beam of 0 fills in place of the other two


class Scratch(NamedTuple):
    """Room for one cell's list, padded to S slots, and for one block of B frames."""

    tiles: ndarray  # (S / TILE_LANES, P, TILE_LANES): the list's parameters, one Gaussian in each lane
    ids: ndarray  # (S,) int32: the Gaussian in each slot
    scores: ndarray  # (B, chunk + LANES): log-likelihoods on one chunk of the list
    rows: ndarray  # (B, 1 + 2D padded): [1, x, x*x] of each standardised frame
    kept: ndarray  # (B, S + LANES): the scores within the beam so far, side by side
    kept_ids: ndarray  # (B, S + LANES) int32: their Gaussians
    kept_counts: ndarray  # (B,) int64
    peaks: ndarray  # (B,) each frame's best score so far
    # With a screen, these take the place of the first three.
    word_tiles: ndarray  # (S / WORD_TILE_LANES + 1, W, WORD_TILE_LANES) int16
    rough_scores: ndarray  # (B, S + 32) int16
    pairs: ndarray  # (B, W + LANES) int32: two of a frame's bytes, twice over
    in_range: ndarray  # (B,) bool: whether the frame's rough scores hold
    masks: ndarray  # (2, S / 64) int64: the bits of 64 slots, and the first of those slots


def scratch_for(mixture: Mixture) -> Scratch:
    """Each thread keeps its last, since making one costs as much as a short utterance on a small mixture."""
    slots = round_up(int(np.diff(mixture.list_starts).max()), SLOT_MULTIPLE)
    shape = slots, len(mixture.centre), mixture.parameters.shape[1], len(mixture.screen.words) > 0
    if getattr(_last, "shape", None) != shape:
        _last.scratch, _last.shape = _new_scratch(*shape), shape
    return _last.scratch


def _new_scratch(slots: int, dim: int, parameter_count: int, screened: bool) -> Scratch:
    word_count = 1 + (dim + 1) // 2
    block = _SCREENED_BLOCK_FRAMES if screened else _BLOCK_FRAMES
    word_slots = slots if screened else 0
    float_slots = slots - word_slots
    # The spare vector on a row takes stores past the end, and keeps rows from landing on the same cache sets.
    return Scratch(
        tiles=aligned_zeros(float_slots // TILE_LANES, parameter_count, TILE_LANES),
        ids=aligned_zeros(float_slots, dtype=np.int32),
        scores=aligned_zeros(block, min(float_slots, _CHUNK_GAUSSIANS) + LANES),
        rows=aligned_zeros(block, round_up(1 + 2 * dim, LANES) + LANES),
        kept=aligned_zeros(block, slots + LANES),
        kept_ids=aligned_zeros(block, slots + LANES, dtype=np.int32),
        kept_counts=np.zeros(block, np.int64),
        peaks=np.zeros(block, np.float32),
        word_tiles=aligned_zeros(word_slots // WORD_TILE_LANES + 1, word_count, WORD_TILE_LANES, dtype=np.int16),
        rough_scores=aligned_zeros(block, word_slots + 32, dtype=np.int16),
        pairs=np.zeros((block, word_count + LANES), np.int32),
        in_range=np.zeros(block, bool),
        masks=np.zeros((2, word_slots // 64), np.int64),
    )
