"""Linear fusion and calibration into log-likelihood ratios, by prior-weighted logistic regression."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from dellk.errors import DellkError
from dellk.scoring.curve import require_both_classes
from dellk.settings.scoring import CalibrationSettings


@dataclass(frozen=True)
class Fusion:
    weights: list[float]
    offset: float = 0.0

    def __post_init__(self) -> None:
        if not np.isfinite([*self.weights, self.offset]).all():
            raise DellkError("the weights of the fusion are not finite; train the calibration again")

    def __call__(self, systems: Iterable[np.ndarray]) -> np.ndarray:
        weighted = (weight * scores for weight, scores in zip(self.weights, systems, strict=True))
        return np.asarray(sum(weighted, start=np.float64(self.offset)))


def train_fusion(
    systems: Sequence[np.ndarray], is_target: np.ndarray, settings: CalibrationSettings | None = None
) -> Fusion:
    """Each class gets one imaginary error (Platt's rule), so separable scores still give finite ratios."""
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    require_both_classes(is_target)
    prior, targets, nontargets = (settings or CalibrationSettings()).prior, is_target.sum(), (~is_target).sum()
    scores = np.array(systems, np.float64)
    means, deviations = scores.mean(axis=1), np.maximum(scores.std(axis=1), 1e-30)
    design = np.vstack([(scores - means[:, None]) / deviations[:, None], np.ones(len(is_target))])
    importance = np.where(is_target, prior / targets, (1 - prior) / nontargets) / min(prior, 1 - prior)
    truth = np.where(is_target, 1 - 1 / (targets + 2), 1 / (nontargets + 2))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        odds = parameters @ design + logit(prior)
        return importance @ (np.logaddexp(0, odds) - truth * odds), design @ (importance * (expit(odds) - truth))

    found = minimize(loss, np.zeros(len(design)), jac=True, method="BFGS", options={"gtol": 1e-8}).x
    weights = found[:-1] / deviations
    return Fusion(weights.tolist(), float(found[-1] - weights @ means))
