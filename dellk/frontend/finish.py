"""Post-processing of cepstra: RASTA, deltas on unbroken frames, dropping silence, then CMVN."""

import functools

import numpy as np

from dellk.errors import DellkError
from dellk.native.routine import Routine
from dellk.settings.frontend import FinishSettings

_filter_frames = Routine("dellk.frontend.routines", "filter_frames")
_normalise = Routine("dellk.frontend.routines", "normalise")
_normalise_sliding = Routine("dellk.frontend.routines", "normalise_sliding")

_RASTA_TAPS = np.array([-0.2, -0.1, 0, 0.1, 0.2], np.float32)
_FRAME_SLACK = 2  # front ends count the frames at the edges differently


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
        raise DellkError("the VAD found no speech; check the audio and the VAD decisions")
    cepstra = rasta(cepstra, settings.rasta_pole) if settings.rasta_pole else np.ascontiguousarray(cepstra, np.float32)
    made = np.arange(count) if settings.cmvn == "sliding" else wanted
    out = np.zeros((len(made), dim * (1 + settings.delta_order)), np.float32)
    for order in range(1 + settings.delta_order):
        _filter_frames(cepstra, _delta_taps(order, settings.delta_window), 0.0, made, out, order * dim)
    if settings.cmvn == "sliding":
        return _sliding_cmn(out, wanted, settings)
    if settings.cmvn == "warp":
        return _warped(out)
    if settings.cmvn != "none":
        _normalise(out, int(settings.cmvn == "mean-var"), np.zeros((2, out.shape[1])))
    return out


@functools.cache
def _delta_taps(order: int, window: int) -> np.ndarray:
    slope = np.arange(-window, window + 1)
    return functools.reduce(np.convolve, [slope / (slope @ slope)] * order, np.ones(1)).astype(np.float32)


def _sliding_cmn(frames: np.ndarray, wanted: np.ndarray, settings: FinishSettings) -> np.ndarray:
    """Kaldi's apply-cmvn-sliding at the wanted frames. As in its recipes, the windows hold silence too."""
    count, width = len(frames), settings.cmn_window
    if settings.center:
        starts = np.maximum(wanted - width // 2, 0)
        ends = starts + width
    else:
        starts, ends = np.maximum(wanted - width, 0), np.maximum(wanted + 1, settings.min_cmn_window)
    starts, ends = np.maximum(starts - np.maximum(ends - count, 0), 0), np.minimum(ends, count)
    out = np.empty((len(wanted), frames.shape[1]), np.float32)
    _normalise_sliding(frames, wanted, starts, ends, int(settings.norm_vars), np.zeros((2, frames.shape[1])), out)
    return out


def _warped(frames: np.ndarray) -> np.ndarray:
    """Feature warping over the whole utterance: each value becomes the normal quantile of its rank."""
    from scipy.special import ndtri

    columns = np.ascontiguousarray(frames.T)
    quantiles = ndtri((np.arange(len(frames)) + 0.5) / len(frames)).astype(np.float32)
    np.put_along_axis(columns, columns.argsort(axis=1), quantiles[None], axis=1)
    return np.ascontiguousarray(columns.T)
