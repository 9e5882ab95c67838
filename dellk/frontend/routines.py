"""The compiled loops of the front end."""

from typing import Any

import numpy as np
from numpy import ndarray

from dellk.native.compiler import compiled
from dellk.native.simd import add_to_tile, lane_sum, load, maximum, splat, start_tile, store
from dellk.native.target import LANES, TILE_ROWS

Pair = tuple[Any, Any]  # of vectors or scalars, such as a real and an imaginary part


@compiled
def resample(samples: ndarray, taps: ndarray, offsets: ndarray, stride: int, out: ndarray) -> int:
    """out[cycle, phase] = taps[phase] . samples[cycle * stride + offsets[phase]:]"""
    for cycle in range(len(out)):
        for phase in range(len(taps)):
            start, total = cycle * stride + offsets[phase], splat(0)
            for tap in range(0, taps.shape[1], LANES):
                total += load(taps, (phase, tap)) * load(samples, (start + tap,))
            out[cycle, phase] = lane_sum(total)
    return 0


@compiled
def band_energies(
    samples: ndarray,
    count: int,
    shift: int,
    preemphasis: float,
    kaldi: int,
    window: ndarray,
    bit_reversal: ndarray,
    twiddles: ndarray,
    bank: ndarray,
    bank_spans: ndarray,
    out: ndarray,
    hops: ndarray,
    raw: ndarray,
    spectrum: ndarray,
    power: ndarray,
) -> int:
    """Write a column of `out` for each frame: its band energies, and then its energy about its mean.

    Each lane carries one frame. Frame t starts at `samples[t * shift + 1]`; the sample before feeds pre-emphasis.
    A `kaldi` frame stands alone: it loses its mean, and its first sample serves as the one before.
    """
    length = len(window)
    for first in range(0, count, LANES):
        _gather_frames(samples[first * shift :], hops, raw)
        mean, energy = _moments(raw, length)
        store(out, (len(bank), first), energy)
        offset = splat(0)
        if kaldi:
            store(raw, (0, 0), load(raw, (1, 0)))
            offset = mean * (1 - preemphasis)
        # Even and odd samples become the real and imaginary parts of a transform of half the size.
        for sample in range(2 * len(bit_reversal)):
            value = splat(0)
            if sample < length:
                value = (load(raw, (sample + 1, 0)) - load(raw, (sample, 0)) * preemphasis - offset) * window[sample]
            store(spectrum, (bit_reversal[sample >> 1], sample & 1, 0), value)
        _fft(spectrum, twiddles)
        _power(spectrum, twiddles, power)
        for band in range(len(bank)):
            total = splat(0)
            for line in range(bank_spans[band, 0], bank_spans[band, 1]):
                total += load(power, (line, 0)) * bank[band, line]
            store(out, (band, first), total)
    return 0


@compiled
def _gather_frames(samples: ndarray, hops: ndarray, raw: ndarray) -> None:
    """raw[sample, lane] = samples[lane * shift + sample], as far as the samples go.

    Frames overlap, so each sample is moved singly only once: into `hops`, which has a column for each shift.
    """
    shift = len(hops)
    for hop in range(LANES + (len(raw) - 1) // shift):
        piece = samples[hop * shift : (hop + 1) * shift]
        for sample in range(len(piece)):
            hops[sample, hop] = piece[sample]
    for hop in range(1 + (len(raw) - 1) // shift):
        for sample in range(min(shift, len(raw) - hop * shift)):
            store(raw, (hop * shift + sample, 0), load(hops, (sample, hop)))


@compiled
def _moments(raw: ndarray, length: int) -> Pair:
    """Each frame's mean, and its energy about that."""
    # Measured from the first sample, a constant frame has exactly no energy.
    origin, total, squares = load(raw, (1, 0)), splat(0), splat(0)
    for sample in range(1, length + 1):
        value = load(raw, (sample, 0)) - origin
        total += value
        squares += value * value
    return origin + total * (1 / length), squares - total * total * (1 / length)


@compiled
def _fft(spectrum: ndarray, twiddles: ndarray) -> None:
    """Radix-2, in place, on bit-reversed input. twiddles[k] is exp(-i pi k / size).

    Two stages go together, so that their four points stay in registers.
    """
    size, half = len(spectrum), 1
    while 4 * half <= size:
        stride = size // (2 * half)
        for step in range(half):
            inner, outer = _twiddle(twiddles, 2 * step * stride), _twiddle(twiddles, step * stride)
            quarter_on = _twiddle(twiddles, (step + half) * stride)
            for low in range(step, size, 4 * half):
                a, b = _butterfly(_point(spectrum, low), _point(spectrum, low + half), inner)
                c, d = _butterfly(_point(spectrum, low + 2 * half), _point(spectrum, low + 3 * half), inner)
                _put(spectrum, low, low + 2 * half, _butterfly(a, c, outer))
                _put(spectrum, low + half, low + 3 * half, _butterfly(b, d, quarter_on))
        half *= 4
    if half < size:
        for low in range(half):
            pair = _butterfly(_point(spectrum, low), _point(spectrum, low + half), _twiddle(twiddles, 2 * low))
            _put(spectrum, low, low + half, pair)


@compiled
def _twiddle(twiddles: ndarray, index: int) -> Pair:
    return twiddles[index, 0], twiddles[index, 1]


@compiled
def _point(spectrum: ndarray, index: int) -> Pair:
    return load(spectrum, (index, 0, 0)), load(spectrum, (index, 1, 0))


@compiled
def _butterfly(low: Pair, high: Pair, twiddle: Pair) -> tuple[Pair, Pair]:
    real, imag = high[0] * twiddle[0] - high[1] * twiddle[1], high[0] * twiddle[1] + high[1] * twiddle[0]
    return (low[0] + real, low[1] + imag), (low[0] - real, low[1] - imag)


@compiled
def _put(spectrum: ndarray, low: int, high: int, points: tuple[Pair, Pair]) -> None:
    store(spectrum, (low, 0, 0), points[0][0])
    store(spectrum, (low, 1, 0), points[0][1])
    store(spectrum, (high, 0, 0), points[1][0])
    store(spectrum, (high, 1, 0), points[1][1])


@compiled
def _power(spectrum: ndarray, twiddles: ndarray, power: ndarray) -> None:
    """Untangle the half-size transform into the real signal's power spectrum."""
    size = len(spectrum)
    for line in range(size + 1):
        here, mirror = line & (size - 1), (size - line) & (size - 1)
        real, imag = load(spectrum, (here, 0, 0)), load(spectrum, (here, 1, 0))
        mirror_real, mirror_imag = load(spectrum, (mirror, 0, 0)), load(spectrum, (mirror, 1, 0))
        odd_real, odd_imag = imag + mirror_imag, mirror_real - real
        cos, sin = twiddles[line, 0], twiddles[line, 1]
        whole_real = real + mirror_real + odd_real * cos - odd_imag * sin
        whole_imag = imag - mirror_imag + odd_real * sin + odd_imag * cos
        store(power, (line, 0), (whole_real * whole_real + whole_imag * whole_imag) * 0.25)


@compiled
def speech_logits(
    inputs: ndarray,
    steps: int,
    first: ndarray,
    residual: ndarray,
    last: ndarray,
    dilations: ndarray,
    layers: ndarray,
    out: ndarray,
) -> int:
    """Run the speech detector's network. `inputs` and both `layers` are (channels, time), with zeros at either end.

    A layer's weights are (output channels, 3 * input channels + 1), and end with the bias.
    """
    padding = (inputs.shape[1] - len(out)) // 2
    _convolve(inputs, first, 1, padding, steps, False, layers[0])
    for layer in range(len(dilations)):
        _convolve(layers[layer % 2], residual[layer], dilations[layer], padding, steps, True, layers[1 - layer % 2])
    hidden = layers[len(dilations) % 2]
    for step in range(0, steps, LANES):
        total = splat(last[-1])
        for channel in range(len(hidden)):
            total += load(hidden, (channel, padding + step)) * last[channel]
        store(out, (step,), total)
    return 0


@compiled
def _convolve(
    source: ndarray, weights: ndarray, dilation: int, padding: int, steps: int, is_residual: bool, out: ndarray
) -> None:
    """A convolution of three taps and a ReLU."""
    for start in range(0, len(out), TILE_ROWS):
        row = min(start, len(out) - TILE_ROWS)
        for time in range(padding, padding + steps, LANES):
            tile = add_to_tile(start_tile(splat(0)), splat(1), weights, (row, 3 * len(source)))
            for channel in range(len(source)):
                for tap in range(3):
                    values = load(source, (channel, time + (tap - 1) * dilation))
                    tile = add_to_tile(tile, values, weights, (row, 3 * channel + tap))
            for down in range(TILE_ROWS):
                skipped = load(source, (row + down, time)) if is_residual else splat(0)
                store(out, (row + down, time), maximum(tile[down], 0) + skipped)
    for row in range(len(out)):
        store(out, (row, padding + steps), splat(0))  # the last vector ran into the padding


@compiled
def filter_frames(frames: ndarray, taps: ndarray, pole: float, wanted: ndarray, out: ndarray, column: int) -> int:
    """Add a centred filter over time, at the wanted frames, to `out[:, column:]`. The edge frames repeat.

    A pole feeds each output row back into the next.
    """
    dim, last, feedback = frames.shape[1], len(frames) - 1, np.float32(pole)
    for row in range(len(wanted)):
        result = out[row, column:]
        for tap in range(len(taps)):
            source, weight = frames[min(max(wanted[row] + tap - len(taps) // 2, 0), last)], taps[tap]
            for axis in range(dim):
                result[axis] += weight * source[axis]
        if pole and row:
            previous = out[row - 1, column:]
            for axis in range(dim):
                result[axis] += feedback * previous[axis]
    return 0


@compiled
def normalise(frames: ndarray, scale_too: int, moments: ndarray) -> int:
    """Subtract each column's mean in place, and maybe divide by its deviation. `moments` is float64 scratch."""
    count, dim = frames.shape
    means, factors = moments[0], moments[1]
    for row in range(count):
        for axis in range(dim):
            value = np.float64(frames[row, axis])
            means[axis] += value
            factors[axis] += value * value
    for axis in range(dim):
        means[axis] /= count
        factors[axis] = max(factors[axis] / count - means[axis] ** 2, 1e-12) ** -0.5 if scale_too else 1.0
    for row in range(count):
        for axis in range(dim):
            frames[row, axis] = (frames[row, axis] - means[axis]) * factors[axis]
    return 0


@compiled
def normalise_sliding(
    frames: ndarray, wanted: ndarray, starts: ndarray, ends: ndarray, scale_too: int, moments: ndarray, out: ndarray
) -> int:
    """out[row] is frames[wanted[row]] less the mean of frames[starts[row]:ends[row]], and maybe over their deviation.

    The windows only move forwards. `moments` is float64 scratch.
    """
    sums, squares, start, end = moments[0], moments[1], 0, 0
    for row in range(len(wanted)):
        while end < ends[row]:
            _add_moments(frames[end], 1.0, sums, squares)
            end += 1
        while start < starts[row]:
            _add_moments(frames[start], -1.0, sums, squares)
            start += 1
        share, frame, result = 1 / (end - start), frames[wanted[row]], out[row]
        for axis in range(len(frame)):
            result[axis] = frame[axis] - sums[axis] * share
        if scale_too:
            for axis in range(len(frame)):
                result[axis] /= np.sqrt(max(squares[axis] * share - (sums[axis] * share) ** 2, 1e-10))
    return 0


@compiled
def _add_moments(frame: ndarray, sign: float, sums: ndarray, squares: ndarray) -> None:
    for axis in range(len(frame)):
        value = np.float64(frame[axis])
        sums[axis] += sign * value
        squares[axis] += sign * value * value
