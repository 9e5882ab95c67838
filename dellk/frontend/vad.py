"""Finding speech: sound that stands above the noise around it, and whose spectrum moves as a talker's does.

Noise that swells moves all bands the same way, and a tone or a note repeats its spectrum. In speech, some bands rise
while others fall. Every test is a ratio, so gain has no effect. Time is counted in steps of about 40 ms.
"""

from dataclasses import dataclass

import numpy as np

_BAND_EDGES = [150, 330, 510, 690, 870, 1050, 1230, 1410, 1600, 1800, 2020, 2260, 2520, 2800, 3100, 3400, 3700]
_STEP_SECONDS = 0.04
_REPEAT_SECONDS = 0.03

# Reaches, in steps on each side.
_NOISE_REACH = 16  # whatever holds its level for longer than twice this is background
_GAP_REACH = 3  # shorter gaps belong to the speech around them
_TONE_REACH = 8
_MOVEMENT_REACH = 25  # a sound is speech this far from a movement
_DENSITY_REACH = 50
_MOVEMENT_LAGS = (3, 5, 8)

# Ratios of power.
_ABOVE_NOISE = 2.3
_MOVEMENT = 2.7
_LEAKAGE = 1e-4  # a band this far below the strongest holds only the window's side lobes
_BANG = 10 ** (18 / 10)  # above the loud speech
_LIT = 3.0  # a band's own power, over the noise of two steps
_FAINT = 3e-3

_TONE_WIDTH = 2.2  # in pure tones; a telephone's signals have two
_TONE_BANDS = 4
_REPEAT_ERROR = 0.01  # for each pure tone of width, as a rich spectrum rarely repeats by chance
_MOST_REPEAT_ERROR = 0.2

# Shares of the sounding steps nearby.
_MOST_REPEATED = 0.3
_MOST_TONAL = 0.5
_LEAST_MOVEMENT = 0.06


@dataclass(frozen=True)
class Cues:
    """What the VAD needs to know of a recording."""

    energies: np.ndarray  # (frames,)
    bands: np.ndarray  # (bands, steps) of power
    repeated: np.ndarray  # (steps,): the share of the power in frames that repeat an earlier spectrum
    narrow: np.ndarray  # (steps,): the share in frames that are as narrow as a tone or two
    step: int  # frames


class Listener:
    """Gathers cues from the spectra that the cepstra are made of, block by block."""

    def __init__(self, frame_shift: float, tone_width: float) -> None:
        self.step = max(round(_STEP_SECONDS / frame_shift), 1)
        self.lag = min(max(round(_REPEAT_SECONDS / frame_shift), 1), 8)
        self._tone_width = tone_width
        self._energies: list[np.ndarray] = []
        self._steps: list[np.ndarray] = []
        self._held = np.zeros((len(_BAND_EDGES) + 1, 0), np.float32)

    def add(self, bands: np.ndarray, energies: np.ndarray, widths: np.ndarray, likeness: np.ndarray) -> None:
        """A column for each frame. `likeness` is the squared cosine with the spectrum `lag` frames before."""
        tones = widths / self._tone_width
        repeated = likeness > 1 - np.minimum(_REPEAT_ERROR * tones, _MOST_REPEAT_ERROR)
        total = bands.sum(axis=0)
        rows = np.hstack([self._held, np.vstack([bands, total * repeated, total * (tones < _TONE_WIDTH)])])
        whole = rows.shape[1] // self.step * self.step
        self._steps.append(np.add.reduce([rows[:, first : whole : self.step] for first in range(self.step)]))
        self._held = rows[:, whole:]
        self._energies.append(energies.copy())

    def cues(self) -> Cues:
        last = [self._held.mean(axis=1, keepdims=True) * self.step] if self._held.size else []
        steps = np.hstack(self._steps + last)
        repeated, narrow = steps[-2:] / np.maximum(steps[:-2].sum(axis=0), 1e-37)
        return Cues(np.concatenate(self._energies), steps[:-2], repeated, narrow, self.step)


def band_filters(lines: np.ndarray) -> np.ndarray:
    """(bands, lines): the VAD's own bands, so that its decisions do not depend on those of the cepstra."""
    edges = np.array(_BAND_EDGES)[:, None] * min(lines[-1] / 4000, 1)
    return ((lines >= edges[:-1]) & (lines < edges[1:])).astype(np.float32)


def find_speech(cues: Cues, decibels: float) -> np.ndarray:
    """A mask of the frames that are speech, and within `decibels` of its loudest."""
    speech, moving = _speech_steps(cues)
    speech, moving = (np.repeat(mask, cues.step)[: len(cues.energies)] for mask in (speech, speech & moving))
    if not moving.any():
        return moving
    # Loudness is judged where the spectrum moves, so a bang has no say in it.
    loud = _quantile(cues.energies[moving], 0.9)
    speech &= cues.energies <= loud * _BANG
    loudest = min(_quantile(cues.energies[speech], 0.99), loud * _BANG**0.5)
    return speech & (cues.energies > loudest * 10 ** (-decibels / 10))


def _speech_steps(cues: Cues) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the steps that are speech, and of those among them where the spectrum moves."""
    power = cues.bands.copy()
    power[:, 1:] += cues.bands[:, :-1]
    power[:, 0] *= 2
    power += power.max(axis=0) * _LEAKAGE + max(power.max() * 1e-12, 1e-37)

    # An opening (the least nearby, then the most of those) follows the noise through ramps and sudden changes.
    noise = _spread(_spread(power, _NOISE_REACH, np.minimum), _NOISE_REACH, np.maximum)
    sounding = (power / noise).mean(axis=0) > _ABOVE_NOISE
    # A high voice can be as narrow as a tone, but has fainter harmonics too.
    lit = (cues.bands > np.maximum(noise * _LIT, cues.bands.max(axis=0) * _FAINT)).sum(axis=0)
    tonal = np.maximum(cues.repeated, cues.narrow * (lit <= _TONE_BANDS))
    heard = sounding & (lit > 0)
    nearby = _count(heard, _TONE_REACH)
    moving = sounding & _opposed(power)
    moving &= _count(cues.repeated * heard, _TONE_REACH) <= _MOST_REPEATED * nearby
    moving &= _count(tonal * heard, _TONE_REACH) <= _MOST_TONAL * nearby
    # Chance moves a noise's spectrum now and then; speech keeps moving.
    moving &= _count(moving, _DENSITY_REACH) >= np.maximum(_LEAST_MOVEMENT * _count(sounding, _DENSITY_REACH), 3)

    # A stretch of sound is speech near its own movements, not those of the next stretch.
    stretches = _spread(_spread(sounding, _GAP_REACH + 1, np.maximum), _GAP_REACH, np.minimum)
    return _reached(moving, stretches), moving


def _opposed(power: np.ndarray) -> np.ndarray:
    """Steps around which one band rises while another falls."""
    opposed = np.zeros(power.shape[1], bool)
    for lag in _MOVEMENT_LAGS:
        change = power[:, lag:] / power[:, :-lag]
        found = (change.max(axis=0) > _MOVEMENT) & (change.min(axis=0) < 1 / _MOVEMENT)
        opposed[lag // 2 : lag // 2 + len(found)] |= found
    return opposed


def _reached(seeds: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """The steps of `stretches` that have a seed within reach, with no break between."""
    places = np.cumsum(np.where(stretches, 1, _MOVEMENT_REACH + 1))  # a break is too far to cross
    marks = np.concatenate([[-np.inf], places[seeds], [np.inf]])
    following = np.searchsorted(marks, places)
    return np.minimum(marks[following] - places, places - marks[following - 1]) <= _MOVEMENT_REACH


def _spread(values: np.ndarray, reach: int, choose: np.ufunc) -> np.ndarray:
    """The minimum or maximum within `reach` along the last axis. Each pass doubles the width that is covered."""
    edges = values[..., :1].repeat(reach, axis=-1), values[..., -1:].repeat(reach, axis=-1)
    values, covered = np.concatenate([edges[0], values, edges[1]], axis=-1), 1
    while stride := min(covered, 2 * reach + 1 - covered):
        values, covered = choose(values[..., stride:], values[..., :-stride]), covered + stride
    return values


def _count(values: np.ndarray, reach: int) -> np.ndarray:
    return np.convolve(values, np.ones(2 * reach + 1))[reach:-reach]


def _quantile(values: np.ndarray, share: float) -> float:
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank])
