"""The compiled counts of small codebooks.

A frame's mass is spread over a large part of such a codebook, so selecting Gaussians, as `gmm/posterior_routine.py`
does, would cost more than it saves. Here every Gaussian gets its exact posterior, with no branches.
"""

import numpy as np
from numpy import ndarray

from dellk.gmm.posterior_routine import exponentiate, row_peak
from dellk.native.compiler import compiled
from dellk.native.simd import add_to_tile, load, load_tile, splat, start_tile, store, store_tile
from dellk.native.target import LANES, TILE_LANES, TILE_ROWS


@compiled
def count(
    frames: ndarray, starts: ndarray, columns: ndarray, tiles: ndarray, counts: ndarray, scores: ndarray, work: ndarray
) -> int:
    """Add each frame's posteriors to `counts` (utterances, codebooks, S), for codebooks padded to S Gaussians.

    Utterance u is `frames[starts[u] : starts[u + 1]]`, and TILE_ROWS spare frames follow the last. `columns` is
    (codebooks, C), and `tiles` (codebooks, S / TILE_LANES, 1 + C, TILE_LANES) has each Gaussian's constant and slopes
    in one lane. `scores` (TILE_ROWS, S + LANES) and `work` (TILE_ROWS,) are scratch.
    """
    size = counts.shape[2]
    for book in range(len(columns)):
        for utterance in range(len(counts)):
            end = starts[utterance + 1]
            for first in range(starts[utterance], end, TILE_ROWS):
                _score(frames, first, columns[book], tiles[book], scores)
                for row in range(TILE_ROWS):
                    work[row] = row_peak(scores, row, size)
                for row in range(TILE_ROWS):
                    work[row] = 1 / exponentiate(scores, row, size, work[row]) if first + row < end else 0
                for column in range(0, size, LANES):
                    posteriors = splat(0)
                    for row in range(TILE_ROWS):
                        posteriors += load(scores, (row, column)) * work[row]
                    store(counts, (utterance, book, column), load(counts, (utterance, book, column)) + posteriors)
    return 0


@compiled
def _score(frames: ndarray, first: int, columns: ndarray, tiles: ndarray, scores: ndarray) -> None:
    for tile in range(len(tiles)):
        sums = start_tile(load_tile(tiles, (tile, 0, 0)))
        for term in range(np.uint64(0), np.uint64(len(columns))):
            slopes = load_tile(tiles, (tile, term + np.uint64(1), 0))
            sums = add_to_tile(sums, slopes, frames, (first, columns[term]))
        store_tile(scores, (0, tile * TILE_LANES), sums)
