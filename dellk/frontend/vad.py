"""Finding speech with a small convolutional network, which tools/train_vad.py trains.

It sees 64 bands below 4 kHz every 30 ms, as ratios to the loudest sound nearby, so that neither the sample rate nor
the level matters. Each decision rests on about a second of audio on either side.
"""

import functools
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from dellk.frontend.spectra import Spectra
from dellk.frontend.vad_layout import PADDING, POINTS, POWERS, STEPS_A_GROUP
from dellk.native.routine import Routine
from dellk.native.target import LANES, aligned_zeros, round_up

_relative_levels = Routine("dellk.frontend.vad_routines", "relative_levels")
_convolutions = Routine("dellk.frontend.vad_routines", "convolutions")
_mark_speech = Routine("dellk.frontend.vad_routines", "mark_speech")

WEIGHTS = Path(__file__).with_name("vad_weights.npz")
STEP_SECONDS = 0.03
# In Hz. The low bands resolve harmonics, which hold still in music and glide in speech.
BAND_EDGES = 31.25 * (2.5 + np.cumsum([0] + [1] * 32 + [2] * 16 + [3] * 8 + [4] * 8))

_BANDS = 64
_WINDOW_SECONDS = 0.032
_LEVEL_REACH = 32  # steps on each side
_CONTEXT = 64  # the steps on each side that one decision depends on: _LEVEL_REACH and the layers' dilations
_CHUNK = 2048  # steps that go through the network at once

# Speech is a run of steps whose logits stay above _LIKELY and somewhere pass _CERTAIN. If no run does, the best one
# need only pass _PLAUSIBLE, or _POSSIBLE where all the loud sound is as brief as a few words, which may be whispered.
_POSSIBLE, _LIKELY, _PLAUSIBLE, _CERTAIN = -2.0, -1.0, 0.5, 1.5
_BRIEF, _HALF_WORD = 40, 5  # steps
_BANG = 10 ** (18 / 10)  # a power this far above loud speech is no speech


class Detector:
    """Finds the speech in one signal as its blocks pass. It keeps a few numbers for each step."""

    def __init__(self, rate: float, *more_bands: tuple[float, float]) -> None:
        self._rate, self._spectra = rate, band_spectra(rate, *more_bands)
        self._logits: list[np.ndarray] = []
        self._powers: list[np.ndarray] = []  # (bands + 1, steps): in `more_bands`, and then in all
        self._samples = 0

    def watching(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the blocks unchanged. Ask for the decisions after the last."""
        shift, length = self._spectra.shift, self._spectra.length
        waiting = [np.zeros(1, np.float32)]  # `Spectra.energies` skips one sample
        start = 0  # of the waiting samples
        for block in blocks:
            self._samples += len(block)
            waiting.append(block)
            while self._samples - start >= _CHUNK * shift + length:
                held = np.concatenate(waiting, dtype=np.float32) if len(waiting) > 1 else waiting[0]
                self._decide(held, _CHUNK, _CHUNK - _CONTEXT)
                advance = (_CHUNK - 2 * _CONTEXT) * shift
                waiting = [held[advance:]]
                start += advance
            yield block
        steps = (self._samples - start - length) // shift + 1
        if steps > 0:
            self._decide(np.concatenate(waiting, dtype=np.float32), steps, steps)

    def _decide(self, samples: np.ndarray, steps: int, end: int) -> None:
        kept = slice(_CONTEXT if self._logits else 0, end)  # the rest is there only as context
        bands = self._spectra.energies(samples, steps)
        self._powers.append(bands[_BANDS:, kept].copy())
        self._logits.append(logits(network_input(bands, steps), steps)[kept])

    def speech_at(self, first: float, shift: float, energies: np.ndarray, decibels: float) -> np.ndarray:
        """A mask of the frames that are speech, and within `decibels` of the loudest speech.

        The frames have these energies, and their centres are at `first`, `first + shift` and so on, in seconds.
        """
        speech = np.zeros(len(energies), bool)
        per_second = self._rate / self._spectra.shift
        if not (
            self._logits and _mark_speech(*self._evidence(), _LIKELY, first * per_second, shift * per_second, speech)
        ):
            return speech
        levels = np.sort(energies[speech])
        loud = _quantile(levels, 0.9)
        bang = loud * _BANG
        loudest = min(_quantile(levels[levels <= bang], 0.99), loud * _BANG**0.5)
        return speech & (energies <= bang) & (energies > loudest * 10 ** (-decibels / 10))

    def _evidence(self) -> tuple[np.ndarray, float]:
        """The logits, and the one that a run must pass. A refusal stops a batch, so an unclear word gets through."""
        scores = np.concatenate(self._logits)
        energies = np.concatenate(self._powers, axis=1)[-1]
        best = scores.argmax()
        loud_steps = np.count_nonzero(energies > energies.max() / 30)
        if scores[best] > _POSSIBLE and 0 < loud_steps <= min(_BRIEF, len(energies) / 2):
            scores[max(best - _HALF_WORD, 0) : best + _HALF_WORD] = _CERTAIN + 1
        needed = max(float(scores[best]) - 1e-3, _PLAUSIBLE)
        return scores, min(needed, _CERTAIN)

    def speech_frames(self, decibels: float) -> np.ndarray:
        """`speech_at` for each 10 ms of the signal."""
        centres = np.arange(0.5, round(self._samples / self._rate * 100)) * (self._rate / 100)
        steps = (centres / self._spectra.shift).astype(int)
        energies = np.concatenate(self._powers or [np.zeros((1, 1))], axis=1)[-1].take(steps, mode="clip")
        return self.speech_at(0.005, 0.01, energies, decibels)


def _quantile(ascending: np.ndarray, share: float) -> float:
    return float(ascending[int(share * (len(ascending) - 1))])


@functools.lru_cache(maxsize=16)
def band_spectra(rate: float, *more_bands: tuple[float, float]) -> Spectra:
    """The network's bands at any rate. An FFT line that straddles an edge is divided between two bands."""
    length = round(rate * _WINDOW_SECONDS)
    size = 1 << (length - 1).bit_length()
    edges = np.array([*pairwise(BAND_EDGES), *more_bands]).T * size / rate
    below_start, below_end = np.clip(edges[..., None] - np.arange(size // 2 + 1) + 0.5, 0, 1)
    return Spectra(np.hanning(length), round(rate * STEP_SECONDS), below_end - below_start, kaldi=True)


def network_input(energies: np.ndarray, steps: int) -> np.ndarray:
    """(time, bands) from the result of `Spectra.energies`, which it uses up. The steps start at PADDING, amid zeros."""
    powers = energies[:_BANDS]
    totals = np.zeros(steps + 2 * _LEVEL_REACH + LANES, np.float32)
    totals[_LEVEL_REACH:][:steps] = powers.sum(axis=0)[:steps]
    inputs = np.zeros((round_up(steps, STEPS_A_GROUP * PADDING) + 2 * PADDING, _BANDS), np.float32)
    _relative_levels(powers, steps, _LEVEL_REACH, totals, inputs)
    return inputs


def logits(layer: np.ndarray, steps: int) -> np.ndarray:
    """The log odds of speech at each step of `network_input`, which it uses up."""
    first, residual, last = _weights()
    scratch = aligned_zeros(2, POINTS, POINTS, layer.shape[1])
    _convolutions(layer, np.zeros(layer.shape, np.float32), steps, first, residual, scratch)
    return layer[PADDING:][:steps, : len(last) - 1] @ last[:-1] + last[-1]


@functools.cache
def _weights() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.load(WEIGHTS) as stored:
        return _at_points(stored["first"]), _at_points(stored["residual"]), stored["last"].astype(np.float32)


def _at_points(stored: np.ndarray) -> np.ndarray:
    """(..., points, inputs + 1, outputs) from (..., outputs, 3 * inputs + 1). Both end with the bias."""
    padded = np.concatenate([stored, 0 * stored[..., :2]], axis=-1)  # the bias is a first tap, with 1 at every point
    taps = padded.reshape(*stored.shape[:-1], -1, 3)
    at_points = np.einsum("pt,...oit->...pio", POWERS[:, :3], taps)
    weights = aligned_zeros(*at_points.shape)
    weights[:] = at_points
    return weights
