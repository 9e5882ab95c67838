"""From cepstra to finished features: RASTA, deltas on unbroken frames, dropping silence, then CMVN."""

import functools

import numpy as np

from dellk.errors import DellkError
from dellk.native.routine import Routine
from dellk.settings.frontend import FinishSettings, VadSettings

_filter_frames = Routine("dellk.frontend.routines", "filter_frames")
_normalise = Routine("dellk.frontend.routines", "normalise")

_RASTA_TAPS = np.array([-0.2, -0.1, 0, 0.1, 0.2], np.float32)
_ABOVE_FLOOR_DB = 6
_FRAME_SLACK = 2  # front ends count the frames at the edges differently


def detect_voice(energies: np.ndarray, settings: VadSettings) -> np.ndarray:
    """A mask of the frames near the loudest ones. It depends on neither gain nor stretches of digital silence."""
    sounding = energies[energies > 0]
    if not len(sounding):
        raise DellkError("the audio is silent; check the channel and the segment's times")
    if not settings.vad_range:
        return np.ones(len(energies), bool)
    rank = int(0.99 * (len(sounding) - 1))
    return energies >= np.partition(sounding, rank)[rank] * 10 ** (-settings.vad_range / 10)


def speech_frames(energies: np.ndarray) -> int:
    """Voiced frames that also stand out from the quiet ones, as those of steady noise or a tone do not."""
    if not (energies > 0).any():
        return 0
    floor = np.percentile(energies[energies > 0], 5)
    return int((detect_voice(energies, VadSettings()) & (energies > floor * 10 ** (_ABOVE_FLOOR_DB / 10))).sum())


def rasta(cepstra: np.ndarray, pole: float) -> np.ndarray:
    """The RASTA filter without its two-frame lag. It starts from rest at the mean, which spares the transient."""
    padded = np.zeros((len(cepstra) + 4, cepstra.shape[1]), np.float32)
    padded[2:-2] = cepstra
    _normalise(padded[2:-2], 0, np.zeros((2, cepstra.shape[1])))
    out = np.zeros_like(padded)
    _filter_frames(padded, _RASTA_TAPS, float(pole), np.arange(len(padded)), out, 0)
    return out[2:-2]


def finish_features(cepstra: np.ndarray, voiced: np.ndarray | None, settings: FinishSettings) -> np.ndarray:
    """(voiced frames, columns * (1 + delta_order)). Deltas are those of Kaldi's add-deltas."""
    count, dim = cepstra.shape
    if voiced is not None and abs(len(voiced) - count) > _FRAME_SLACK:
        raise DellkError(f"there are {len(voiced)} VAD decisions for {count} frames; match the frame shift and edges")
    wanted = np.arange(count) if voiced is None else np.flatnonzero(voiced[:count])
    if not len(wanted):
        raise DellkError("no frame is voiced; check the audio and the VAD decisions")
    cepstra = rasta(cepstra, settings.rasta_pole) if settings.rasta_pole else np.ascontiguousarray(cepstra, np.float32)
    out = np.zeros((len(wanted), dim * (1 + settings.delta_order)), np.float32)
    for order in range(1 + settings.delta_order):
        _filter_frames(cepstra, _delta_taps(order, settings.delta_window), 0.0, wanted, out, order * dim)
    if settings.cmvn == "warp":
        return _warped(out)
    if settings.cmvn != "none":
        _normalise(out, int(settings.cmvn == "mean-var"), np.zeros((2, out.shape[1])))
    return out


@functools.cache
def _delta_taps(order: int, window: int) -> np.ndarray:
    slope = np.arange(-window, window + 1)
    return functools.reduce(np.convolve, [slope / (slope @ slope)] * order, np.ones(1)).astype(np.float32)


def _warped(frames: np.ndarray) -> np.ndarray:
    """Feature warping over the whole utterance: each value becomes the normal quantile of its rank."""
    from scipy.special import ndtri

    columns = np.ascontiguousarray(frames.T)
    quantiles = ndtri((np.arange(len(frames)) + 0.5) / len(frames)).astype(np.float32)
    np.put_along_axis(columns, columns.argsort(axis=1), quantiles[None], axis=1)
    return np.ascontiguousarray(columns.T)
