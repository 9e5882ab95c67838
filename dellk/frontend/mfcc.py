"""dellk's cepstra. The mel bands and the lifter equal those of python_speech_features."""

import math
from collections.abc import Iterable

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.spectra import WINDOWS, Spectra
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_empty
from dellk.settings.frontend import MfccSettings

_cepstra = Routine("dellk.frontend.routines", "cepstra")

FULL_SCALE = 32768  # Kaldi's sample scale; only c0 and the log energy depend on it
_LOG_SCALE = 2 * math.log(FULL_SCALE)
_DYNAMIC_RANGE = 1e-11  # digital silence is floored this far below the peak, whatever the gain


def triangles(edges: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(len(edges) - 2, lines) weights that rise from one edge to the next, and fall to the one after."""
    low, centre, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    with np.errstate(all="ignore"):  # edges that were rounded to lines may coincide
        weights = np.where(lines < centre, (lines - low) / (centre - low), (high - lines) / (high - centre))
    return np.where((low <= lines) & (lines < high), weights, 0)


class Mfcc:
    def __init__(self, settings: MfccSettings) -> None:
        self.settings = settings
        self.length, self.shift, bands = settings.frame_samples, settings.shift_samples, settings.num_mel_bins
        self.bank = self._bank()
        if not self.bank.any(axis=1).all():
            raise DellkError(f"some of the {bands} mel bands are empty; lower --num-mel-bins or raise --frame-length")
        window = WINDOWS[settings.window_type](self.length)
        self._spectra = Spectra(window, self.shift, self.bank, settings.preemphasis_coefficient, settings.kaldi)

        orders = np.arange(settings.num_ceps) + (not settings.has_c0)
        dct = np.sqrt(np.where(orders, 2, 1) / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, orders))
        if lifter := settings.cepstral_lifter:
            dct *= 1 + lifter / 2 * np.sin(np.pi * orders / lifter)
        self._dct = dct.astype(np.float32)

    def __call__(self, blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Cepstra (frames, num_ceps) and energies (frames,) of blocks of samples on a full scale of 1."""
        settings = self.settings
        parts = list(self._spectra(blocks, settings.snip_edges))
        if not parts:
            raise DellkError(f"the audio is shorter than one frame of {settings.frame_length:g} ms")
        floor = self._floor([bands for bands, _ in parts])
        energies = np.concatenate([bands[-1, :count] for bands, count in parts])
        cepstra, first = np.empty((len(energies), settings.num_ceps), np.float32), 0
        for bands, count in parts:
            _cepstra(bands, floor, self._dct, cepstra[first : first + count], aligned_empty(len(bands), LANES))
            first += count
        if settings.use_energy:
            cepstra[:, 0] = np.log(np.maximum(energies, max(floor, settings.energy_floor / FULL_SCALE**2))) + _LOG_SCALE
        elif settings.has_c0:
            cepstra[:, 0] += _LOG_SCALE * math.sqrt(settings.num_mel_bins)
        return cepstra, energies

    def _bank(self) -> np.ndarray:
        settings = self.settings
        size, rate, count = settings.fft_size, settings.sample_frequency, settings.num_mel_bins + 2
        low, high = settings.low_freq, settings.top_frequency
        if settings.frequency_scale == "mel":
            mels = np.linspace(2595 * np.log10(1 + low / 700), 2595 * np.log10(1 + high / 700), count)
            hertz = 700 * (10 ** (mels / 2595) - 1)
            edges = np.floor((size + 1) * hertz / rate)
        else:
            edges = np.linspace(low, high, count) * size / rate
        return triangles(edges, np.arange(size // 2 + 1)) / size

    def _floor(self, parts: list[np.ndarray]) -> float:
        return max(max(float(part.max()) for part in parts) * _DYNAMIC_RANGE, 1e-37)
