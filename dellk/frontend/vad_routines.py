"""The compiled loops of the speech detector."""

import numpy as np
from numpy import ndarray

from dellk.frontend.vad_layout import PADDING, POWERS, STEPS_A_GROUP
from dellk.native.compiler import compiled, inlined
from dellk.native.simd import (
    Vector,
    add_to_tile,
    lane_sum,
    load,
    loader,
    log,
    maximum,
    splat,
    start_tile,
    store,
    store_tile,
)
from dellk.native.target import LANES, TILE_ROWS

_MIN_RUN = 4  # steps; no word is shorter
_CHANNELS_AT_ONCE = 16  # the widest power of two that divides their number
_load_channels = loader(_CHANNELS_AT_ONCE, Vector)
_TO_POINTS = np.linalg.inv(POWERS).T.astype(np.float32, order="C")
_FROM_POINTS = POWERS.T.astype(np.float32, order="C")


@compiled
def relative_levels(powers: ndarray, steps: int, reach: int, totals: ndarray, out: ndarray) -> int:
    """out[PADDING + step, band] is the log of the power over the largest total within `reach` steps, within about ±2.

    `powers` is overwritten, but for its last row, which is no band. `totals` is zeroed scratch.
    """
    bands = len(powers) - 1
    for step in range(0, steps, LANES):
        total = splat(0)
        for band in range(bands):
            total += load(powers, (band, step))
        store(totals, (reach + step,), total)
    for step in range(0, steps, LANES):
        loudest = splat(1e-37)
        for near in range(step, step + 2 * reach + 1):
            loudest = maximum(loudest, load(totals, (near,)))
        scale = splat(1) / loudest
        for band in range(bands):
            store(powers, (band, step), log(load(powers, (band, step)) * scale + 1e-7) * 0.25 + 2)
    for step in range(steps):
        for band in range(bands):
            out[PADDING + step, band] = powers[band, step]
    return 0


@compiled
def speech_logits(
    source: ndarray, target: ndarray, first: ndarray, residual: ndarray, last: ndarray, scratch: ndarray, out: ndarray
) -> int:
    """Run the network on `source`, which takes turns with `target` at holding a layer.

    Both are (time, channels), with zeros at either end. Each residual layer has twice the dilation of the one before.
    """
    _convolve(source, first, 1, len(out), 0.0, scratch, target)
    for layer in range(len(residual)):
        source, target = target, source
        _convolve(source, residual[layer], 1 << layer, len(out), 1.0, scratch, target)
    for step in range(len(out)):
        total = splat(0)
        for channel in range(0, len(last) - 1, LANES):
            total += load(target, (PADDING + step, channel)) * load(last, (channel,))
        out[step] = lane_sum(total) + last[-1]
    return 0


@compiled
def _convolve(
    source: ndarray, weights: ndarray, dilation: int, steps: int, skip: float, scratch: ndarray, out: ndarray
) -> None:
    """A convolution of three taps and a ReLU, plus `skip` times the source. `weights` is (points, inputs + 1, outputs).

    A group is four steps that lie `dilation` apart. `scratch` is (2, points, TILE_ROWS groups, channels).
    """
    _, inputs, outputs = weights.shape
    values, products = scratch[0], scratch[1]
    groups = -(-steps // (STEPS_A_GROUP * dilation)) * dilation
    for first in range(0, groups, TILE_ROWS):
        rows = min(TILE_ROWS, groups - first)
        for row in range(rows):
            time = _start_of(first + row, dilation)
            for channel in range(0, inputs - 1, LANES):
                tile = start_tile(splat(0))
                for tap in range(TILE_ROWS):
                    tile = add_to_tile(tile, load(source, (time + (tap - 1) * dilation, channel)), _TO_POINTS, (0, tap))
                for point in range(TILE_ROWS):
                    store(values, (point, row, channel), tile[point])
        for point in range(TILE_ROWS):
            _multiply(values[point], weights[point], products[point])
        for row in range(rows):
            time = _start_of(first + row, dilation)
            for channel in range(0, outputs, LANES):
                tile = start_tile(splat(0))
                for point in range(TILE_ROWS):
                    tile = add_to_tile(tile, load(products, (point, row, channel)), _FROM_POINTS, (0, point))
                for member in range(STEPS_A_GROUP):
                    place = time + member * dilation, channel
                    if place[0] < PADDING + steps:
                        store(out, place, maximum(tile[member], 0) + load(source, place) * skip)


@inlined
def _start_of(group: int, dilation: int) -> int:
    phase = group & (dilation - 1)
    return PADDING + (group - phase) * STEPS_A_GROUP + phase


@inlined
def _multiply(values: ndarray, weights: ndarray, out: ndarray) -> None:
    """out = values @ weights[:-1] + weights[-1], for one tile of rows."""
    inputs = len(weights) - 1
    for column in range(0, weights.shape[1], _CHANNELS_AT_ONCE):
        tile = start_tile(_load_channels(weights, (inputs, column)))
        for channel in range(inputs):
            tile = add_to_tile(tile, _load_channels(weights, (channel, column)), values, (0, channel))
        store_tile(out, (0, column), tile)


@compiled
def mark_speech(logits: ndarray, likely: float, certain: float, first: float, shift: float, out: ndarray) -> int:
    """Mark the frames in runs of logits above `likely` that somewhere pass `certain`, and return their number.

    Frame t lies in the step `first + t * shift`, or in the last.
    """
    end, is_speech, count = 0, False, 0  # of the run that holds the frame
    for frame in range(len(out)):
        step = min(int(first + frame * shift), len(logits) - 1)
        while end <= step:
            start, is_speech = end, logits[end] > certain
            end += 1
            while end < len(logits) and logits[end - 1] > likely and logits[end] > likely:
                is_speech |= logits[end] > certain
                end += 1
            is_speech &= end - start >= _MIN_RUN
        out[frame] = is_speech
        count += is_speech
    return count
