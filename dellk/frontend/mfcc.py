"""dellk's cepstra, on python_speech_features' mel filter bank and lifter."""

from collections.abc import Iterable

import numpy as np
from python_speech_features import get_filterbanks, lifter

from dellk.errors import DellkError
from dellk.frontend.spectra import WINDOWS, Spectra
from dellk.settings.frontend import MfccSettings

FULL_SCALE = 32768  # Kaldi's sample scale; only c0 and the log energy depend on it
_DYNAMIC_RANGE = 1e-11  # digital silence is floored this far below the peak, whatever the gain


def _linear_bank(bands: int, size: int, rate: float, low: float, high: float) -> np.ndarray:
    edges, lines = np.linspace(low, high, bands + 2), np.fft.rfftfreq(size, 1 / rate)
    return np.array([np.interp(lines, edges[band : band + 3], [0, 1, 0]) for band in range(bands)])


class Mfcc:
    def __init__(self, settings: MfccSettings) -> None:
        self.settings = settings
        self.length, self.shift, bands = settings.frame_samples, settings.shift_samples, settings.num_mel_bins
        self.bank = self._bank()
        if not self.bank.any(axis=1).all():
            raise DellkError(f"some of the {bands} mel bands are empty; lower --num-mel-bins or raise --frame-length")
        window = WINDOWS[settings.window_type](self.length)
        self.spectra = Spectra(window, self.shift, self.bank, settings.preemphasis_coefficient, settings.kaldi)

        orders = np.arange(settings.num_ceps + (not settings.has_c0))
        dct = np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, orders))
        dct[:, 0] /= np.sqrt(2)
        self.dct = np.ascontiguousarray(lifter(dct, settings.cepstral_lifter)[:, -settings.num_ceps :], np.float32)

    def __call__(self, blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Cepstra (frames, num_ceps) and energies (frames,) of blocks of samples on a full scale of 1."""
        parts = list(self.spectra(blocks, self.settings.snip_edges))
        if not parts:
            raise DellkError(f"the audio is shorter than one frame of {self.settings.frame_length:g} ms")
        floor = np.float32(self._floor(parts))
        energies = np.concatenate([part[-1] for part in parts])
        cepstra = np.concatenate([np.log(np.maximum(part[:-1], floor)).T @ self.dct for part in parts])
        if self.settings.use_energy:
            least = max(floor, np.float32(self.settings.energy_floor / FULL_SCALE**2))
            cepstra[:, 0] = np.log(np.maximum(energies, least)) + 2 * np.log(FULL_SCALE)
        elif self.settings.has_c0:
            cepstra[:, 0] += 2 * np.log(FULL_SCALE) * self.dct[:, 0].sum()
        return cepstra, energies

    def _bank(self) -> np.ndarray:
        own = self.settings
        make = get_filterbanks if own.frequency_scale == "mel" else _linear_bank
        return (
            make(own.num_mel_bins, own.fft_size, own.sample_frequency, own.low_freq, own.top_frequency) / own.fft_size
        )

    def _floor(self, parts: list[np.ndarray]) -> float:
        return max(max(float(part.max()) for part in parts) * _DYNAMIC_RANGE, 1e-37)
