"""Finding speech with a small convolutional network, which tools/train_vad.py trains.

It sees 64 bands below 4 kHz every 30 ms, as ratios to the loudest sound nearby, so that neither the sample rate nor
the level matters. Each decision rests on about a second of audio on either side.
"""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dellk.frontend.spectra import Spectra
from dellk.frontend.vad_layout import PADDING, POWERS, STEPS_A_GROUP
from dellk.native.routine import Routine
from dellk.native.target import LANES, TILE_ROWS, aligned_zeros, round_up

_relative_levels = Routine("dellk.frontend.vad_routines", "relative_levels")
_speech_logits = Routine("dellk.frontend.vad_routines", "speech_logits")
_mark_speech = Routine("dellk.frontend.vad_routines", "mark_speech")

WEIGHTS = Path(__file__).with_name("vad_weights.npz")
STEP_SECONDS = 0.03
DILATIONS = np.array([1, 2, 4, 8, 16])  # of the residual layers
# In Hz. The low bands resolve harmonics, which hold still in music and glide in speech.
BAND_EDGES = 31.25 * (2.5 + np.cumsum([0] + [1] * 32 + [2] * 16 + [3] * 8 + [4] * 8))

_WINDOW_SECONDS = 0.032
_LEVEL_REACH = 32  # steps on each side
_CONTEXT = _LEVEL_REACH + 1 + int(DILATIONS.sum())  # the steps on each side that one decision depends on
_CHUNK = 2048  # steps that go through the network at once

# Speech is a run of steps whose logits stay above _LIKELY and somewhere pass _CERTAIN. If no run does, the best one
# need only pass _PLAUSIBLE, or _POSSIBLE where all the loud sound is as brief as a few words, which may be whispered.
_POSSIBLE, _LIKELY, _PLAUSIBLE, _CERTAIN = -2.0, -1.0, 0.5, 1.5
_BRIEF, _HALF_WORD = 40, 5  # steps
_BANG = 10 ** (18 / 10)  # a power this far above loud speech is no speech


class Detector:
    """Finds the speech in one signal as its blocks pass. It keeps two numbers for each step."""

    def __init__(self, rate: float) -> None:
        self._rate, self._spectra = rate, band_spectra(rate)
        self._decided = 0  # the leading steps of the held samples, which are there only as context
        self._logits: list[np.ndarray] = []
        self._energies: list[np.ndarray] = []
        self._samples = 0

    def watching(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield the blocks unchanged. Ask for the decisions after the last."""
        shift, length = self._spectra.shift, self._spectra.length
        waiting, count = [np.zeros(1, np.float32)], 1  # `Spectra.energies` skips one sample
        for block in blocks:
            self._samples += len(block)
            waiting.append(block)
            count += len(block)
            if count > _CHUNK * shift + length:
                held = np.concatenate(waiting, dtype=np.float32)
                while len(held) > _CHUNK * shift + length:
                    self._decide(held, _CHUNK, _CHUNK - _CONTEXT)
                    held, self._decided = held[(_CHUNK - 2 * _CONTEXT) * shift :], _CONTEXT
                waiting, count = [held], len(held)
            yield block
        if (steps := (count - 1 - length) // shift + 1) > 0:
            self._decide(np.concatenate(waiting, dtype=np.float32), steps, steps)

    def _decide(self, samples: np.ndarray, steps: int, end: int) -> None:
        bands = self._spectra.energies(samples, steps)
        self._logits.append(logits(network_input(bands, steps), steps)[self._decided : end])
        self._energies.append(bands[-1, self._decided : end].copy())

    def speech_at(self, first: float, shift: float, energies: np.ndarray, decibels: float) -> np.ndarray:
        """A mask of the frames that are speech, and within `decibels` of the loudest speech.

        The frames have these energies, and their centres are at `first`, `first + shift` and so on, in seconds.
        """
        speech = np.zeros(len(energies), bool)
        if not self._logits:
            return speech
        steps_a_second, (scores, certain) = self._rate / self._spectra.shift, self._evidence()
        if not _mark_speech(scores, _LIKELY, certain, first * steps_a_second, shift * steps_a_second, speech):
            return speech
        levels = energies[speech]
        levels.sort()
        bang = float(levels[int(0.9 * (len(levels) - 1))]) * _BANG
        loudest = min(float(levels[int(0.99 * (levels.searchsorted(bang, "right") - 1))]), bang / _BANG**0.5)
        return speech & (energies <= bang) & (energies > loudest * 10 ** (-decibels / 10))

    def _evidence(self) -> tuple[np.ndarray, float]:
        """The logits, and the one that a run must pass. A refusal stops a batch, so an unclear word gets through."""
        scores, energies = np.concatenate(self._logits), np.concatenate(self._energies)
        best, loud = int(scores.argmax()), np.count_nonzero(energies > energies.max() / 30)
        if scores[best] > _POSSIBLE and 0 < loud <= min(_BRIEF, len(energies) / 2):
            scores[max(best - _HALF_WORD, 0) : best + _HALF_WORD] = _CERTAIN + 1
        return scores, min(max(float(scores[best]) - 1e-3, _PLAUSIBLE), _CERTAIN)

    def speech_frames(self, decibels: float) -> np.ndarray:
        """`speech_at` for each 10 ms of the signal."""
        centres = np.arange(0.5, round(self._samples / self._rate * 100)) * (self._rate / 100)
        steps = (centres / self._spectra.shift).astype(int)
        energies = np.concatenate(self._energies or [np.zeros(1)]).take(steps, mode="clip")
        return self.speech_at(0.005, 0.01, energies, decibels)


@functools.lru_cache(maxsize=16)
def band_spectra(rate: float) -> Spectra:
    """The network's bands at any rate. An FFT line that straddles an edge is divided between two bands."""
    length = round(rate * _WINDOW_SECONDS)
    size = 1 << (length - 1).bit_length()
    below_edges = np.clip(BAND_EDGES[:, None] * size / rate - np.arange(size // 2 + 1) + 0.5, 0, 1)
    return Spectra(np.hanning(length), round(rate * STEP_SECONDS), np.diff(below_edges, axis=0), kaldi=True)


def network_input(powers: np.ndarray, steps: int) -> np.ndarray:
    """(time, bands) from the result of `Spectra.energies`, which it uses up. The steps start at PADDING, amid zeros."""
    inputs = aligned_zeros(round_up(steps, STEPS_A_GROUP * PADDING) + 2 * PADDING, len(powers) - 1)
    totals = np.zeros(steps + 2 * _LEVEL_REACH + LANES, np.float32)
    _relative_levels(powers, steps, _LEVEL_REACH, totals, inputs)
    return inputs


def logits(inputs: np.ndarray, steps: int) -> np.ndarray:
    """The log odds of speech at each step of `network_input`, which it uses up."""
    scratch = aligned_zeros(2, len(POWERS), TILE_ROWS, inputs.shape[1])
    out = np.empty(steps, np.float32)
    _speech_logits(inputs, aligned_zeros(*inputs.shape), *_weights(), scratch, out)
    return out


@functools.cache
def _weights() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.load(WEIGHTS) as stored:
        return _at_points(stored["first"][None])[0], _at_points(stored["residual"]), stored["last"].astype(np.float32)


def _at_points(stored: np.ndarray) -> np.ndarray:
    """(layers, points, inputs + 1, outputs) from (layers, outputs, 3 * inputs + 1). Each ends with the bias."""
    layers, outputs, width = stored.shape
    weights = aligned_zeros(layers, len(POWERS), width // 3 + 1, outputs)
    taps = stored[:, :, :-1].reshape(layers, outputs, -1, 3)
    weights[:, :, :-1] = np.einsum("pt,loit->lpio", POWERS[:, :3], taps)
    weights[:, 0, -1] = stored[:, :, -1]
    return weights
