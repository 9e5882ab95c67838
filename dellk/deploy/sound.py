"""Tell echo and noise. Where both sides of a trial share them, impostors score like targets.

A recording's "speech" is a row of three: its seconds of speech, how fast its sounds die away, and how deep its lulls
are. The last two are in dB, and both shrink in a room or in noise.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dellk.frontend.features import speech_in
from dellk.scoring.trial_calibration import saturation
from dellk.stage import State

_MOST_DEVIATIONS = 2.0  # of one recording, for the mean of a trial's two sides


def measure_speech(blocks: Iterable[np.ndarray], rate: float) -> np.ndarray:
    seconds, powers = speech_in(blocks, rate)
    if powers.shape[1] < 2:
        return np.zeros(3)
    levels = 10 * np.log10(powers.astype(float) + 1e-9 * float(powers.max()))
    lull, peak = np.quantile(levels, [0.1, 0.95], axis=1)
    return np.array([seconds, -np.quantile(np.diff(levels), 0.03, axis=1).mean(), (peak - lull).mean()])


@dataclass(frozen=True)
class Sound:
    """What the recordings of one place are like."""

    lines: list[list[float]]  # (2, 2): each measure as a straight line in the saturation, as a quantile needs time
    deviations: list[float]
    seconds: list[float]  # the least and the most

    @classmethod
    def of(cls, speech: np.ndarray) -> Self:
        """From (recordings, 3). Deviations are judged below the line, since digital silence makes wild values above."""
        length, measures = saturation(speech[:, 0]), speech[:, 1:3]
        centred = length - length.mean()
        slopes = centred @ measures / (centred @ centred + 1e-3 * len(speech))
        intercepts = np.median(measures - np.outer(length, slopes), axis=0)
        below = np.minimum(measures - np.outer(length, slopes) - intercepts, 0)
        deviations = np.maximum(np.sqrt(2 * np.mean(below**2, axis=0)), 0.05 * np.median(measures, axis=0) + 1e-3)
        seconds = [float(speech[:, 0].min()), float(speech[:, 0].max())]
        return cls([slopes.tolist(), intercepts.tolist()], deviations.tolist(), seconds)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        state = State({}, {name: np.array(value) for name, value in stored.items()})
        shapes = {"lines": (2, 2), "deviations": (2,), "seconds": (2,)}
        return cls(**{name: state.array(name, *shape, dtype=float).tolist() for name, shape in shapes.items()})

    def fits(self, enrolled: np.ndarray, tested: np.ndarray) -> bool:
        """Of an enrolment's speech (files, 3) and a test's (3,)."""
        sides = np.average(self._shortfalls(enrolled), 0, enrolled[:, 0]) + self._shortfalls(tested[None])[0]
        return bool(sides.max() / 2 <= _MOST_DEVIATIONS)

    def _shortfalls(self, speech: np.ndarray) -> np.ndarray:
        usual = (
            np.outer(saturation(speech[:, 0].clip(self.seconds[0], self.seconds[1])), np.array(self.lines[0]))
            + self.lines[1]
        )
        return np.asarray((usual - speech[:, 1:3]) / self.deviations)
