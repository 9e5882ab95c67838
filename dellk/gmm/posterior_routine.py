"""The compiled posterior computation (eq. 4) that EM, shortlists and statistics share.

A block of frames meets the Gaussians a chunk at a time, so that scores never leave the cache. Each frame keeps only
the Gaussians within `beam` of its best so far; exp and the sums run on those alone.
"""

import math

import numpy as np
from numpy import ndarray

from dellk.native.compiler import compiled
from dellk.native.simd import append_at_least, exp, lane_sum, largest_lane, load, load_tile, maximum, splat, store
from dellk.native.target import LANES, TILE_LANES, TILE_ROWS

NEVER = np.float32(-1e30)  # the score of padding


@compiled
def accumulate(
    frames: ndarray, order: ndarray, cell_ends: ndarray, owners: ndarray,
    centre: ndarray, scale: ndarray, parameters: ndarray, list_starts: ndarray, listed: ndarray, beam: float,
    statistics: ndarray, log_sums: ndarray, best_gaussians: ndarray,
    tiles: ndarray, ids: ndarray, rows: ndarray, scores: ndarray,
    kept: ndarray, kept_ids: ndarray, kept_counts: ndarray, peaks: ndarray,
) -> int:  # fmt: skip
    """Score `frames[order]`, which is sorted by cell, each frame on its cell's list of Gaussians.

    Adds posterior * [1, x, x*x] to `statistics[owner, gaussian]`, as far as that is wide. `owners`, `log_sums` and
    `best_gaussians` follow `order`. With a beam of 0 it finds the best Gaussians only. From `tiles` on is scratch.
    """
    start = 0
    for cell in range(len(cell_ends)):
        end = cell_ends[cell]
        if start == end:
            continue
        tile_count = _pack(parameters, listed[list_starts[cell] : list_starts[cell + 1]], tiles, ids)
        for first in range(start, end, len(rows)):
            count = min(len(rows), end - first)
            _expand(frames, order[first : first + count], centre, scale, rows)
            _select(rows, count, tiles, tile_count, ids, np.float32(beam), scores, kept, kept_ids, kept_counts, peaks)
            for row in range(count):
                position = first + row
                survivors = _prune(kept, kept_ids, row, kept_counts[row], peaks[row] - np.float32(beam))
                if beam == 0:
                    best_gaussians[position] = kept_ids[row, 0] if survivors else 0
                    continue
                total = _exponentiate(kept, row, survivors, peaks[row])
                log_sums[position] = peaks[row] + math.log(total)
                _add(statistics[owners[position]], rows[row], kept[row], kept_ids[row], survivors, total)
        start = end
    return 0


@compiled
def _pack(parameters: ndarray, gaussians: ndarray, tiles: ndarray, ids: ndarray) -> int:
    """Transpose the listed Gaussians into tiles of (parameter, lane)."""
    tile_count = (len(gaussians) + TILE_LANES - 1) // TILE_LANES
    for slot in range(tile_count * TILE_LANES):
        tile, lane = slot // TILE_LANES, slot % TILE_LANES
        gaussian = gaussians[min(slot, len(gaussians) - 1)]
        ids[slot] = gaussian
        for term in range(parameters.shape[1]):
            tiles[tile, term, lane] = parameters[gaussian, term]
        if slot >= len(gaussians):
            tiles[tile, 0, lane] = NEVER
    return tile_count


@compiled
def _expand(frames: ndarray, chosen: ndarray, centre: ndarray, scale: ndarray, rows: ndarray) -> None:
    """rows = [1, x, x*x] of the standardised frames."""
    dim = frames.shape[1]
    for row in range(len(chosen)):
        frame, linear, square = frames[chosen[row]], rows[row, 1:], rows[row, 1 + dim :]
        rows[row, 0] = 1
        for axis in range(dim):
            linear[axis] = (frame[axis] - centre[axis]) * scale[axis]
        for axis in range(dim):
            square[axis] = linear[axis] * linear[axis]


@compiled
def _select(
    rows: ndarray, count: int, tiles: ndarray, tile_count: int, ids: ndarray, beam: float,
    scores: ndarray, kept: ndarray, kept_ids: ndarray, kept_counts: ndarray, peaks: ndarray,
) -> None:  # fmt: skip
    for row in range(count):
        kept_counts[row], peaks[row] = 0, NEVER
    chunk = scores.shape[1] // TILE_LANES
    for first_tile in range(0, tile_count, chunk):
        span = min(chunk, tile_count - first_tile)
        for tile in range(span):
            for row in range(0, count, TILE_ROWS):
                _score_tile(rows, row, tiles, first_tile + tile, scores, tile * TILE_LANES)
        for row in range(count):
            highest = load_tile(scores, (row, 0))
            for column in range(TILE_LANES, span * TILE_LANES, TILE_LANES):
                highest = maximum(highest, load_tile(scores, (row, column)))
            top = largest_lane(highest)
            peaks[row] = max(peaks[row], top)
            floor, filled = peaks[row] - beam, kept_counts[row]
            if top >= floor:
                for column in range(0, span * TILE_LANES, LANES):
                    tags = load(ids, (first_tile * TILE_LANES + column,))
                    filled += append_at_least(floor, load(scores, (row, column)), tags, kept, kept_ids, (row, filled))
                kept_counts[row] = filled


@compiled
def _score_tile(rows: ndarray, row: int, tiles: ndarray, tile: int, scores: ndarray, column: int) -> None:
    """Six frames times one tile, with every sum held in a register."""
    x0, x1, x2, x3, x4, x5 = rows[row], rows[row + 1], rows[row + 2], rows[row + 3], rows[row + 4], rows[row + 5]
    s0 = s1 = s2 = s3 = s4 = s5 = load_tile(tiles, (tile, 0, 0))
    for term in range(np.uint64(1), np.uint64(tiles.shape[1])):
        weights = load_tile(tiles, (tile, term, 0))
        s0 += weights * x0[term]
        s1 += weights * x1[term]
        s2 += weights * x2[term]
        s3 += weights * x3[term]
        s4 += weights * x4[term]
        s5 += weights * x5[term]
    store(scores, (row, column), s0)
    store(scores, (row + 1, column), s1)
    store(scores, (row + 2, column), s2)
    store(scores, (row + 3, column), s3)
    store(scores, (row + 4, column), s4)
    store(scores, (row + 5, column), s5)


@compiled
def _prune(kept: ndarray, kept_ids: ndarray, row: int, count: int, floor: float) -> int:
    """Drop what was kept before the best Gaussian was seen, and pad the rest to a whole vector."""
    store(kept, (row, count), splat(-np.inf))
    survivors = 0
    for column in range(0, count, LANES):
        values, tags = load(kept, (row, column)), load(kept_ids, (row, column))
        survivors += append_at_least(floor, values, tags, kept, kept_ids, (row, survivors))
    store(kept, (row, survivors), splat(NEVER))
    return survivors


@compiled
def _exponentiate(kept: ndarray, row: int, count: int, peak: float) -> float:
    total = splat(0)
    for column in range(0, count, LANES):
        likelihoods = exp(load(kept, (row, column)) - peak)
        store(kept, (row, column), likelihoods)
        total += likelihoods
    return lane_sum(total)


@compiled
def _add(statistics: ndarray, row: ndarray, likelihoods: ndarray, gaussians: ndarray, count: int, total: float) -> None:
    inverse = np.float32(1) / total
    if statistics.shape[1] == 1:
        counts = statistics[:, 0]
        for slot in range(count):
            counts[np.uint32(gaussians[slot])] += likelihoods[slot] * inverse
        return
    for column in range(0, statistics.shape[1], LANES):
        values = load(row, (column,)) * inverse
        for slot in range(count):
            index = (gaussians[slot], column)
            store(statistics, index, load(statistics, index) + values * likelihoods[slot])
