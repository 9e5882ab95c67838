"""Fusion and calibration into log-likelihood ratios: one logistic regression on scores and quality measures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dellk.errors import DellkError
from dellk.scoring.curve import Labels, check_trials
from dellk.settings.scoring import CalibrationSettings

Measures = Mapping[str, np.ndarray]  # quality measures by name; each broadcasts against the scores

_NEWTON_STEPS = 200  # at most, with those that are halved
_SLOPE_BELOW_FLOOR = 0.05
_RIDGE = 0.01  # just enough to keep the ratios of separable scores finite


@dataclass(frozen=True)
class Quality:
    """One side of some trials. Each field is a number or an array."""

    seconds: np.ndarray | float  # of speech, summed over the files
    files: np.ndarray | float = 1.0
    norm: np.ndarray | float = 1.0  # of a network's embeddings, averaged over the files; 1 without a network


def quality_measures(enrolment: Quality, test: Quality) -> dict[str, np.ndarray]:
    """Both sides share each weight. Few speakers cannot set two, and a pair's order should not matter."""
    return {
        "durations": np.log(enrolment.seconds) + np.log(test.seconds),
        "embedding_norms": np.log(enrolment.norm) + np.log(test.norm),
        "enrolment_files": np.log(enrolment.files),
    }


@dataclass(frozen=True)
class Fusion:
    weights: list[float]  # one for each system
    offset: float = 0.0
    quality: dict[str, list[float]] = field(default_factory=dict)  # each measure's weight, minimum and maximum
    floor: float | None = None  # of the ratios; see `floored`

    def __post_init__(self) -> None:
        numbers = np.hstack([self.weights, self.offset, self.floor or 0, *self.quality.values()])
        if not np.isfinite(numbers).all():
            raise DellkError("the weights of the fusion are not finite; train the calibration again")

    def __call__(self, systems: np.ndarray | Iterable[np.ndarray], measures: Measures | None = None) -> np.ndarray:
        """A measure is held within the range that training saw, so no duration alone can make a trial pass."""
        if isinstance(systems, np.ndarray) and systems.ndim < 2 and len(self.weights) == 1:  # one system's bare scores
            systems = [systems]
        total = np.asarray(self.offset, np.float64)
        for weight, scores in zip(self.weights, systems, strict=True):
            total = total + weight * scores
        for name, (weight, low, high) in self.quality.items():
            if not measures or name not in measures:
                raise DellkError(f"this calibration needs the quality measure {name} of each trial")
            total = total + weight * np.clip(measures[name], low, high)
        return total

    def floored(self, fused: np.ndarray) -> np.ndarray:
        """Some target trials score like impostors, as a label is wrong or a voice has changed, so no score can prove
        an impostor beyond the floor. Below it the ratios keep only enough slope to stay in order.
        """
        if self.floor is None:
            return fused
        return np.maximum(fused, self.floor + _SLOPE_BELOW_FLOOR * (fused - self.floor))


def train_fusion(
    systems: np.ndarray | Sequence[np.ndarray],
    is_target: Labels,
    settings: CalibrationSettings | None = None,
    measures: Measures | None = None,
    ridge: float = _RIDGE,
) -> Fusion:
    """`systems` has a row of scores for each system. A measure that is the same in every trial is left out.

    `ridge` is the precision of a Gaussian prior on the weight of each standardised column, against the trials of the
    rarer class.
    """
    systems = np.atleast_2d(systems)
    check_trials(systems.sum(axis=0), is_target)
    varying = {name: values for name, values in (measures or {}).items() if np.ptp(values) > 1e-6}
    columns = np.array([*systems, *varying.values()], np.float64)
    means, stds = columns.mean(axis=1), np.maximum(columns.std(axis=1), 1e-30)
    design = np.vstack([(columns - means[:, None]) / stds[:, None], np.ones(len(is_target))])
    settings = settings or CalibrationSettings()
    *standard_weights, bias = _logistic_regression(design, is_target, settings.prior, ridge)
    weights = standard_weights / stds
    quality = {
        name: [float(weight), float(values.min()), float(values.max())]
        for weight, (name, values) in zip(weights[len(systems) :], varying.items(), strict=True)
    }
    return Fusion(weights[: len(systems)].tolist(), float(bias - weights @ means), quality)


def _logistic_regression(design: np.ndarray, is_target: np.ndarray, prior: float, ridge: float) -> np.ndarray:
    """Prior-weighted, by Newton's method. The last row, which gives the offset, is free of the ridge."""
    targets, nontargets = is_target.sum(), (~is_target).sum()
    # Scaled so that the ridge weighs the same against the rarer class's trials at any prior.
    scale = min(targets, nontargets) / min(prior, 1 - prior)
    importance = scale * np.where(is_target, prior / targets, (1 - prior) / nontargets)
    signs = np.where(is_target, 1.0, -1.0)
    signed = design * signs
    signed_prior = signs * np.log(prior / (1 - prior))
    precisions = np.append(np.full(len(design) - 1, ridge), 1e-12)

    parameters, step = np.zeros((2, len(design)))
    lowest = np.inf
    for _ in range(_NEWTON_STEPS):
        margins = parameters @ signed + signed_prior
        each = np.log1p(np.exp(-np.abs(margins))) - np.minimum(margins, 0)  # np.logaddexp takes several times as long
        loss = importance @ each + precisions @ parameters**2 / 2
        if loss > lowest:  # the step went too far, so take half of it back
            step /= 2
            parameters += step
            continue
        lowest = loss
        wrong = -np.expm1(-each)  # the posterior of the other class
        gradient = precisions * parameters - signed @ (importance * wrong)
        hessian = (signed * (importance * wrong * (1 - wrong))) @ signed.T + np.diag(precisions)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-10 * loss:
            break
        parameters -= step
    return parameters
