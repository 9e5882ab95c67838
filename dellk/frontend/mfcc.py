"""dellk's cepstra, on the mel filter bank of python_speech_features."""

import math
from collections.abc import Iterable

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.spectra import WINDOWS, Spectra
from dellk.native import cache
from dellk.native.location import cache_folder
from dellk.native.routine import Routine
from dellk.native.target import LANES, TILE_ROWS, round_up
from dellk.settings.frontend import MfccSettings

_cepstra = Routine("dellk.frontend.routines", "cepstra")

FULL_SCALE = 32768  # Kaldi's sample scale; only c0 and the log energy depend on it
_LOG_SCALE = 2 * math.log(FULL_SCALE)
_DYNAMIC_RANGE = 1e-11  # digital silence is floored this far below the peak, whatever the gain


def triangles(edges: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(len(edges) - 2, lines) weights that rise from one edge to the next, and fall to the one after."""
    return np.array([np.interp(lines, edges[band : band + 3], [0, 1, 0]) for band in range(len(edges) - 2)])


def _mel_bank(bands: int, size: int, rate: float, low: float, high: float) -> np.ndarray:
    """It is cached on disk, as python_speech_features imports SciPy, which would double a command's start-up."""
    path = cache_folder() / f"mel-bank-{bands}-{size}-{rate}-{low}-{high}"
    content = cache.read(path)
    if content is None:
        from python_speech_features import get_filterbanks

        content = get_filterbanks(bands, size, rate, low, high).astype("<f8").tobytes()
        cache.write(path, content)
    return np.frombuffer(content, "<f8").reshape(bands, -1)


def _cosine_transform(settings: MfccSettings) -> np.ndarray:
    """The liftered DCT, (orders, bands). There are spare orders, to make whole tiles."""
    bands = settings.num_mel_bins
    orders = np.arange(round_up(settings.num_ceps, TILE_ROWS))[:, None] + (not settings.has_c0)
    dct = np.sqrt(np.where(orders, 2, 1) / bands) * np.cos(np.pi / bands * orders * np.arange(0.5, bands))
    if lifter := settings.cepstral_lifter:
        dct *= 1 + lifter / 2 * np.sin(np.pi * orders / lifter)
    return dct.astype(np.float32)


class Mfcc:
    def __init__(self, settings: MfccSettings) -> None:
        self.settings = settings
        length, shift, rate = settings.frame_samples, settings.shift_samples, settings.sample_frequency
        first_centre = (length if settings.snip_edges else shift) / 2
        self.centres = first_centre / rate, shift / rate  # in seconds: the first frame's, and the step to the next
        self.bank = self._bank()
        if not self.bank.any(axis=1).all():
            raise DellkError(
                f"some of the {len(self.bank)} mel bands are empty; lower --num-mel-bins or raise --frame-length"
            )
        window = WINDOWS[settings.window_type](length)
        self._spectra = Spectra(window, shift, self.bank, settings.preemphasis_coefficient, settings.kaldi)
        self._dct = _cosine_transform(settings)

    def __call__(self, blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Cepstra (frames, num_ceps) and energies (frames,) of blocks of samples on a full scale of 1."""
        settings = self.settings
        parts = self._spectra(blocks, settings.snip_edges)
        if not parts:
            raise DellkError(f"the audio is shorter than one frame of {settings.frame_length:g} ms")
        floor = self._floor(max(bands.max() for bands, _ in parts))
        energies = np.concatenate([bands[-1, :count] for bands, count in parts])
        cepstra = np.empty((len(energies), settings.num_ceps), np.float32)
        scratch = np.empty((len(self._dct), LANES), np.float32)
        first = 0
        for bands, count in parts:
            _cepstra(bands, floor, self._dct, cepstra[first : first + count], scratch)
            first += count
        if settings.use_energy:
            floor = max(floor, settings.energy_floor / FULL_SCALE**2)
            cepstra[:, 0] = np.log(np.maximum(energies, floor)) + _LOG_SCALE
        elif settings.has_c0:
            cepstra[:, 0] += _LOG_SCALE * math.sqrt(settings.num_mel_bins)
        return cepstra, energies

    def _bank(self) -> np.ndarray:
        settings = self.settings
        bands, size, rate = settings.num_mel_bins, settings.fft_size, settings.sample_frequency
        low, high = settings.low_freq, settings.top_frequency
        if settings.frequency_scale == "mel":
            return _mel_bank(bands, size, rate, low, high) / size
        return triangles(np.linspace(low, high, bands + 2), np.fft.rfftfreq(size, 1 / rate)) / size

    def _floor(self, peak: float) -> float:
        return max(float(peak) * _DYNAMIC_RANGE, 1e-37)
