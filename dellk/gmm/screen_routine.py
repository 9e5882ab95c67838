"""Selection by rough scores: bytes score every listed Gaussian, and float32 only those near the best."""

import numpy as np
from numpy import ndarray

from dellk.gmm.posterior_arguments import NEVER, SLOT_MULTIPLE, Mixture, Scratch, Screen
from dellk.native.compiler import compiled, inlined
from dellk.native.simd import (
    PICKED_ROWS,
    exp,
    lane_sum,
    largest_lane,
    load,
    maximum,
    picked_products,
    splat,
    start_tile,
    store,
    store_tile,
    where_below,
)
from dellk.native.target import LANES, TILE_ROWS, WORD_TILE_LANES
from dellk.native.words import (
    add_byte_products,
    bits_above,
    larger_words,
    largest_word,
    load_as_floats,
    load_words,
    lowest_bit,
    store_byte_pairs,
    transpose_picked,
)

_LOWEST = -32768  # the rough score of padding, and of nothing else
_MIN_BEAM = 7.0  # in standard deviations of a rough score: the best Gaussian is among those kept
_FIRST_BEAM = 9.0  # a wider beam is narrowed to this, and widened again while the tail is heavy
_MAX_TAIL = 2e-3  # as a multiple of the best Gaussian's mass
_TAIL_SAMPLE = 32  # vectors
_CHUNK_SLOTS = 512  # whose tiles stay in the first-level cache


@inlined
def _slots(gaussians: ndarray) -> int:
    return (len(gaussians) + SLOT_MULTIPLE - 1) // SLOT_MULTIPLE * SLOT_MULTIPLE


@compiled
def pack_words(words: ndarray, gaussians: ndarray, tiles: ndarray) -> None:
    """Transpose the listed Gaussians into tiles of (word, lane).

    Eight words move at a time. Those past a row's end land in the next tile, which is written later or is the spare.
    """
    whole = len(gaussians) // 16 * 16
    for slot in range(0, whole, 16):
        for term in range(0, tiles.shape[1], 8):
            transpose_picked(words, gaussians, slot, term, tiles, (slot // WORD_TILE_LANES, slot % WORD_TILE_LANES))
    for slot in range(whole, _slots(gaussians)):
        lane = tiles[slot // WORD_TILE_LANES, :, slot % WORD_TILE_LANES]
        for term in range(len(lane)):
            lane[term] = words[gaussians[slot], term] if slot < len(gaussians) else 0 if term else _LOWEST


@inlined
def select_by_screen(mixture: Mixture, gaussians: ndarray, scratch: Scratch, count: int, beam: float) -> None:
    """Keep, for each of `count` rows, the float32 scores of the Gaussians whose rough ones are within the beam."""
    screen, rough, tiles = mixture.screen, scratch.rough_scores, scratch.word_tiles
    slots = _slots(gaussians)
    for row in range(count):
        scratch.in_range[row] = _round(scratch.rows, row, screen, scratch.pairs)
    for first in range(0, slots, _CHUNK_SLOTS):
        for row in range(0, count, TILE_ROWS):
            _score(scratch.pairs, row, tiles, first, min(first + _CHUNK_SLOTS, slots), rough)
    for row in range(count):
        chosen = scratch.kept_ids[row]
        if scratch.in_range[row]:
            kept = _slots_above(rough, row, slots, _floor(rough, row, slots, screen, beam), scratch.masks, chosen)
            for at in range(kept):
                chosen[at] = gaussians[np.uint32(chosen[at])]
        else:  # its rough scores may have wrapped around
            kept = len(gaussians)
            for at in range(kept):
                chosen[at] = gaussians[at]
        for at in range(PICKED_ROWS):
            chosen[np.uint64(kept + at)] = 0
        scratch.kept_counts[row] = kept
    for row in range(count):
        scratch.peaks[row] = _rescore(mixture.parameters, scratch, row)


@inlined
def _round(rows: ndarray, row: int, screen: Screen, pairs: ndarray) -> bool:
    """A standardised frame as pairs of bytes. Returns whether its rough scores can be trusted."""
    squares, largest = splat(0), splat(0)
    for axis in range(0, len(screen.steps_per_one), LANES):
        values = load(rows, (row, 1 + axis)) * load(screen.steps_per_one, (axis,))
        # Adding 2**23 rounds to a whole number, and leaves it in the low byte.
        shifted = values + np.float32(2**23 + 128)
        store_byte_pairs(pairs, (row, 1 + axis // 2), shifted)
        rounded = (shifted - np.float32(2**23 + 128)) * load(screen.steps, (axis,))
        squares, largest = squares + rounded * rounded, maximum(largest, values * values)
    return largest_lane(largest) <= 127**2 and lane_sum(squares) <= screen.radius**2


@compiled
def _score(pairs: ndarray, row: int, tiles: ndarray, first: int, end: int, rough: ndarray) -> None:
    """TILE_ROWS frames on the slots from `first` to `end`."""
    for tile in range(first // WORD_TILE_LANES, end // WORD_TILE_LANES):
        sums = start_tile(load_words(tiles, (tile, 0, 0)))
        for term in range(np.uint64(1), np.uint64(tiles.shape[1])):
            sums = add_byte_products(sums, load_words(tiles, (tile, term, 0)), pairs, (row, term))
        store_tile(rough, (row, tile * WORD_TILE_LANES), sums)


@inlined
def _floor(rough: ndarray, row: int, slots: int, screen: Screen, beam: float) -> int:
    """The rough score that a Gaussian has to exceed."""
    highest = load_words(rough, (row, 0))
    for column in range(WORD_TILE_LANES, slots, WORD_TILE_LANES):
        highest = larger_words(highest, load_words(rough, (row, column)))
    peak = largest_word(highest)
    width = min(beam, _FIRST_BEAM)
    while width + 1 < beam and _tail(rough, row, slots, peak, np.float32(screen.unit), width) > _MAX_TAIL:
        width += 1
    return max(peak - 1 - int(max(width, _MIN_BEAM * screen.noise) / screen.unit), _LOWEST)


@compiled
def _tail(rough: ndarray, row: int, slots: int, peak: int, unit: float, beam: float) -> float:
    """The mass outside the beam, over the best Gaussian's. It comes in many small parts, so a sample tells it."""
    stride, total = max(slots // LANES // _TAIL_SAMPLE, 1), splat(0)
    for column in range(0, slots, stride * LANES):
        gaps = (load_as_floats(rough, (row, column)) - peak) * unit
        total += where_below(gaps, -beam, exp(gaps))
    return stride * lane_sum(total)


@compiled
def _slots_above(rough: ndarray, row: int, slots: int, floor: int, masks: ndarray, chosen: ndarray) -> int:
    """Returns their number. Each round takes one bit from every mask that has any, so no branch rests on a score."""
    waiting, count = np.uint64(0), 0
    for column in range(0, slots, 64):
        bits = bits_above(rough, (row, column), floor)
        masks[0, waiting], masks[1, waiting] = bits, column
        waiting += np.uint64(bits != 0)
    while waiting:
        taken, left = chosen[count:], np.uint64(0)
        for mask in range(np.int64(waiting)):
            bits, column = masks[0, mask], masks[1, mask]
            taken[mask] = column + lowest_bit(bits)
            bits &= bits - 1
            masks[0, left], masks[1, left] = bits, column
            left += np.uint64(bits != 0)
        count, waiting = count + int(np.int64(waiting)), left
    return count


@inlined
def _rescore(parameters: ndarray, scratch: Scratch, row: int) -> float:
    """The kept Gaussians' float32 scores, padded to a whole vector. Returns the best."""
    kept, count = scratch.kept, scratch.kept_counts[row]
    for column in range(0, count, PICKED_ROWS):
        store(kept, (row, column), picked_products(parameters, scratch.kept_ids, (row, column), scratch.rows))
    store(kept, (row, count), splat(NEVER))
    highest = splat(NEVER)
    for column in range(0, count, LANES):
        highest = maximum(highest, load(kept, (row, column)))
    return largest_lane(highest)
