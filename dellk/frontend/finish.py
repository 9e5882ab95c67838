"""Post-processing of cepstra: RASTA, deltas on unbroken frames, dropping silence, then CMVN."""

import functools

import numpy as np

from dellk.errors import DellkError
from dellk.native.routine import Routine
from dellk.native.target import LANES, round_up
from dellk.settings.frontend import FinishSettings

_rasta = Routine("dellk.frontend.routines", "rasta")
_deltas = Routine("dellk.frontend.routines", "deltas")
_normalise = Routine("dellk.frontend.routines", "normalise")

_FRAME_SLACK = 2  # front ends count the frames at the edges differently


def finish_features(cepstra: np.ndarray, voiced: np.ndarray | None, settings: FinishSettings) -> np.ndarray:
    """(voiced frames, columns * (1 + delta_order)). Deltas are those of Kaldi's add-deltas."""
    count = len(cepstra)
    if voiced is None:
        voiced = np.ones(count, bool)
    if abs(len(voiced) - count) > _FRAME_SLACK:
        raise DellkError(f"there are {len(voiced)} VAD decisions for {count} frames; match the frame shift and edges")
    (wanted,) = voiced[:count].nonzero()
    if not len(wanted):
        raise DellkError("the VAD found no speech; check the audio and the VAD decisions")
    if settings.cmvn == "sliding":  # as in Kaldi's recipes, the windows hold silence too
        frames = _filtered(cepstra, np.arange(count), settings)
        return _normalised(frames, wanted, _sliding_window(settings), settings.norm_vars)
    frames = _filtered(cepstra, wanted, settings)
    if settings.cmvn == "warp":
        return _warped(frames)
    if settings.cmvn == "none":
        return frames
    return _normalised(frames, np.arange(len(frames)), (count, 0, count), settings.cmvn == "mean-var")


def _filtered(cepstra: np.ndarray, wanted: np.ndarray, settings: FinishSettings) -> np.ndarray:
    """RASTA and deltas, at the wanted frames."""
    count, dim = cepstra.shape
    padded = np.zeros((count, round_up(dim, LANES)), np.float32)
    padded[:, :dim] = cepstra
    if settings.rasta_pole:
        _rasta(padded, float(settings.rasta_pole))
    taps = _delta_taps(settings.delta_order, settings.delta_window)
    out = np.empty((len(wanted) + LANES, dim * len(taps)), np.float32)
    _deltas(padded, taps, wanted, out)
    return out[:-LANES]


@functools.cache
def _delta_taps(highest_order: int, window: int) -> np.ndarray:
    """A row for each order from 0 up."""
    slope = np.arange(-window, window + 1)
    reach = highest_order * window
    taps = [np.arange(-reach, reach + 1) == 0]
    for _ in range(highest_order):
        taps.append(np.convolve(taps[-1], slope / (slope @ slope), "same"))
    return np.array(taps, np.float32)


def _sliding_window(settings: FinishSettings) -> tuple[int, int, int]:
    """That of Kaldi's apply-cmvn-sliding: the frames back, the frames ahead, and its earliest end."""
    width = settings.cmn_window
    if settings.center:
        return width // 2, width - width // 2, width
    return width, 1, settings.min_cmn_window


def _normalised(frames: np.ndarray, wanted: np.ndarray, window: tuple[int, int, int], scale_too: bool) -> np.ndarray:
    dim = frames.shape[1]
    out = np.empty((len(wanted), dim), np.float32)
    _normalise(frames, wanted, *window, scale_too, np.zeros((4, dim)), out)
    return out


def _warped(frames: np.ndarray) -> np.ndarray:
    """Feature warping over the whole utterance, in place: each value becomes the normal quantile of its rank."""
    from scipy.special import ndtri

    quantiles = ndtri(np.arange(0.5, len(frames)) / len(frames))
    np.put_along_axis(frames, frames.argsort(axis=0), quantiles[:, None], axis=0)
    return frames
