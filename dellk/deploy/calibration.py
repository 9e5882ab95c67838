"""The calibration of decisions: one logistic regression on a trial's score and its quality measures."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from dellk.deploy.cohort import impostor_mean
from dellk.deploy.domain import Domain
from dellk.deploy.measures import DIRECTION, NORM, SECONDS, SELF_SIMILARITY
from dellk.errors import DellkError
from dellk.scoring.calibration import Fusion, Quality, train_fusion
from dellk.settings.deploy import FALSE_ACCEPTS
from dellk.stage import State

RATES = (0.05, FALSE_ACCEPTS)  # thresholds for other rates lie on the line through these two, in the log of the rate
_HALF_SECONDS = 10.0
_MAX_NOVELTY = 1.5
_MIN_TRIALS = 20  # of each kind
_RIDGE = 0.3
_RESAMPLINGS, _CONFIDENCE = 100, 0.9


@dataclass(frozen=True)
class Side(Quality):
    """The quality measures of one side of some trials. NaN stands for one that is unknown."""

    self_similarity: np.ndarray | float = np.nan
    impostor_mean: np.ndarray | float = np.nan
    novelty: np.ndarray | float = np.nan

    @classmethod
    def of(cls, measures: np.ndarray, calibration: Calibration | None) -> Side:
        """From the measures of its files, (files, columns)."""
        side = cls(measures[:, SECONDS].sum(), len(measures), measures[:, NORM].mean())
        if calibration and calibration.domain:
            side = replace(side, novelty=calibration.domain.novelty(measures))
        known = measures[measures[:, SELF_SIMILARITY] != 0]
        if calibration and calibration.cohort is not None and len(known):
            level = impostor_mean(known[:, DIRECTION].mean(axis=0), calibration.cohort)
            side = replace(side, self_similarity=known[:, SELF_SIMILARITY].mean(), impostor_mean=level)
        return side

    @classmethod
    def stacked(cls, sides: Sequence[Side]) -> Side:
        return cls(*np.array([list(vars(side).values()) for side in sides]).T)

    def __getitem__(self, rows: Any) -> Side:
        return Side(*(values[rows] for values in vars(self).values()))


def saturation(seconds: np.ndarray | float) -> np.ndarray:
    """From 0 to 1: how much of an embedding is its speaker, and not the chance of what was said."""
    return np.sqrt(seconds / (seconds + np.float64(_HALF_SECONDS)))


def trial_measures(enrolled: Side, tested: Side) -> dict[str, np.ndarray]:
    """Scores grow most when both sides are long, hence the products. They level off, so no logarithms of seconds."""
    enrolment, test, files = saturation(enrolled.seconds), saturation(tested.seconds), np.log(enrolled.files)
    return {
        "enrolment": enrolment,
        "test": test,
        "durations": enrolment + test,
        "both": enrolment * test,
        "files": files,
        "files_test": files * test,
        "norms": np.log(enrolled.norm * tested.norm),
        "lower_self_similarity": _either(np.fmin, enrolled.self_similarity, tested.self_similarity),
        "lower_impostor_mean": _either(np.fmin, enrolled.impostor_mean, tested.impostor_mean),
        "higher_impostor_mean": _either(np.fmax, enrolled.impostor_mean, tested.impostor_mean),
    }


def is_out_of_domain(enrolled: Side, tested: Side) -> np.ndarray:
    novelties = enrolled.novelty, tested.novelty
    return np.asarray((np.fmin(*novelties) + np.fmax(*novelties)) / 2 > _MAX_NOVELTY)


def _either(choose: np.ufunc, enrolled: np.ndarray | float, tested: np.ndarray | float) -> np.ndarray:
    """A side that was not measured is taken to share the other's conditions. With neither, the worst is assumed."""
    return np.nan_to_num(choose(enrolled, tested), nan=1)


@dataclass(frozen=True, eq=False)
class ScoredTrials:
    """Arrays with one row for each trial."""

    scores: np.ndarray  # the verifier's fused scores
    enrolled: Side
    tested: Side
    speakers: np.ndarray  # (trials, 2): the numbers of the enrolled and of the tested speaker
    is_degraded: np.ndarray  # whether dellk has degraded the audio

    @property
    def is_target(self) -> np.ndarray:
        return self.speakers[:, 0] == self.speakers[:, 1]

    def __getitem__(self, rows: np.ndarray) -> ScoredTrials:
        return ScoredTrials(*(values[rows] for values in vars(self).values()))

    def resampled_weights(self) -> list[np.ndarray]:
        """A speaker's trials rise and fall together, so it is the speakers who are drawn again."""
        count = self.speakers.max() + 1
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLINGS).astype(np.float32)
        enrolled, tested = self.speakers.T
        weights = (drawn[enrolled] * np.where(self.is_target, 1, drawn[tested]) for drawn in draws)
        return [resampling for resampling in weights if resampling.any()]


@dataclass(frozen=True, eq=False)
class Calibration:
    regression: Fusion  # from the fused score and the `trial_measures` to a log-likelihood ratio
    thresholds: list[float]  # the ratios that impostors reach, at each of the RATES
    cohort: np.ndarray | None = None  # of a model with a network; see cohort.py
    domain: Domain | None = None  # of a model without one
    adapted: bool = False  # so that no export replaces it by accident

    def llr(self, scores: np.ndarray, enrolled: Side, tested: Side) -> np.ndarray:
        return self.regression([scores], trial_measures(enrolled, tested))

    def threshold(self, rate: float = FALSE_ACCEPTS) -> float:
        """No ratio that favours the impostor passes."""
        lax, strict = self.thresholds
        return max(lax + (strict - lax) * float(np.log(rate / RATES[0]) / np.log(RATES[1] / RATES[0])), 0.0)

    def accepts(self, trials: ScoredTrials) -> np.ndarray:
        passes = self.llr(trials.scores, trials.enrolled, trials.tested) >= self.threshold()
        return passes & ~is_out_of_domain(trials.enrolled, trials.tested)

    def refitted(self, trials: ScoredTrials) -> Calibration:
        """With the regression and the thresholds of these trials."""
        is_target = trials.is_target
        if min(is_target.sum(), (~is_target).sum()) < _MIN_TRIALS:
            raise DellkError("there are too few trials to calibrate on; add speakers, with several seconds of speech")
        measures = trial_measures(trials.enrolled, trials.tested)
        del measures["enrolment"], measures["test"]  # they share a weight, so that a pair's order does not matter
        regression = train_fusion([trials.scores], is_target, measures=measures, ridge=_RIDGE)
        if not regression.weights[0] > 0:
            raise DellkError("the model scores other speakers as high as the same one; check the speaker labels")
        fitted = replace(self, regression=regression)
        return replace(fitted, thresholds=fitted._reached(trials))

    def made_safe_for(self, trials: ScoredTrials) -> Calibration:
        """With lower ratios, if more of these impostors would pass than the threshold aims at."""
        _, strict = self._reached(trials)
        excess = max(strict - self.threshold(), 0)
        return replace(self, regression=replace(self.regression, offset=self.regression.offset - excess))

    def _reached(self, trials: ScoredTrials) -> list[float]:
        """The impostors' quantiles. Each is the upper end of its interval, so few speakers give a higher one."""
        impostors = trials[~trials.is_target]
        ratios = self.llr(impostors.scores, impostors.enrolled, impostors.tested)
        order, resampled = np.argsort(-ratios), []
        for weights in impostors[order].resampled_weights():
            above = np.cumsum(weights)
            resampled.append(ratios[order[np.searchsorted(above, np.multiply(RATES, above[-1]))]])
        return list(np.quantile(resampled, _CONFIDENCE, axis=0).tolist())

    def state(self) -> State:
        settings = {"regression": asdict(self.regression), "thresholds": self.thresholds, "adapted": self.adapted}
        arrays = {} if self.cohort is None else {"cohort": self.cohort}
        return State(settings, arrays | (self.domain.state().arrays if self.domain else {}))

    @classmethod
    def from_state(cls, state: State) -> Self:
        stored = state.settings
        thresholds = State({}, {"thresholds": np.array(stored["thresholds"])}).array("thresholds", 2, dtype=float)
        cohort = state.array("cohort", None, None) if "cohort" in state.arrays else None
        domain = Domain.from_state(state) if "whitening" in state.arrays else None
        return cls(Fusion(**stored["regression"]), thresholds.tolist(), cohort, domain, bool(stored["adapted"]))
