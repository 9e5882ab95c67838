"""The compiled loops of the speech detector."""

from numpy import ndarray

from dellk.native.compiler import compiled
from dellk.native.simd import add_to_tile, load, load_pair, log, maximum, splat, start_tile, store
from dellk.native.target import LANES, TILE_ROWS

_MIN_RUN = 4  # steps; no word is shorter


@compiled
def relative_levels(powers: ndarray, steps: int, reach: int, out: ndarray, padding: int, totals: ndarray) -> int:
    """Write the log of each band's power over the largest total within `reach` steps, scaled to about -2 to 2.

    `powers` ends with a row that is no band. `out` gets `padding` columns in front, and `totals` is zeroed scratch.
    """
    bands = len(powers) - 1
    for step in range(0, steps, LANES):
        total = splat(0)
        for band in range(bands):
            total += load(powers, (band, step))
        store(totals, (reach + step,), total)
    store(totals, (reach + steps,), splat(0))
    for step in range(0, steps, LANES):
        loudest = splat(1e-37)
        for near in range(step, step + 2 * reach + 1):
            loudest = maximum(loudest, load(totals, (near,)))
        scale = splat(1) / loudest
        for band in range(bands):
            store(out, (band, padding + step), log(load(powers, (band, step)) * scale + 1e-7) * 0.25 + 2)
    for band in range(bands):
        store(out, (band, padding + steps), splat(0))  # the last vector ran into the padding
    return 0


@compiled
def speech_logits(
    inputs: ndarray,
    padding: int,
    first: ndarray,
    residual: ndarray,
    last: ndarray,
    dilations: ndarray,
    layers: ndarray,
    out: ndarray,
) -> int:
    """Run the network. `inputs` and both `layers` are (channels, time), with zeros at either end.

    A layer's weights are (output channels, 3 * input channels + 1), and end with the bias.
    """
    steps = len(out)
    _convolve(inputs, first, 1, padding, steps, 0.0, layers[0])
    for layer in range(len(dilations)):
        _convolve(layers[layer % 2], residual[layer], dilations[layer], padding, steps, 1.0, layers[1 - layer % 2])
    hidden = layers[len(dilations) % 2]
    out[:] = last[-1]
    for channel in range(len(hidden)):
        values, weight = hidden[channel, padding:], last[channel]
        for step in range(steps):
            out[step] += values[step] * weight
    return 0


@compiled
def _convolve(
    source: ndarray, weights: ndarray, dilation: int, padding: int, steps: int, skip: float, out: ndarray
) -> None:
    """A convolution of three taps and a ReLU, plus `skip` times the source."""
    zero = load_pair(out, (0, 0))
    for time in range(padding, padding + steps, 2 * LANES):
        for start in range(0, len(out), TILE_ROWS):
            row = min(start, len(out) - TILE_ROWS)
            tile = add_to_tile(start_tile(zero), zero + 1, weights, (row, 3 * len(source)))
            for channel in range(len(source)):
                for tap in range(3):
                    values = load_pair(source, (channel, time + (tap - 1) * dilation))
                    tile = add_to_tile(tile, values, weights, (row, 3 * channel + tap))
            for down in range(TILE_ROWS):
                store(out, (row + down, time), maximum(tile[down], 0) + load_pair(source, (row + down, time)) * skip)
    for row in range(len(out)):
        store(out, (row, padding + steps), zero)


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
