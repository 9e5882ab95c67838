"""The compiled loops of resampling, of cepstra and of their post-processing."""

import numpy as np
from numpy import ndarray

from dellk.native.compiler import compiled, inlined
from dellk.native.simd import add_to_tile, lane_sum, load, log, maximum, splat, start_tile, store, store_tile
from dellk.native.target import LANES, TILE_ROWS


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
def cepstra(energies: ndarray, floor: float, dct: ndarray, out: ndarray, scratch: ndarray) -> int:
    """out[frame] = dct @ log(max(energies[:, frame], floor)), and `energies` becomes that logarithm.

    `dct` is padded to whole tiles, and `scratch` is (len(dct), LANES).
    """
    bands = dct.shape[1]
    for first in range(0, len(out), LANES):
        for band in range(bands):
            store(energies, (band, first), log(maximum(load(energies, (band, first)), floor)))
        for order in range(0, len(dct), TILE_ROWS):
            tile = start_tile(splat(0))
            for band in range(bands):
                tile = add_to_tile(tile, load(energies, (band, first)), dct, (order, band))
            store_tile(scratch, (order, 0), tile)
        for lane in range(min(LANES, len(out) - first)):
            for order in range(out.shape[1]):
                out[first + lane, order] = scratch[order, lane]
    return 0


@compiled
def rasta(frames: ndarray, pole: float) -> int:
    """The RASTA filter without its two-frame lag, in place on rows of whole vectors.

    It starts from rest at the mean, which spares the transient.
    """
    count, width = frames.shape
    for column in range(0, width, LANES):
        mean = filtered = splat(0)
        for row in range(count):
            mean += load(frames, (row, column)) * (1 / count)
        oldest = older = middle = newer = mean
        for row in range(count + 2):
            newest = load(frames, (row, column)) if row < count else mean
            filtered = filtered * pole + ((newest - oldest) * 0.2 + (newer - older) * 0.1)
            if row >= 2:
                store(frames, (row - 2, column), filtered)
            oldest, older, middle, newer = older, middle, newer, newest
    return 0


@compiled
def deltas(frames: ndarray, taps: ndarray, wanted: ndarray, out: ndarray) -> int:
    """Write each row of `taps`, a centred filter over time, side by side at the wanted frames. The edge frames repeat.

    The rows of `frames` are whole vectors, and a vector is written past the end of `out`.
    """
    orders, length = taps.shape
    dim = out.shape[1] // orders
    for row in range(len(wanted)):
        for order in range(orders):
            for column in range(0, dim, LANES):
                total = splat(0)
                for tap in range(length):
                    near = min(max(wanted[row] + tap - length // 2, 0), len(frames) - 1)
                    total += load(frames, (near, column)) * taps[order, tap]
                store(out, (row, order * dim + column), total)
    return 0


@compiled
def normalise(
    frames: ndarray, wanted: ndarray, back: int, ahead: int, least: int, scale_too: int, moments: ndarray, out: ndarray
) -> int:
    """Normalise the mean of each wanted frame t, and maybe its variance, over the frames from t - back to t + ahead.

    As in Kaldi, the window ends at `least` or later, and one that would pass the end moves back. `moments` is zeroed
    float64 (4, dim).
    """
    count, dim = frames.shape
    sums, squares, means, factors = moments[0], moments[1], moments[2], moments[3]
    start = end = 0
    for row, time in enumerate(wanted):
        reach = max(time + ahead, least)
        new_end = min(reach, count)
        new_start = max(max(time - back, 0) - (reach - new_end), 0)
        if new_start > start or new_end > end:
            _add_moments(frames[end:new_end], 1.0, sums, squares)
            _add_moments(frames[start:new_start], -1.0, sums, squares)
            start, end = new_start, new_end
            for axis in range(dim):
                means[axis] = sums[axis] / (end - start)
                variance = squares[axis] / (end - start) - means[axis] ** 2
                factors[axis] = 1 / np.sqrt(max(variance, 1e-10)) if scale_too else 1.0
        frame = frames[time]
        for axis in range(dim):
            out[row, axis] = (frame[axis] - means[axis]) * factors[axis]
    return 0


@inlined
def _add_moments(frames: ndarray, sign: float, sums: ndarray, squares: ndarray) -> None:
    for row in range(len(frames)):
        for axis in range(len(sums)):
            value = np.float64(frames[row, axis])
            sums[axis] += sign * value
            squares[axis] += sign * value * value
