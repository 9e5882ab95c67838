"""The error curve under every metric. Thresholds lie only between distinct scores, so ties cannot flatter it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dellk.errors import DellkError

type Labels = np.ndarray  # True for a target trial
OperatingPoint = tuple[float, float, float]  # Ptarget, Cmiss, Cfa


@dataclass(frozen=True, eq=False)
class ErrorCurve:
    """The weight of targets and of nontargets in ascending bins of score.

    Odd bins are the distinct target scores and even bins the gaps around them, where only nontargets lie.
    """

    targets: np.ndarray
    nontargets: np.ndarray

    @classmethod
    def from_scores(cls, scores: np.ndarray, is_target: Labels) -> ErrorCurve:
        check_trials(scores, is_target)
        levels, counts = np.unique(scores[is_target], return_counts=True)
        others = scores[~is_target]
        others.sort()
        edges = np.column_stack([others.searchsorted(levels), others.searchsorted(levels, "right")])
        targets = np.zeros(2 * len(levels) + 1)
        targets[1::2] = counts
        return cls(targets, np.diff(edges.ravel(), prepend=0, append=len(others)).astype(float))

    @staticmethod
    def bins(scores: np.ndarray, is_target: np.ndarray) -> np.ndarray:
        """Each trial's bin, for curves of the same scores under other weights."""
        levels = np.unique(scores[is_target])
        return levels.searchsorted(scores) + levels.searchsorted(scores, "right")

    @cached_property
    def miss(self) -> np.ndarray:
        """From accepting everything to rejecting everything."""
        return np.append(0, self.targets.cumsum()) / self.targets.sum()

    @cached_property
    def false_alarm(self) -> np.ndarray:
        return np.append(self.nontargets[::-1].cumsum()[::-1], 0) / self.nontargets.sum()

    @cached_property
    def hull(self) -> ErrorCurve:
        """The convex hull of the curve: bins pooled until their proportion of targets ascends."""
        from scipy.optimize import isotonic_regression

        totals = self.targets + self.nontargets
        filled = np.flatnonzero(totals)
        pooling = isotonic_regression(self.targets[filled] / totals[filled], weights=totals[filled])
        starts = filled[pooling.blocks[:-1]]
        return ErrorCurve(np.add.reduceat(self.targets, starts), np.add.reduceat(self.nontargets, starts))

    def eer(self, method: str = "interpolated") -> float:
        """As a fraction."""
        if method == "rocch":
            return self.hull.eer()
        if method == "kaldi":
            return self._kaldi_eer()
        gap = self.miss - self.false_alarm
        after = gap.searchsorted(0)
        around = [after - 1, after]
        return float(np.interp(0, gap[around], self.miss[around]))

    def _kaldi_eer(self) -> float:
        """compute-eer: the first target that beats the nontarget as far from the top as it is from the bottom."""
        target_count, other_count = int(self.targets.sum()), int(self.nontargets.sum())
        places = np.arange(target_count)
        from_top = other_count * places // target_count
        target_bins = self.targets.cumsum().searchsorted(places, "right")
        beats = target_bins > self.nontargets.cumsum().searchsorted(other_count - 1 - from_top, "right")
        return int(places[beats].min(initial=target_count - 1)) / target_count

    def min_dcf(self, point: OperatingPoint) -> float:
        """Not normalised."""
        return float(detection_cost(self.miss, self.false_alarm, point).min())

    def min_cllr(self) -> float:
        from scipy.special import rel_entr

        masses = np.array([self.hull.targets / self.targets.sum(), self.hull.nontargets / self.nontargets.sum()])
        return float(abs(rel_entr(masses, masses.sum(axis=0)).sum()) / np.log(4))


def target_levels(scores: np.ndarray, is_target: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The thresholds worth having (each target score, then infinity), with their miss and false-alarm rates."""
    curve = ErrorCurve.from_scores(scores, is_target)
    return np.append(np.unique(scores[is_target]), np.inf), curve.miss[1::2], curve.false_alarm[1::2]


def equal_error_threshold(scores: np.ndarray, is_target: np.ndarray) -> float:
    levels, miss, false_alarm = target_levels(scores, is_target)
    return float(levels[np.argmin(np.maximum(miss, false_alarm)[:-1])])


def check_trials(scores: np.ndarray, is_target: Labels) -> None:
    if scores.shape != is_target.shape:
        raise DellkError(
            f"the scores have shape {scores.shape} and the labels {is_target.shape}; give one label a score"
        )
    if np.isnan(scores).any():
        raise DellkError("some scores are NaN; score those trials again")
    require_both_classes(is_target)


def require_both_classes(is_target: np.ndarray) -> None:
    if is_target.all() or not is_target.any():
        absent = "nontarget" if is_target.any() else "target"
        raise DellkError(f"there is no {absent} trial among {len(is_target)}; error rates need both kinds")


def detection_cost(miss: Any, false_alarm: Any, point: OperatingPoint) -> Any:
    """Of two rates, or of arrays of them."""
    prior, miss_cost, false_alarm_cost = point
    return miss_cost * prior * miss + false_alarm_cost * (1 - prior) * false_alarm


def default_cost(point: OperatingPoint) -> float:
    """Of always accepting or always rejecting, whichever is less. Normalised costs are divided by it."""
    return min(detection_cost(1, 0, point), detection_cost(0, 1, point))


def bayes_threshold(point: OperatingPoint) -> float:
    """The log-likelihood ratio from which accepting costs least."""
    return math.log(detection_cost(0, 1, point) / detection_cost(1, 0, point))


def actual_costs(llrs: np.ndarray, is_target: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """The normalised cost of Bayes decisions at each prior. Costs count as a shift of its log odds."""
    miss = np.sort(llrs[is_target]).searchsorted(-log_odds) / is_target.sum()
    false_alarm = 1 - np.sort(llrs[~is_target]).searchsorted(-log_odds) / (~is_target).sum()
    return _normalised_cost(miss, false_alarm, log_odds)


def bayes_errors(llrs: np.ndarray, is_target: np.ndarray, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The actual and the lowest normalised cost at each prior."""
    hull = ErrorCurve.from_scores(llrs, is_target).hull
    lowest = _normalised_cost(hull.miss, hull.false_alarm, log_odds[:, None]).min(axis=1)
    return actual_costs(llrs, is_target, log_odds), lowest


def _normalised_cost(miss: np.ndarray, false_alarm: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    odds = np.exp(log_odds)
    return (odds * miss + false_alarm) / np.minimum(odds, 1)


def cllr(llrs: np.ndarray, is_target: np.ndarray) -> float:
    of_targets = np.logaddexp(0, -llrs[is_target]).mean()
    of_nontargets = np.logaddexp(0, llrs[~is_target]).mean()
    return float((of_targets + of_nontargets) / np.log(4))
