"""The compiled posterior computation (eq. 4) that EM, shortlists and statistics share.

A block of frames meets the Gaussians a chunk at a time, so that scores never leave the cache. Each frame keeps only
the Gaussians within `beam` of its best so far; exp and the sums run on those alone. Where a mixture has a screen,
`screen_routine.py` finds them with less work.
"""

import math

import numpy as np
from numpy import ndarray

from dellk.gmm.posterior_arguments import NEVER, Frames, Mixture, Results, Scratch
from dellk.gmm.screen_routine import pack_words, select_by_screen
from dellk.native.compiler import compiled, inlined
from dellk.native.simd import (
    add_to_tile,
    append_at_least,
    exp,
    lane_sum,
    largest_lane,
    load,
    load_tile,
    maximum,
    prefetch,
    splat,
    start_tile,
    store,
    store_tile,
)
from dellk.native.target import LANES, TILE_LANES, TILE_ROWS

_NEAR_TILES = max(64 // TILE_LANES, 1)  # they stay in the first-level cache while a block of frames passes


@compiled
def accumulate(frames: Frames, mixture: Mixture, beam: float, results: Results, scratch: Scratch) -> int:
    """Score each frame on its cell's list of Gaussians, and add it to its group's moments, weighted by posterior.

    With a beam of 0 it finds the best Gaussians only.
    """
    block = len(scratch.rows)
    screened = len(mixture.screen.words) > 0
    start = 0
    dim = frames.values.shape[1]
    squared = results.moments.shape[2] > 2 * dim or (not screened and mixture.parameters.shape[1] > 2 * dim)
    for cell in range(len(frames.cell_ends)):
        end = frames.cell_ends[cell]
        if start == end:
            continue
        gaussians = mixture.listed[mixture.list_starts[cell] : mixture.list_starts[cell + 1]]
        if screened:
            pack_words(mixture.screen.words, gaussians, scratch.word_tiles)
        else:
            _pack(mixture.parameters, gaussians, scratch.tiles, scratch.ids)
        for first in range(start, end, block):
            count = min(block, end - first)
            _standardise(frames.values, frames.order[first : first + count], mixture, scratch.rows)
            if squared:
                _square(scratch.rows, count, dim)
            for frame in frames.order[first + count : first + count + block]:  # a cell's frames lie far apart
                for axis in range(0, dim + 15, 16):
                    prefetch(frames.values, (frame, axis))
            if screened:
                select_by_screen(mixture, gaussians, scratch, count, beam)
            else:
                _select(scratch, count, (len(gaussians) + TILE_LANES - 1) // TILE_LANES, np.float32(beam))
            _finish(scratch, count, first, frames.groups, beam == 0, results)
        start = end
    return 0


@compiled
def _pack(parameters: ndarray, gaussians: ndarray, tiles: ndarray, ids: ndarray) -> None:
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


@inlined
def _standardise(frames: ndarray, chosen: ndarray, mixture: Mixture, rows: ndarray) -> None:
    """rows = [1, x] of the standardised frames."""
    dim, centre, scale = frames.shape[1], mixture.centre, mixture.scale
    for row in range(len(chosen)):
        frame = chosen[row]
        rows[row, 0] = 1
        if dim < LANES:
            for axis in range(dim):
                rows[row, 1 + axis] = (frames[frame, axis] - centre[axis]) * scale[axis]
            continue
        for start in range(0, dim, LANES):
            at = min(start, dim - LANES)  # the last vector overlaps the one before
            store(rows, (row, 1 + at), (load(frames, (frame, at)) - load(centre, (at,))) * load(scale, (at,)))


@compiled
def _square(rows: ndarray, count: int, dim: int) -> None:
    """rows = [1, x, x*x]."""
    for row in range(count):
        linear, square = rows[row, 1:], rows[row, 1 + dim :]
        for axis in range(dim):
            square[axis] = linear[axis] * linear[axis]


@compiled
def _select(scratch: Scratch, count: int, tile_count: int, beam: float) -> None:
    """Score `count` rows on every tile, and keep what is within the beam of each row's peak."""
    tiles, ids, scores, rows, kept, kept_ids, kept_counts, peaks = scratch[:8]
    for row in range(count):
        kept_counts[row], peaks[row] = 0, NEVER
    chunk = scores.shape[1] // TILE_LANES
    for first_tile in range(0, tile_count, chunk):
        span = min(chunk, tile_count - first_tile)
        for tile in range(0, span, _NEAR_TILES):
            for row in range(0, count, TILE_ROWS):
                _score(rows, row, tiles[first_tile:], tile, min(tile + _NEAR_TILES, span), scores)
        for row in range(count):
            top = row_peak(scores, row, span * TILE_LANES)
            peaks[row] = max(peaks[row], top)
            floor, filled = peaks[row] - beam, kept_counts[row]
            if top >= floor:
                for column in range(0, span * TILE_LANES, LANES):
                    tags = load(ids, (first_tile * TILE_LANES + column,))
                    filled += append_at_least(floor, load(scores, (row, column)), tags, kept, kept_ids, (row, filled))
                kept_counts[row] = filled
    for row in range(count):
        if tile_count > chunk:  # some were kept before the best Gaussian was seen
            kept_counts[row] = _prune(kept, kept_ids, row, kept_counts[row], peaks[row] - beam)
        store(kept, (row, kept_counts[row]), splat(NEVER))


@compiled
def _score(rows: ndarray, row: int, tiles: ndarray, first: int, end: int, scores: ndarray) -> None:
    """TILE_ROWS frames times some tiles, with every sum held in a register. Term 0 is the constant, times 1."""
    for tile in range(first, end):
        sums = start_tile(load_tile(tiles, (tile, 0, 0)))
        for term in range(np.uint64(1), np.uint64(tiles.shape[1])):
            sums = add_to_tile(sums, load_tile(tiles, (tile, term, 0)), rows, (row, term))
        store_tile(scores, (row, tile * TILE_LANES), sums)


@inlined
def row_peak(scores: ndarray, row: int, size: int) -> float:
    """The best of a row's first `size` scores, which are whole tiles."""
    highest = load_tile(scores, (row, 0))
    for column in range(TILE_LANES, size, TILE_LANES):
        highest = maximum(highest, load_tile(scores, (row, column)))
    return largest_lane(highest)


@inlined
def _finish(scratch: Scratch, count: int, first: int, groups: ndarray, best_only: bool, results: Results) -> None:
    """Turn what was kept into the results of the positions from `first` on."""
    kept, kept_ids = scratch.kept, scratch.kept_ids
    for row in range(count):
        position, peak, survivors = first + row, scratch.peaks[row], scratch.kept_counts[row]
        if best_only:
            results.best_gaussians[position] = kept_ids[row, 0] if _prune(kept, kept_ids, row, survivors, peak) else 0
            continue
        total = exponentiate(kept, row, survivors, peak)
        results.log_sums[position] = peak + math.log(total)
        _add(results.moments[groups[position]], scratch.rows[row], kept[row], kept_ids[row], survivors, total)


@inlined
def _prune(kept: ndarray, kept_ids: ndarray, row: int, count: int, floor: float) -> int:
    """Drop the scores below the floor, and return how many are left."""
    store(kept, (row, count), splat(-np.inf))
    survivors = 0
    for column in range(0, count, LANES):
        values, tags = load(kept, (row, column)), load(kept_ids, (row, column))
        survivors += append_at_least(floor, values, tags, kept, kept_ids, (row, survivors))
    return survivors


@inlined
def exponentiate(kept: ndarray, row: int, count: int, peak: float) -> float:
    """Scores become likelihoods relative to the peak, which cannot overflow. Returns their sum, which is at least 1."""
    total = splat(0)
    for column in range(0, count, LANES):
        likelihoods = exp(load(kept, (row, column)) - peak)
        store(kept, (row, column), likelihoods)
        total += likelihoods
    return lane_sum(total)


@inlined
def _add(statistics: ndarray, row: ndarray, likelihoods: ndarray, gaussians: ndarray, count: int, total: float) -> None:
    """statistics[gaussians[k]] += likelihoods[k] / total * row, for the first `count` k."""
    inverse = np.float32(1) / total
    if statistics.shape[1] == 1:
        for slot in range(count):
            statistics.flat[np.uint32(gaussians[slot])] += likelihoods[slot] * inverse
        return
    for column in range(0, statistics.shape[1], LANES):
        values = load(row, (column,)) * inverse
        for slot in range(count):
            index = (gaussians[slot], column)
            store(statistics, index, load(statistics, index) + values * likelihoods[slot])
