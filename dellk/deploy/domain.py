"""How unlike the calibration's audio a file is. A model without a network is trusted only on audio like that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.deploy.measures import ACOUSTIC_DIM, ACOUSTICS, SECONDS
from dellk.stage import State

_SHRINKAGE = 0.02
_MAX_SECONDS = 8  # longer files are measured no better, and longer chunks may mix sessions


@dataclass(frozen=True, eq=False)
class Domain:
    """A Gaussian over the acoustic measures of in-domain files."""

    mean: np.ndarray  # (ACOUSTIC_DIM,)
    whitening: np.ndarray  # (ACOUSTIC_DIM, any)
    usual: np.ndarray  # in-domain log distances: the slope and intercept over log seconds, and the standard deviation

    @classmethod
    def fit(cls, measures: np.ndarray, speakers: np.ndarray) -> Self:
        """The usual distances are those of speakers whom the Gaussian did not see."""
        is_short = measures[:, SECONDS] <= max(_MAX_SECONDS, np.median(measures[:, SECONDS]))
        measures, speakers = measures[is_short], speakers[is_short]
        distances = np.zeros(len(measures))
        for speaker in np.unique(speakers):
            held_out = speakers == speaker
            distances[held_out] = _log_distances(measures[held_out], *_gaussian(measures[~held_out]))
        design = np.column_stack([_log_seconds(measures), np.ones(len(measures))])
        line = np.linalg.lstsq(design, distances)[0]
        usual = np.append(line, (distances - design @ line).std() + 1e-3)
        return cls(*_gaussian(measures), usual)

    def novelty(self, measures: np.ndarray) -> float:
        """Of one side's files, in standard deviations above the usual distance. NaN if they were not measured."""
        measures = measures[measures[:, ACOUSTICS].any(axis=1)]
        if not len(measures):
            return np.nan
        slope, intercept, std = self.usual
        excess = _log_distances(measures, self.mean, self.whitening) - slope * _log_seconds(measures) - intercept
        return float(excess @ measures[:, SECONDS] / measures[:, SECONDS].sum() / std)

    def state(self) -> State:
        return State({}, vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        shapes = {"mean": (ACOUSTIC_DIM,), "whitening": (ACOUSTIC_DIM, None), "usual": (3,)}
        return cls(*(state.array(name, *shape, dtype=float) for name, shape in shapes.items()))


def _gaussian(measures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = measures[:, ACOUSTICS]
    stds = values.std(axis=0) + 0.01
    correlations = np.cov(values / stds, rowvar=False) + _SHRINKAGE * np.eye(ACOUSTIC_DIM)
    return values.mean(axis=0), np.linalg.cholesky(np.linalg.inv(correlations)) / stds[:, None]


def _log_distances(measures: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.log(np.linalg.norm((measures[:, ACOUSTICS] - mean) @ whitening, axis=1) + 1e-6)


def _log_seconds(measures: np.ndarray) -> np.ndarray:
    return np.log(np.minimum(measures[:, SECONDS], _MAX_SECONDS))
