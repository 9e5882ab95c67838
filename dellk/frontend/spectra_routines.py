"""The compiled loops from samples to band energies. Each lane of a vector carries one frame."""

from typing import Any

from numpy import ndarray, uint64

from dellk.native.compiler import compiled, inlined
from dellk.native.simd import lane_sum, load, splat, store, transpose_windows
from dellk.native.target import LANES

Pair = tuple[Any, Any]  # of vectors or scalars, such as a real and an imaginary part


@compiled
def band_energies(
    samples: ndarray,
    count: int,
    shift: int,
    length: int,
    preemphasis: float,
    kaldi: int,
    dc_gain: float,
    window: ndarray,
    bit_reversal: ndarray,
    twiddles: ndarray,
    bank: ndarray,
    bank_spans: ndarray,
    out: ndarray,
    scratch: ndarray,
) -> int:
    """Write a column of `out` for each frame: its band energies, and then its energy about its mean.

    Frame t starts at `samples[t * shift + 1]`. The sample before feeds pre-emphasis, but a `kaldi` frame takes its own
    first sample for that. `dc_gain` times its mean is then taken off. `window` is padded to the FFT's size, and
    `scratch` is (2 * size + 1, LANES). `bank` meets four times the power.
    The result is 1 if a frame's energy is not finite or absurdly large.
    """
    if scratch.shape[1] != LANES:  # tells the compiler how far apart the rows are
        return 1
    spectrum, raw = scratch[: len(window)], scratch[len(window) :]
    for first in range(0, count, LANES):
        _gather_frames(samples[first * shift :], shift, min(count - first, LANES), length + 1, raw)
        mean, energy = _moments(raw, length)
        if not lane_sum(energy) < 1e30:
            return 1
        store(out, (len(bank), first), energy)
        if kaldi:
            store(raw, (0, 0), load(raw, (1, 0)))
        _first_stage(raw, (preemphasis, mean * dc_gain, window), bit_reversal, spectrum)
        _later_stages(spectrum, twiddles)
        _power(spectrum, twiddles, raw)
        for band in range(len(bank)):
            total = splat(0)
            for line in range(uint64(bank_spans[band, 0]), uint64(bank_spans[band, 1])):
                total += load(raw, (line, 0)) * bank[band, line]
            store(out, (band, first), total)
    return 0


@inlined
def _gather_frames(samples: ndarray, shift: int, frames: int, length: int, raw: ndarray) -> None:
    """raw[sample, lane] = samples[lane * shift + sample]. Any spare lanes repeat the last frame.

    The rows after `length` repeat row 1, so they add nothing to the moments.
    """
    whole = length - length % LANES
    for sample in range(0, whole, LANES):
        transpose_windows(samples, sample, shift, frames - 1, raw, sample)
    for sample in range(whole, length):
        for lane in range(LANES):
            raw[sample, lane] = samples[min(lane, frames - 1) * shift + sample]
    for sample in range(length, len(raw)):
        store(raw, (sample, 0), load(raw, (1, 0)))


@inlined
def _moments(raw: ndarray, length: int) -> Pair:
    """Each frame's mean, and its energy about that."""
    origin = load(raw, (1, 0))  # measured from the first sample, a constant frame has exactly no energy
    total = squares = splat(0)
    for sample in range(1, length + 1, 2):  # in twos, as each sum must wait for the one before
        even = load(raw, (sample, 0)) - origin
        odd = load(raw, (sample + 1, 0)) - origin
        total += even + odd
        squares += even * even + odd * odd
    mean = total * (1 / length)
    return origin + mean, squares - total * mean


@inlined
def _first_stage(raw: ndarray, shaping: Any, bit_reversal: ndarray, spectrum: ndarray) -> None:
    """Even and odd samples become the real and imaginary parts of a transform of half the size, in radix 4."""
    quarter = len(spectrum) // 4
    for sample in range(0, quarter, 2):
        a = _shaped(raw, sample, *shaping)
        b = _shaped(raw, sample + 2 * quarter, *shaping)
        c = _shaped(raw, sample + quarter, *shaping)
        d = _shaped(raw, sample + 3 * quarter, *shaping)
        _put_transform_of_four(spectrum, bit_reversal[sample >> 1], 1, a, b, c, d)


@inlined
def _shaped(raw: ndarray, sample: int, preemphasis: float, offset: Any, window: ndarray) -> Pair:
    """A sample and the next, pre-emphasised and windowed."""
    middle = load(raw, (sample + 1, 0))
    even = middle - load(raw, (sample, 0)) * preemphasis - offset
    odd = load(raw, (sample + 2, 0)) - middle * preemphasis - offset
    return even * window[uint64(sample)], odd * window[uint64(sample + 1)]


@inlined
def _later_stages(spectrum: ndarray, twiddles: ndarray) -> None:
    """Join transforms of `done` points in fours, and at the end maybe in twos. twiddles[k] is exp(-i pi k / size)."""
    size, done = len(spectrum) // 2, 4
    while 4 * done <= size:
        stride = size // (2 * done)
        for step in range(done):
            turn = step * stride
            once, twice, thrice = twiddles[turn], twiddles[2 * turn], twiddles[3 * turn]
            low = step
            while low < size:
                b = _turned(_point(spectrum, low + done), twice)
                c = _turned(_point(spectrum, low + 2 * done), once)
                d = _turned(_point(spectrum, low + 3 * done), thrice)
                _put_transform_of_four(spectrum, low, done, _point(spectrum, low), b, c, d)
                low += 4 * done
        done *= 4
    for low in range(size - done):
        high = _turned(_point(spectrum, low + done), twiddles[2 * low])
        _put(spectrum, low, done, _butterfly(_point(spectrum, low), high))


@inlined
def _power(spectrum: ndarray, twiddles: ndarray, power: ndarray) -> None:
    """Untangle the half-size transform into four times the real signal's power spectrum, from both ends."""
    size = len(spectrum) // 2
    for line in range(size // 2 + 1):
        real, imag = _point(spectrum, line)
        mirror_real, mirror_imag = _point(spectrum, -line & (size - 1))
        of_even = real + mirror_real, imag - mirror_imag
        of_odd = imag + mirror_imag, mirror_real - real
        low, high = _butterfly(of_even, _turned(of_odd, twiddles[line]))
        store(power, (line, 0), _squared(*low))
        store(power, (size - line, 0), _squared(*high))


@inlined
def _put_transform_of_four(spectrum: ndarray, low: int, apart: int, a: Pair, b: Pair, c: Pair, d: Pair) -> None:
    """The points come in bit-reversed order."""
    even_sum, even_difference = _butterfly(a, b)
    odd_sum, (real, imag) = _butterfly(c, d)
    _put(spectrum, low, 2 * apart, _butterfly(even_sum, odd_sum))
    _put(spectrum, low + apart, 2 * apart, _butterfly(even_difference, (imag, real * -1)))


@inlined
def _point(spectrum: ndarray, index: int) -> Pair:
    return load(spectrum, (2 * index, 0)), load(spectrum, (2 * index + 1, 0))


@inlined
def _put(spectrum: ndarray, index: int, apart: int, points: tuple[Pair, Pair]) -> None:
    for real, imag in points:
        store(spectrum, (2 * index, 0), real)
        store(spectrum, (2 * index + 1, 0), imag)
        index += apart


@inlined
def _turned(point: Pair, twiddle: Any) -> Pair:
    real, imag = point
    return real * twiddle.real - imag * twiddle.imag, real * twiddle.imag + imag * twiddle.real


@inlined
def _butterfly(low: Pair, high: Pair) -> tuple[Pair, Pair]:
    return (low[0] + high[0], low[1] + high[1]), (low[0] - high[0], low[1] - high[1])


@inlined
def _squared(real: Any, imag: Any) -> Any:
    return real * real + imag * imag
