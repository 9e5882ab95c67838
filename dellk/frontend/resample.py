"""Polyphase resampling, with the filter of `scipy.signal.resample_poly` but block by block."""

import functools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.blocks import sliding
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_zeros, round_up

_resample = Routine("dellk.frontend.routines", "resample")

_RATES = (1000, 768_000)


def check_rate(rate: float) -> None:
    if not _RATES[0] <= rate <= _RATES[1]:
        raise DellkError(f"the sample rate is {rate:g} Hz, outside {_RATES[0]} to {_RATES[1]}; check the header")


def resampled(blocks: Iterable[np.ndarray], rate: float, new_rate: float, kaldi: bool = False) -> Iterator[np.ndarray]:
    """`kaldi` takes the shorter filter of Kaldi's --allow-downsample."""
    check_rate(rate)
    common = math.gcd(round(new_rate), round(rate))
    up, down = round(new_rate) // common, round(rate) // common
    if up == down:
        yield from blocks
        return
    taps, offsets, lead = _polyphase_filter(up, down, kaldi)
    read = written = 0

    def counted() -> Iterator[np.ndarray]:
        nonlocal read
        for block in blocks:
            read += len(block)
            yield block

    length = down + taps.shape[1]
    for samples, cycles in sliding(counted(), length, down, lead, length - lead):
        out = np.empty((cycles, up), np.float32)
        _resample(samples, taps, offsets, down, out)
        due = math.ceil(read * up / down)  # the last cycle may run past the signal's end
        block = out.ravel()[: due - written]
        written += len(block)
        yield block


@functools.lru_cache(maxsize=16)
def _polyphase_filter(up: int, down: int, kaldi: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """Taps for each of the `up` outputs of a cycle, where their input starts, and the zeros needed before it."""
    prototype = up * (_kaldi_low_pass if kaldi else _low_pass)(max(up, down))
    half = len(prototype) // 2
    lead = half // up
    offsets, phases = np.divmod(np.arange(up) * down, up)
    taps = aligned_zeros(up, round_up(2 * lead + 2, LANES))
    positions = half + phases[:, None] + (lead - np.arange(taps.shape[1])) * up
    taps[:] = np.pad(prototype, 1).take(positions + 1, mode="clip")
    return taps, offsets, lead


def _low_pass(period: int) -> np.ndarray:
    taps = np.sinc(np.arange(-10 * period, 10 * period + 1) / period) * np.kaiser(20 * period + 1, 5.0)
    return taps / taps.sum()


def _kaldi_low_pass(period: int) -> np.ndarray:
    """Six zero crossings on each side under a Hann window, cutting at 99% of the lower Nyquist frequency."""
    spacing = period / 0.99
    crossings = np.arange(-int(6 * spacing), int(6 * spacing) + 1) / spacing
    return np.sinc(crossings) * np.cos(np.pi * crossings / 12) ** 2 / spacing
