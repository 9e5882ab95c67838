"""The calibration of decisions: one logistic regression on a trial's score and its quality measures."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from dellk.deploy.cohort import impostor_mean
from dellk.deploy.decision import DEFAULT_THRESHOLD
from dellk.deploy.domain import MAX_NOVELTY, Domain, discount
from dellk.deploy.measures import DIRECTION, NORM, SECONDS
from dellk.errors import DellkError
from dellk.scoring.calibration import Fusion, Quality, train_fusion
from dellk.settings.deploy import FALSE_ACCEPTS
from dellk.settings.scoring import CalibrationSettings
from dellk.stage import State

_HALF_SECONDS = 10.0
_MIN_TRIALS = 20  # of each kind
_PRIOR, _RIDGE = 0.01, 0.3  # the prior makes the fit best among the highest impostors, where decisions fall


@dataclass(frozen=True)
class Side(Quality):
    """The quality measures of one side of some trials."""

    # How high strangers score on such audio: the impostor mean by a cohort, or the novelty to a domain. NaN if unknown.
    level: np.ndarray | float = np.nan

    @classmethod
    def of(cls, measures: np.ndarray, calibration: Calibration | None) -> Side:
        """From the measures of its files, (files, columns)."""
        level = calibration.level(measures) if calibration else np.nan
        return cls(measures[:, SECONDS].sum(), len(measures), measures[:, NORM].mean(), level)

    @classmethod
    def stacked(cls, sides: Sequence[Side]) -> Side:
        return cls(*np.array([list(vars(side).values()) for side in sides]).T)

    def __getitem__(self, rows: Any) -> Side:
        return Side(*(values[rows] for values in vars(self).values()))


def saturation(seconds: np.ndarray | float) -> np.ndarray:
    """From 0 to 1: how much of an embedding is its speaker, and not the chance of what was said."""
    return np.sqrt(seconds / (seconds + np.float64(_HALF_SECONDS)))


def trial_measures(enrolled: Side, tested: Side) -> dict[str, np.ndarray]:
    """Scores grow most when both sides are long, hence the products. They level off, so no logarithms of seconds.

    Impostors rise only as far as both sides share a condition, which is the lower level. A side whose level is unknown
    is taken to have the other's. Both are unknown only between files that an earlier release has enrolled together.
    """
    enrolment, test, files = saturation(enrolled.seconds), saturation(tested.seconds), np.log(enrolled.files)
    return {
        "durations": enrolment + test,
        "both": enrolment * test,
        "files": files,
        "files_test": files * test,
        "lower_level": np.nan_to_num(np.fmin(enrolled.level, tested.level)),
        "higher_level": np.nan_to_num(np.fmax(enrolled.level, tested.level)),
    }


@dataclass(frozen=True, eq=False)
class ScoredTrials:
    """Arrays with one row for each trial."""

    scores: np.ndarray  # the verifier's fused scores
    enrolled: Side
    tested: Side
    speakers: np.ndarray  # (trials, 2): the numbers of the enrolled and of the tested speaker
    is_degraded: np.ndarray  # whether the audio is one of dellk's bad copies

    @property
    def is_target(self) -> np.ndarray:
        return self.speakers[:, 0] == self.speakers[:, 1]

    def __getitem__(self, rows: np.ndarray) -> ScoredTrials:
        return ScoredTrials(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True, eq=False)
class Calibration:
    regression: Fusion  # from the fused score and the `trial_measures` to a log-likelihood ratio
    cohort: np.ndarray | None = None  # of a model with a network
    domain: Domain | None = None  # of a model without one
    adapted: bool = False  # so that no export replaces it by accident

    def level(self, measures: np.ndarray) -> float:
        """Of one side, from the measures of its files."""
        if self.cohort is not None and measures[:, DIRECTION].any():
            return impostor_mean(measures[:, DIRECTION], self.cohort)
        return self.domain.novelty(measures) if self.domain else np.nan

    def llr(self, scores: np.ndarray, enrolled: Side, tested: Side) -> np.ndarray:
        measures = trial_measures(enrolled, tested)
        ratios = self.regression([scores], measures)
        return ratios - discount(measures["lower_level"]) if self.domain else ratios

    def is_in_domain(self, enrolled: Side, tested: Side) -> np.ndarray:
        measures = trial_measures(enrolled, tested)
        is_novel = measures["lower_level"] + measures["higher_level"] > 2 * MAX_NOVELTY
        return np.asarray(~is_novel | (self.domain is None))

    def accepts(self, trials: ScoredTrials) -> np.ndarray:
        sides = trials.enrolled, trials.tested
        return (self.llr(trials.scores, *sides) >= DEFAULT_THRESHOLD) & self.is_in_domain(*sides)

    def refitted(self, trials: ScoredTrials) -> Calibration:
        """With the regression of these trials. Bad copies lie outside a domain, so only a cohort's learns from them."""
        trials = trials[~trials.is_degraded] if self.domain else trials
        is_target = trials.is_target
        if min(is_target.sum(), (~is_target).sum()) < _MIN_TRIALS:
            raise DellkError("there are too few trials to calibrate on; add speakers, with several seconds of speech")
        measures = trial_measures(trials.enrolled, trials.tested)
        if self.domain:
            del measures["lower_level"], measures["higher_level"]
        regression = train_fusion([trials.scores], is_target, CalibrationSettings(prior=_PRIOR), measures, _RIDGE)
        if not regression.weights[0] > 0:
            raise DellkError("the model scores other speakers as high as the same one; check the speaker labels")
        return replace(self, regression=regression)

    def made_safe_for(self, trials: ScoredTrials) -> Calibration:
        """With lower ratios, if more of these impostors would pass than the threshold allows."""
        ratios = self.llr(trials.scores, trials.enrolled, trials.tested)[~trials.is_target]
        excess = max(float(np.quantile(ratios, 1 - FALSE_ACCEPTS)) - DEFAULT_THRESHOLD, 0)
        return replace(self, regression=replace(self.regression, offset=self.regression.offset - excess))

    def state(self) -> State:
        arrays = {} if self.cohort is None else {"cohort": self.cohort}
        settings = {"regression": asdict(self.regression), "adapted": self.adapted}
        return State(settings, vars(self.domain) if self.domain else arrays)

    @classmethod
    def from_state(cls, state: State) -> Self:
        cohort = state.array("cohort", None, None) if "cohort" in state.arrays else None
        domain = Domain.from_state(state) if "whitening" in state.arrays else None
        return cls(Fusion(**state.settings["regression"]), cohort, domain, bool(state.settings["adapted"]))
