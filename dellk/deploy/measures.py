"""What is measured on each file beside its embedding. The measures are one row of floats, with these columns."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dellk.deploy.audio import FRAMES_PER_SECOND
from dellk.scoring.calibration import Quality

SECONDS = 0  # of speech
NORM = 1  # of the network's embedding; 1 without a network
CLIPPING = 2  # the fraction of the speech samples that lie near the peak
ACOUSTICS = slice(3, None)  # see `acoustics`; all zero for a file that was enrolled before they were measured

_BAND_EDGES = np.array([0, 2, 4, 7, 11, 16, 23, 32, 44, 60, 80, 102, 118, 129, 160, 195, 225, 245]) / 256  # of Nyquist
_ECHO_BAND_EDGES = [150, 330, 510, 690, 870, 1050, 1230, 1410, 1600, 1800, 2020, 2260, 2520, 2800, 3100, 3400, 3700]
ACOUSTIC_DIM = 2 + 3 * len(_BAND_EDGES)
COLUMNS = 3 + ACOUSTIC_DIM

_MAX_CLIPPING = 0.1  # undistorted speech has about 0.01, and speech that passed a limiter up to 0.09
_MAX_FRAMES = 3000
_MARGIN_FRAMES = 16  # around speech, where an echo dies away
_STEP_FRAMES = 4
_CHANGE_LAGS = (1, 3)  # frames


def bare_measures(seconds: float, norm: float = 1.0) -> np.ndarray:
    """For a file of which nothing else is known."""
    return np.pad([seconds, norm], (0, COLUMNS - 2))


def quality_of(measures: np.ndarray) -> Quality:
    """Of one side of a trial, from the measures of its files, (files, COLUMNS)."""
    return Quality(measures[:, SECONDS].sum(), len(measures), measures[:, NORM].mean())


def stacked(qualities: list[Quality], column: bool = False) -> Quality:
    """One Quality whose fields are arrays, of shape (sides,) or (sides, 1)."""
    values = np.array([[quality.seconds, quality.files, quality.norm] for quality in qualities]).T
    return Quality(*(values[..., None] if column else values))


def clipping(speech: np.ndarray) -> float:
    """Resampling and codecs tilt a clipped wave's flat tops, but leave them near the peak."""
    sizes = np.abs(speech - speech.mean())
    return float(np.mean(sizes > 0.7 * np.quantile(sizes, 0.999)))


def is_clipped(measures: np.ndarray) -> bool:
    """Whether most of a side's speech is in heavily clipped files."""
    return bool(measures[measures[:, CLIPPING] > _MAX_CLIPPING, SECONDS].sum() >= measures[:, SECONDS].sum() / 2)


def acoustics(samples: np.ndarray, rate: float, is_speech: np.ndarray) -> np.ndarray:
    """Values in dB that differ more between corpora than between speakers, and that no gain changes.

    They are how fast sounds die away, how deep the lulls are, and each band's mean level and mean changes.
    """
    reach = np.ones(2 * _MARGIN_FRAMES + 1)
    near = np.flatnonzero(np.convolve(is_speech, reach)[_MARGIN_FRAMES:-_MARGIN_FRAMES])[:_MAX_FRAMES]
    near = np.resize(near, max(len(near), 2 * _STEP_FRAMES))
    powers = _power_spectra(samples, rate, near)
    lines = powers.shape[1] - 1

    edges = np.ceil(np.array(_ECHO_BAND_EDGES) * lines / max(rate / 2, 4000)).astype(int)
    bands = np.add.reduceat(powers, edges, axis=1)[:, :-1]
    steps = _decibels(np.add.reduceat(bands, np.arange(0, len(bands), _STEP_FRAMES)))
    lull, peak = np.quantile(steps, [0.1, 0.95], axis=0)
    decay = -np.quantile(np.diff(steps, axis=0), 0.03, axis=0).mean()

    levels = _decibels(np.add.reduceat(powers, np.ceil(_BAND_EDGES * lines).astype(int), axis=1))
    spoken = is_speech[near]
    spectrum = levels[spoken].mean(axis=0)
    changes = [np.abs(levels - np.roll(levels, lag, axis=0))[spoken].mean(axis=0) for lag in _CHANGE_LAGS]
    return np.concatenate([[decay, (peak - lull).mean()], spectrum - spectrum[3:11].mean(), *changes])


def _power_spectra(samples: np.ndarray, rate: float, frames: np.ndarray) -> np.ndarray:
    length = 2 * round(0.016 * rate)
    starts = (frames * rate // FRAMES_PER_SECOND).astype(int)
    padded = np.pad(samples[: starts.max() + length], (length // 2, length))
    windows = sliding_window_view(padded, length)[starts] * np.hanning(length).astype(np.float32)
    return np.square(np.abs(np.fft.rfft(windows)), dtype=np.float64)


def _decibels(powers: np.ndarray) -> np.ndarray:
    return 10 * np.log10(powers + 1e-10 * powers.max() + 1e-30)
