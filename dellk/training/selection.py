"""Fuse the candidates by the scores of the held-out trials.

Trials of one speaker rise and fall together, so it is the number of speakers that limits what the folds can show.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dellk.scoring.calibration import Fusion, Measures, train_fusion
from dellk.settings.scoring import CalibrationSettings
from dellk.training.cross_validation import Candidate

_PRIOR = CalibrationSettings(prior=0.1)  # about the effective prior of the default detection cost
_OUTLIER_ROUNDS = 3
_RIDGE = 2  # against one target trial for each speaker
_MAX_MEMBERS = 10
_MAX_DIMENSIONS = 50_000  # of all members' vectors; a back end takes about 900 bytes for each


@dataclass(frozen=True, eq=False)
class HeldOutTrials:
    is_target: np.ndarray
    speakers: np.ndarray  # of each trial's model, as numbers
    folds: np.ndarray
    measures: Measures


@dataclass(frozen=True, eq=False)
class Fused:
    members: list[Candidate]
    fusion: Fusion
    llrs: np.ndarray  # of each trial, with the members and weights that the other folds give


def fuse(groups: Sequence[list[Candidate]], trials: HeldOutTrials) -> Fused:
    """Each group makes one ensemble, and one regression weighs the ensembles and the quality measures."""
    llrs = np.zeros(len(trials.folds))
    for fold in np.unique(trials.folds):
        held = trials.folds == fold
        members, fusion = _train(groups, trials, ~held)
        llrs[held] = fusion.floored(fusion([member.scores for member in members], trials.measures))[held]
    return Fused(*_train(groups, trials, trials.folds >= 0), llrs)


def gain(system: Fused, rival: Fused, trials: HeldOutTrials) -> tuple[float, float]:
    """The fall in logistic loss and its standard error over speakers, both as fractions of the rival's loss."""
    prior, is_target = _PRIOR.prior, trials.is_target
    weights = np.where(is_target, prior / is_target.sum(), (1 - prior) / (~is_target).sum())
    odds = np.array([rival.llrs, system.llrs]) + np.log(prior / (1 - prior))
    before, after = weights * np.logaddexp(0, np.where(is_target, -odds, odds))
    gains = np.bincount(trials.speakers, before - after) / before.sum()
    return gains.sum(), gains.std() * len(gains) ** 0.5


def _train(
    groups: Sequence[list[Candidate]], trials: HeldOutTrials, rows: np.ndarray
) -> tuple[list[Candidate], Fusion]:
    ensembles = [_ensemble(group, trials, rows) for group in groups]
    sums = [sum(weight * member.scores for member, weight in ensemble.items()) for ensemble in ensembles]
    fusion = _calibration(np.array(sums), trials, rows)
    weights = {
        member: scale * weight
        for scale, ensemble in zip(fusion.weights, ensembles, strict=True)
        for member, weight in ensemble.items()
    }
    return list(weights), replace(fusion, weights=list(weights.values()))


def _ensemble(candidates: list[Candidate], trials: HeldOutTrials, rows: np.ndarray) -> dict[Candidate, float]:
    """The members' weights. The ridge spreads them evenly over subsystems that the folds cannot tell apart.

    The one with the least weight goes until all weights are positive and the model is small enough.
    """
    members, is_target = list(candidates), trials.is_target[rows]
    ridge = _RIDGE * is_target.sum() / len(np.unique(trials.speakers[rows]))
    while len(members) > 1:
        scores = np.array([member.scores[rows] for member in members])
        weights = train_fusion(list(scores), is_target, _PRIOR, ridge=ridge).weights
        fits = len(members) <= _MAX_MEMBERS and sum(member.dim for member in members) <= _MAX_DIMENSIONS
        if fits and min(weights) > 0:
            return dict(zip(members, weights, strict=True))
        del members[np.argmin(weights * scores.std(axis=1))]
    return {members[0]: 1.0}


def _calibration(systems: np.ndarray, trials: HeldOutTrials, rows: np.ndarray) -> Fusion:
    """Targets that score like plain impostors set the floor, and are left out of the regression.

    A few of them would otherwise make up most of a strong system's loss, and any step that blurs its scores, such as
    S-norm by a small cohort, would seem to gain.
    """
    targets, kept = trials.is_target & rows, rows
    unseen = 1 / (len(np.unique(trials.speakers[targets])) + 2)  # the next speaker may be such a case
    for _ in range(_OUTLIER_ROUNDS):
        measures = {name: values[kept] for name, values in trials.measures.items()}
        fusion = train_fusion(list(systems[:, kept]), trials.is_target[kept], _PRIOR, measures)
        floor = float(np.log(np.mean(~kept[targets]) + unseen))
        kept = rows & ~(targets & (fusion(systems, trials.measures) < floor))
    return replace(fusion, floor=floor)
