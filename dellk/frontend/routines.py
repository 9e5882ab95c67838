"""The compiled loops of the front end."""

from typing import Any

import numpy as np
from numpy import ndarray, uint64

from dellk.native.compiler import compiled
from dellk.native.simd import lane_sum, load, log, maximum, splat, store, transpose_windows
from dellk.native.target import LANES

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
    remove_dc: int,
    window: ndarray,
    bit_reversal: ndarray,
    twiddles: ndarray,
    bank: ndarray,
    bank_spans: ndarray,
    out: ndarray,
    scratch: ndarray,
) -> int:
    """Write a column of `out` for each frame: its band energies, and then its energy about its mean.

    Each lane carries one frame. Frame t starts at `samples[t * shift + 1]`; the sample before feeds pre-emphasis.
    A `kaldi` frame stands alone: its first sample serves as the one before, and with `remove_dc` it loses its mean.
    `scratch` is (2 * FFT size + 1, LANES). The result is 1 if a frame's energy is not finite or absurdly large.
    """
    length, size = len(window), 2 * len(bit_reversal)
    spectrum, raw, power = scratch[:size], scratch[size:], scratch[size:]
    lines = 0
    for band in range(len(bank)):
        lines = max(lines, bank_spans[band, 1])
    for first in range(0, count, LANES):
        _gather_frames(samples[first * shift :], shift, min(count - first, LANES), length + 1, raw)
        mean, energy = _moments(raw, length)
        if not lane_sum(energy) < 1e30:
            return 1
        store(out, (len(bank), first), energy)
        offset = splat(0)
        if kaldi:
            store(raw, (0, 0), load(raw, (1, 0)))
            offset = mean * (remove_dc * (1 - preemphasis))
        # Even and odd samples become the real and imaginary parts of a transform of half the size.
        previous = load(raw, (0, 0))
        for sample in range(length):
            value = load(raw, (sample + 1, 0))
            emphasised = (value - previous * preemphasis - offset) * window[sample]
            store(spectrum, (2 * bit_reversal[sample >> 1] + (sample & 1), 0), emphasised)
            previous = value
        for sample in range(length, size):
            store(spectrum, (2 * bit_reversal[sample >> 1] + (sample & 1), 0), splat(0))
        _fft(spectrum, twiddles)
        _power(spectrum, twiddles, lines, power)
        for band in range(len(bank)):
            total = splat(0)
            for line in range(uint64(bank_spans[band, 0]), uint64(bank_spans[band, 1])):
                total += load(power, (line, 0)) * bank[band, line]
            store(out, (band, first), total)
    return 0


@compiled
def _gather_frames(samples: ndarray, shift: int, frames: int, length: int, raw: ndarray) -> None:
    """raw[sample, lane] = samples[lane * shift + sample]. Any spare lanes repeat the last frame."""
    whole = length // LANES * LANES
    for sample in range(0, whole, LANES):
        transpose_windows(samples, sample, shift, frames - 1, raw, sample)
    for sample in range(whole, length):
        for lane in range(LANES):
            raw[sample, lane] = samples[min(lane, frames - 1) * shift + sample]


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
    size, half = len(spectrum) // 2, 1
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
    return load(spectrum, (2 * index, 0)), load(spectrum, (2 * index + 1, 0))


@compiled
def _butterfly(low: Pair, high: Pair, twiddle: Pair) -> tuple[Pair, Pair]:
    real, imag = high[0] * twiddle[0] - high[1] * twiddle[1], high[0] * twiddle[1] + high[1] * twiddle[0]
    return (low[0] + real, low[1] + imag), (low[0] - real, low[1] - imag)


@compiled
def _put(spectrum: ndarray, low: int, high: int, points: tuple[Pair, Pair]) -> None:
    store(spectrum, (2 * low, 0), points[0][0])
    store(spectrum, (2 * low + 1, 0), points[0][1])
    store(spectrum, (2 * high, 0), points[1][0])
    store(spectrum, (2 * high + 1, 0), points[1][1])


@compiled
def _power(spectrum: ndarray, twiddles: ndarray, lines: int, power: ndarray) -> None:
    """Untangle the half-size transform into the real signal's power spectrum."""
    size = len(spectrum) // 2
    for line in range(lines):
        here, mirror = line & (size - 1), (size - line) & (size - 1)
        real, imag = _point(spectrum, here)
        mirror_real, mirror_imag = _point(spectrum, mirror)
        odd_real, odd_imag = imag + mirror_imag, mirror_real - real
        cos, sin = twiddles[line, 0], twiddles[line, 1]
        whole_real = real + mirror_real + odd_real * cos - odd_imag * sin
        whole_imag = imag - mirror_imag + odd_real * sin + odd_imag * cos
        store(power, (line, 0), (whole_real * whole_real + whole_imag * whole_imag) * 0.25)


@compiled
def cepstra(energies: ndarray, floor: float, dct: ndarray, out: ndarray, scratch: ndarray) -> int:
    """out[frame] = log(max(energies[:, frame], floor)) @ dct. `scratch` is (len(dct) + 1, LANES)."""
    for first in range(0, len(out), LANES):
        for band in range(len(dct)):
            store(scratch, (band, 0), log(maximum(load(energies, (band, first)), floor)))
        for order in range(dct.shape[1]):
            total = splat(0)
            for band in range(len(dct)):
                total += load(scratch, (band, 0)) * dct[band, order]
            store(scratch, (len(dct), 0), total)
            for lane in range(min(LANES, len(out) - first)):
                out[first + lane, order] = scratch[len(dct), lane]
    return 0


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
    """Normalise the mean of each column in place, and maybe its variance. `moments` is float64 scratch."""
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
    """out[row] is frames[wanted[row]], normalised over frames[starts[row]:ends[row]].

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
        weight, frame, result = 1 / (end - start), frames[wanted[row]], out[row]
        for axis in range(len(frame)):
            result[axis] = frame[axis] - sums[axis] * weight
        if scale_too:
            for axis in range(len(frame)):
                result[axis] /= np.sqrt(max(squares[axis] * weight - (sums[axis] * weight) ** 2, 1e-10))
    return 0


@compiled
def _add_moments(frame: ndarray, sign: float, sums: ndarray, squares: ndarray) -> None:
    for axis in range(len(frame)):
        value = np.float64(frame[axis])
        sums[axis] += sign * value
        squares[axis] += sign * value * value
