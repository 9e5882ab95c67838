"""The compiled loops of the speech detector."""

import numpy as np
from numpy import ndarray

from dellk.frontend.vad_layout import PADDING, POINTS, POWERS, STEPS_A_GROUP
from dellk.native.compiler import compiled, inlined
from dellk.native.simd import Vector, add_to_tile, load, loader, log, maximum, splat, start_tile, store
from dellk.native.target import LANES

_MIN_RUN = 4  # steps; no word is shorter
_WIDTH = 16  # channels at once: the largest power of two that divides their number
_load_channels = loader(_WIDTH, Vector)
_ZEROS = np.zeros(_WIDTH, np.float32)
_FROM_POINTS = POWERS.T.astype(np.float32, order="C")
_TO_POINTS = np.linalg.inv(POWERS.T).astype(np.float32)


@compiled
def relative_levels(powers: ndarray, steps: int, reach: int, totals: ndarray, out: ndarray) -> int:
    """out[PADDING + step, band] is the log of the power over the largest total within `reach` steps, from -2 to 2.

    `powers` is overwritten. `totals` has `reach` zeros on either side.
    """
    for step in range(0, steps, LANES):
        loudest = splat(1e-37)
        for near in range(step, step + 2 * reach + 1):
            loudest = maximum(loudest, load(totals, (near,)))
        scale = splat(1) / loudest
        for band in range(len(powers)):
            store(powers, (band, step), log(load(powers, (band, step)) * scale + 1e-7) * 0.25 + 2)
    for step in range(steps):
        for band in range(len(powers)):
            out[PADDING + step, band] = powers[band, step]
    return 0


@compiled
def convolutions(source: ndarray, target: ndarray, steps: int, first: ndarray, rest: ndarray, scratch: ndarray) -> int:
    """Run the layers on `source`, which takes turns with `target` at holding the result, and ends with it.

    Both are (time, channels), with zeros at either end. Each residual layer has twice the dilation of the one before.
    """
    _convolve(source, first, 1, steps, 0.0, scratch, target)
    for layer in range(len(rest)):
        source, target = target, source
        _convolve(source, rest[layer], 1 << layer, steps, 1.0, scratch, target)
    return 0


@compiled
def _convolve(
    source: ndarray, weights: ndarray, dilation: int, steps: int, skip: float, scratch: ndarray, out: ndarray
) -> None:
    """A convolution of three taps and a ReLU, plus `skip` times the source.

    `weights` is (points, inputs + 1, outputs), and ends with the bias. A group is four steps that lie `dilation` apart,
    and as many groups as points go together, so `scratch` is (2, POINTS, POINTS, channels).
    """
    inputs, outputs = weights.shape[1] - 1, weights.shape[2]
    values, products = scratch[0], scratch[1]
    groups = -(-steps // (STEPS_A_GROUP * dilation)) * dilation
    for first in range(0, groups, POINTS):
        together = range(first, min(first + POINTS, groups))
        for place, group in enumerate(together):
            before = source[_start_of(group, dilation) - dilation :]
            _multiply(_TO_POINTS, before, POINTS, dilation, inputs, values, place)
        for point in range(POINTS):
            _multiply(values[point], weights[point], inputs, 1, outputs, products, point)
        for place, group in enumerate(together):
            _multiply(_FROM_POINTS, products[place], POINTS, 1, outputs, values, 0)
            time = _start_of(group, dilation)
            for member in range(STEPS_A_GROUP):
                if time < PADDING + steps:
                    for channel in range(0, outputs, LANES):
                        total = load(values, (member, 0, channel)) + load(weights, (0, inputs, channel))
                        store(out, (time, channel), maximum(total, 0) + load(source, (time, channel)) * skip)
                time += dilation


@inlined
def _start_of(group: int, dilation: int) -> int:
    phase = group & (dilation - 1)
    return PADDING + (group - phase) * STEPS_A_GROUP + phase


@inlined
def _multiply(left: ndarray, right: ndarray, count: int, stride: int, width: int, out: ndarray, place: int) -> None:
    """out[:, place, :width] = left[:, :count] @ right[::stride][:count, :width], where `left` has one tile of rows."""
    for column in range(0, width, _WIDTH):
        tile = start_tile(_load_channels(_ZEROS, (0,)))
        for term in range(count):
            tile = add_to_tile(tile, _load_channels(right, (term * stride, column)), left, (0, term))
        for row, total in enumerate(tile):
            store(out, (row, place, column), total)


@compiled
def mark_speech(logits: ndarray, certain: float, likely: float, first: float, shift: float, out: ndarray) -> int:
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
