"""Cepstra and frame energies, on python_speech_features' mel filter bank and lifter."""

from collections.abc import Callable, Iterable

import numpy as np
from python_speech_features import get_filterbanks, lifter

from dellk.errors import DellkError
from dellk.frontend.blocks import sliding
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_zeros, round_up
from dellk.settings.frontend import MfccSettings

_mel_energies = Routine("dellk.frontend.routines", "mel_energies")

_FULL_SCALE = 32768  # Kaldi's sample scale; only the log energy depends on it
_DYNAMIC_RANGE = 1e-11  # digital silence is floored this far below the peak, whatever the gain
_WINDOWS: dict[str, Callable[[int], np.ndarray]] = {
    "hamming": np.hamming,
    "hanning": np.hanning,
    "povey": lambda length: np.hanning(length) ** 0.85,
    "rectangular": np.ones,
}


def _linear_bank(bands: int, size: int, rate: float, low: float, high: float) -> np.ndarray:
    edges, lines = np.linspace(low, high, bands + 2), np.fft.rfftfreq(size, 1 / rate)
    return np.array([np.interp(lines, edges[band : band + 3], [0, 1, 0]) for band in range(bands)])


class Mfcc:
    def __init__(self, settings: MfccSettings) -> None:
        self.settings = settings
        rate, bands = settings.sample_frequency, settings.num_mel_bins
        self.length, self.shift = int(rate * settings.frame_length / 1000), int(rate * settings.frame_shift / 1000)
        self.window = _WINDOWS[settings.window_type](self.length).astype(np.float32)

        half = 1 << (self.length - 1).bit_length() - 1
        self.bit_reversal = np.arange(half).reshape([2] * (half.bit_length() - 1)).T.ravel()
        self.twiddles = np.exp(-1j * np.pi * np.arange(half + 1) / half).astype(np.complex64)[:, None].view(np.float32)
        make_bank = get_filterbanks if settings.frequency_scale == "mel" else _linear_bank
        bank = make_bank(bands, 2 * half, rate, settings.low_freq, settings.top_frequency)
        if not bank.any(axis=1).all():
            raise DellkError(f"some of the {bands} mel bands are empty; lower --num-mel-bins or raise --frame-length")
        self.bank = (bank / (2 * half)).astype(np.float32)
        self.bank_spans = np.array([np.flatnonzero(band)[[0, -1]] + [0, 1] for band in bank])

        orders = np.arange(settings.num_ceps + (not settings.use_energy))
        dct = np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, orders))
        self.dct = np.ascontiguousarray(lifter(dct, settings.cepstral_lifter)[:, -settings.num_ceps :], np.float32)

    def __call__(self, blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Cepstra (frames, num_ceps) and energies (frames,) of blocks of samples on a full scale of 1."""
        before = 0 if self.settings.snip_edges else self.length // 2 - self.shift // 2
        after = 0 if self.settings.snip_edges else max(self.length - self.shift + self.shift // 2 - before, 0)
        parts = [self._bands(*part) for part in sliding(blocks, self.length + 1, self.shift, (before + 1, after))]
        if not parts:
            raise DellkError(f"the audio is shorter than one frame of {self.settings.frame_length:g} ms")
        peaks = [float(part.max()) for part in parts]
        if not np.isfinite(peaks).all():
            raise DellkError("the audio holds NaN, infinite or absurdly large samples; convert it again")
        floor = np.float32(max(max(peaks) * _DYNAMIC_RANGE, 1e-37))
        energies = np.concatenate([part[-1] for part in parts])
        cepstra = np.concatenate([np.log(np.maximum(part[:-1], floor)).T @ self.dct for part in parts])
        if self.settings.use_energy:
            cepstra[:, 0] = np.log(np.maximum(energies, floor)) + 2 * np.log(_FULL_SCALE)
        return cepstra, energies

    def _bands(self, samples: np.ndarray, count: int) -> np.ndarray:
        half = len(self.bit_reversal)
        out = np.empty((len(self.bank) + 1, round_up(count, LANES)), np.float32)
        _mel_energies(
            samples, count, self.shift, float(self.settings.preemphasis_coefficient), self.window,
            self.bit_reversal, self.twiddles, self.bank, self.bank_spans,
            out, aligned_zeros(self.length + 1, LANES), aligned_zeros(half, 2, LANES), aligned_zeros(half + 1, LANES),
        )  # fmt: skip
        return out[:, :count]
