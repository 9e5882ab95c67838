"""How unlike the calibration's audio a trial is, and how much higher its impostors may therefore score."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.deploy.measures import ACOUSTIC_DIM, ACOUSTICS, SECONDS
from dellk.stage import State

_SHRINKAGE = 0.02
_MAX_SECONDS = 8  # longer files are measured no better, and longer chunks may mix sessions
_ONSET, _SLOPE = -0.4, 5.0  # the margin starts at this novelty, and grows by this log-likelihood ratio for each unit


@dataclass(frozen=True, eq=False)
class Domain:
    """A Gaussian over the acoustic measures of in-domain files."""

    mean: np.ndarray  # (ACOUSTIC_DIM,)
    whitening: np.ndarray  # (ACOUSTIC_DIM, any)
    usual: np.ndarray  # in-domain log distances: the slope and intercept over log seconds, and the standard deviation
    max_margin: float

    @classmethod
    def fit(cls, measures: np.ndarray, speakers: np.ndarray, rise: float) -> Self:
        """The usual distances are those of speakers whom the Gaussian did not see. `rise` is that of impostors'
        log-likelihood ratios when both sides share a strange room, noise and microphone.
        """
        is_short = measures[:, SECONDS] <= max(_MAX_SECONDS, np.median(measures[:, SECONDS]))
        measures, speakers = measures[is_short], speakers[is_short]
        distances = np.zeros(len(measures))
        for speaker in np.unique(speakers):
            held_out = speakers == speaker
            distances[held_out] = _log_distances(measures[held_out], *_gaussian(measures[~held_out]))
        design = np.column_stack([_log_seconds(measures), np.ones(len(measures))])
        line = np.linalg.lstsq(design, distances)[0]
        usual = np.append(line, (distances - design @ line).std() + 1e-3)
        return cls(*_gaussian(measures), usual, 2 * rise)

    def margin(self, *sides: np.ndarray) -> float:
        """What an accept needs beyond the threshold, at 6 s of speech, from each side's measures (files, COLUMNS)."""
        novelties = [self.novelty(side) for side in sides if side[:, ACOUSTICS].any(axis=1).all()]
        return float(np.clip(_SLOPE * (np.mean(novelties or _ONSET) - _ONSET), 0, self.max_margin))

    def novelty(self, measures: np.ndarray) -> float:
        """In standard deviations above the usual distance."""
        slope, intercept, std = self.usual
        excess = _log_distances(measures, self.mean, self.whitening) - slope * _log_seconds(measures) - intercept
        return float(excess @ measures[:, SECONDS] / measures[:, SECONDS].sum() / std)

    def state(self) -> State:
        return State(
            {"max_margin": self.max_margin}, {"mean": self.mean, "whitening": self.whitening, "usual": self.usual}
        )

    @classmethod
    def from_state(cls, state: State) -> Self:
        shapes = {"mean": (ACOUSTIC_DIM,), "whitening": (ACOUSTIC_DIM, None), "usual": (3,)}
        arrays = {name: state.array(name, *shape, dtype=float) for name, shape in shapes.items()}
        return cls(**arrays, max_margin=float(state.settings["max_margin"]))


def _gaussian(measures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = measures[:, ACOUSTICS]
    stds = values.std(axis=0) + 0.01
    correlations = np.cov(values / stds, rowvar=False) + _SHRINKAGE * np.eye(ACOUSTIC_DIM)
    return values.mean(axis=0), np.linalg.cholesky(np.linalg.inv(correlations)) / stds[:, None]


def _log_distances(measures: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.log(np.linalg.norm((measures[:, ACOUSTICS] - mean) @ whitening, axis=1) + 1e-6)


def _log_seconds(measures: np.ndarray) -> np.ndarray:
    return np.log(np.minimum(measures[:, SECONDS], _MAX_SECONDS))
