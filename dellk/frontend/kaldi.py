"""The front end of Kaldi's speaker recipes: compute-mfcc-feats, compute-vad and apply-cmvn-sliding."""

import zlib
from collections.abc import Iterable, Iterator

import numpy as np

from dellk.frontend.mfcc import FULL_SCALE, Mfcc, triangles
from dellk.settings.frontend import EnergyVadSettings


class KaldiMfcc(Mfcc):
    """Its triangles are straight in mels and not rounded to lines, and its floor does not follow the gain."""

    def _bank(self) -> np.ndarray:
        settings = self.settings
        lines = np.fft.rfftfreq(settings.fft_size, 1 / settings.sample_frequency)
        return mel_triangles(settings.low_freq, settings.top_frequency, settings.num_mel_bins, lines)

    def _floor(self, peak: float) -> float:
        return float(np.finfo(np.float32).eps) / FULL_SCALE**2


def mel_triangles(low: float, high: float, bands: int, lines: np.ndarray) -> np.ndarray:
    """Kaldi's filter bank, (bands, lines). All frequencies are in Hz."""
    edges = np.linspace(_mels(low), _mels(high), bands + 2)
    return triangles(edges, _mels(lines))


def _mels(hertz: float | np.ndarray) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


def dithered(blocks: Iterable[np.ndarray], dither: float, key: str) -> Iterator[np.ndarray]:
    """The blocks with Gaussian noise. The utterance's key seeds it, so it does not depend on the job or the run."""
    random = np.random.default_rng(zlib.crc32(key.encode(errors="replace")))
    for block in blocks:
        yield block + random.standard_normal(len(block), np.float32) * (dither / FULL_SCALE)


def energy_vad(log_energies: np.ndarray, settings: EnergyVadSettings) -> np.ndarray:
    """A mask of the frames around which enough frames are above a threshold."""
    threshold = settings.vad_energy_threshold + settings.vad_energy_mean_scale * log_energies.mean(dtype=np.float64)
    loud_before = np.append(0, np.cumsum(log_energies > threshold))
    frames = np.arange(len(log_energies))
    starts = np.maximum(frames - settings.vad_frames_context, 0)
    ends = np.minimum(frames + settings.vad_frames_context + 1, len(frames))
    needed = (ends - starts).astype(np.float32) * np.float32(settings.vad_proportion_threshold)  # ties fall as Kaldi's
    return loud_before[ends] - loud_before[starts] >= needed
