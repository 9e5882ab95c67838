"""The front end of Kaldi's speaker recipes: compute-mfcc-feats, compute-vad and apply-cmvn-sliding."""

import numpy as np

from dellk.frontend.mfcc import FULL_SCALE, Mfcc
from dellk.settings.frontend import EnergyVadSettings


class KaldiMfcc(Mfcc):
    """Its triangles are straight in mels and not rounded to lines, and its floor does not follow the gain."""

    def _bank(self) -> np.ndarray:
        own = self.settings
        edges = np.linspace(_mels(own.low_freq), _mels(own.top_frequency), own.num_mel_bins + 2)
        lines = _mels(np.fft.rfftfreq(own.fft_size, 1 / own.sample_frequency))
        return np.array([np.interp(lines, edges[band : band + 3], [0, 1, 0]) for band in range(own.num_mel_bins)])

    def _floor(self, parts: list[np.ndarray]) -> float:
        return float(np.finfo(np.float32).eps) / FULL_SCALE**2


def _mels(hertz: float | np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


def energy_vad(log_energies: np.ndarray, settings: EnergyVadSettings) -> np.ndarray:
    """A mask of the frames around which enough frames are above a threshold."""
    threshold = settings.vad_energy_threshold + settings.vad_energy_mean_scale * log_energies.mean(dtype=np.float64)
    loud_before = np.append(0, np.cumsum(log_energies > threshold))
    frames, context = np.arange(len(log_energies)), settings.vad_frames_context
    starts, ends = np.maximum(frames - context, 0), np.minimum(frames + context + 1, len(frames))
    needed = (ends - starts).astype(np.float32) * np.float32(settings.vad_proportion_threshold)  # ties fall as Kaldi's
    return loud_before[ends] - loud_before[starts] >= needed
