"""How unlike the calibration's audio a file is. A model without a network is trusted only on audio like that."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dellk.deploy.clustering import unit_rows
from dellk.deploy.measures import ACOUSTIC_DIM, ACOUSTICS, CLIPPING, SECONDS
from dellk.indexing import rows_by_label
from dellk.stage import State

MAX_NOVELTY = 3.0
_ONSET, _SLOPE = 0.5, 3.0  # ratios fall from this novelty on, by so much for each unit
_FAULT_ALLOWANCE = 1.25  # the farthest of several directions is about so far out by chance
_MAX_CLIPPING = 0.1  # undistorted speech has about 0.01, and speech that passed a limiter up to 0.09
_SHRINKAGE = 0.02
_MAX_SECONDS = 8  # longer files are measured no better, and longer chunks may mix sessions


@dataclass(frozen=True, eq=False)
class Domain:
    """A Gaussian over the acoustic measures of in-domain files."""

    mean: np.ndarray  # (ACOUSTIC_DIM,)
    whitening: np.ndarray  # (ACOUSTIC_DIM, any)
    usual: np.ndarray  # in-domain log distances: the slope and intercept over log seconds, and the standard deviation
    faults: np.ndarray  # (conditions, any): the whitened directions in which bad audio lies, which a distance dilutes

    @classmethod
    def fit(cls, measures: np.ndarray, speakers: np.ndarray, conditions: np.ndarray) -> Self:
        """Condition 0 is the domain. The usual distances are those of speakers whom the Gaussian did not see."""
        is_used = (conditions == 0) & (measures[:, SECONDS] <= max(_MAX_SECONDS, np.median(measures[:, SECONDS])))
        values = measures[is_used, ACOUSTICS]
        distances = np.zeros(len(values))
        for own in rows_by_label(speakers[is_used]):
            mean, whitening = _gaussian(np.delete(values, own, axis=0))
            distances[own] = _log_lengths((values[own] - mean) @ whitening)
        design = _over_seconds(measures[is_used])
        line = np.linalg.lstsq(design, distances)[0]
        usual = np.append(line, (distances - design @ line).std() + 1e-3)

        mean, whitening = _gaussian(values)
        means = np.array([measures[rows, ACOUSTICS].mean(axis=0) for rows in rows_by_label(conditions)])
        return cls(mean, whitening, usual, unit_rows((means[1:] - mean) @ whitening))

    def novelty(self, measures: np.ndarray) -> float:
        """Of one side's files, in standard deviations above the usual. NaN if they were not measured."""
        measures = measures[measures[:, ACOUSTICS].any(axis=1)]
        if not len(measures):
            return np.nan
        whitened = (measures[:, ACOUSTICS] - self.mean) @ self.whitening
        overall = (_log_lengths(whitened) - _over_seconds(measures) @ self.usual[:2]) / self.usual[2]
        novelties = np.column_stack([overall, whitened @ self.faults.T - _FAULT_ALLOWANCE]).max(axis=1)
        novelties[measures[:, CLIPPING] > _MAX_CLIPPING] = 3 * MAX_NOVELTY
        return float(np.average(novelties, weights=measures[:, SECONDS]))

    @classmethod
    def from_state(cls, state: State) -> Self:
        whitening = state.array("whitening", ACOUSTIC_DIM, None, dtype=float)
        faults = state.array("faults", None, whitening.shape[1], dtype=float)
        return cls(
            state.array("mean", ACOUSTIC_DIM, dtype=float), whitening, state.array("usual", 3, dtype=float), faults
        )


def discount(novelty: np.ndarray) -> np.ndarray:
    """What a ratio loses near the edge of the domain, where impostors have begun to rise."""
    return _SLOPE * np.fmax(novelty - _ONSET, 0)


def _gaussian(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    stds = values.std(axis=0) + 0.01
    correlations = np.cov(values / stds, rowvar=False) + _SHRINKAGE * np.eye(ACOUSTIC_DIM)
    return values.mean(axis=0), np.linalg.cholesky(np.linalg.inv(correlations)) / stds[:, None]


def _log_lengths(whitened: np.ndarray) -> np.ndarray:
    return np.log(np.linalg.norm(whitened, axis=1) + 1e-6)


def _over_seconds(measures: np.ndarray) -> np.ndarray:
    """The design of a line over the log of the seconds."""
    return np.vander(np.log(np.minimum(measures[:, SECONDS], _MAX_SECONDS)), 2)
