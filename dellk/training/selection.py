"""Choose back ends, subsystems and their fusion by the scores of the held-out trials.

Trials of one speaker rise and fall together, so it is the number of speakers that limits what the folds can show.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dellk.parallel import ordered_map
from dellk.scoring.calibration import Fusion, Measures, train_fusion
from dellk.scoring.curve import ErrorCurve, default_cost
from dellk.settings.scoring import CalibrationSettings, CostSettings
from dellk.training.back_ends import BackEnd
from dellk.training.cross_validation import Candidate

_PRIOR = CalibrationSettings(prior=0.1)  # about the effective prior of the default detection cost
_OUTLIER_ROUNDS = 3
_MAX_BYTES = 45e6  # of the back ends in a model file
_RIDGE = 0.5  # against one target trial for each speaker
_NEGLIGIBLE_LOSS = 1.002  # subsystems go while the loss stays within this factor of what all of them give


@dataclass(frozen=True, eq=False)
class HeldOutTrials:
    is_target: np.ndarray
    speakers: np.ndarray  # of each trial's model
    folds: np.ndarray
    measures: Measures

    def __getitem__(self, rows: np.ndarray) -> HeldOutTrials:
        measures = {name: values[rows] for name, values in self.measures.items()}
        return HeldOutTrials(self.is_target[rows], self.speakers[rows], self.folds[rows], measures)

    def losses(self, llrs: np.ndarray) -> np.ndarray:
        """Each speaker's part of the prior-weighted logistic loss, which is what calibration minimises."""
        prior, is_target = _PRIOR.prior, self.is_target
        odds = llrs + np.log(prior / (1 - prior))
        weights = np.where(is_target, prior / is_target.sum(), (1 - prior) / (~is_target).sum())
        each = weights * np.logaddexp(0, np.where(is_target, -odds, odds))
        return np.bincount(np.unique(self.speakers, return_inverse=True)[1], each)


@dataclass(frozen=True, eq=False)
class FusedCandidates:
    members: list[Candidate]
    fusion: Fusion


@dataclass(frozen=True, eq=False)
class Design:
    """One way to put a system together, with its log-likelihood ratios for trials that did not set its weights."""

    parts: tuple[str, ...]
    has_quality: bool
    llrs: np.ndarray
    losses: np.ndarray  # for each speaker

    def gain_over(self, other: Design) -> tuple[float, float]:
        """The fall in loss and its standard error, both as fractions of the other's loss."""
        gains = (other.losses - self.losses) / other.losses.sum()
        return float(gains.sum()), float(gains.std() * len(gains) ** 0.5)

    def beats(self, other: Design) -> bool:
        gain, standard_error = self.gain_over(other)
        return gain > standard_error


def cost(scores: np.ndarray, is_target: np.ndarray) -> float:
    """The mean of minCllr, which weighs all thresholds, and minDCF. A few mislabelled trials cannot dominate either."""
    curve, point = ErrorCurve.from_scores(scores, is_target), CostSettings().operating_points[0]
    return (curve.min_cllr() + curve.min_dcf(point) / default_cost(point)) / 2


def finalists(candidates: Sequence[Candidate], is_target: np.ndarray) -> list[Candidate]:
    """One back end for each scorer, which all supervectors share, by the cost of their summed scores.

    A high NAP rank adds noise to each extractor alone. That averages out in a fusion, and the nuisance does not.
    """
    groups: dict[tuple[bool, str], dict[BackEnd, list[Candidate]]] = {}
    for candidate in candidates:
        group = groups.setdefault((candidate.extractor.endswith("_pooled"), candidate.back_end.scorer), {})
        group.setdefault(candidate.back_end, []).append(candidate)

    def rating(team: list[Candidate]) -> tuple[int, float]:
        return -len(team), cost(np.sum([candidate.scores for candidate in team], axis=0), is_target)

    return [candidate for teams in groups.values() for candidate in min(teams.values(), key=rating)]


def ensemble(
    candidates: Sequence[Candidate], trials: HeldOutTrials, rows: np.ndarray | None = None
) -> dict[Candidate, float]:
    """The subsystems that are worth having, by those rows of the trials, with their weights.

    Targets that score like plain impostors are left out, as `_calibration` explains. The ridge counts each speaker as
    one trial, which spreads the weight over subsystems that the folds cannot tell apart. The one with the least weight
    goes until all weights are positive, the model is small enough, and the loss would rise.
    """
    rows = np.arange(len(trials.is_target)) if rows is None else rows
    ridge = _RIDGE * trials.is_target[rows].sum() / len(np.unique(trials.speakers[rows]))
    columns = [candidate.scores[rows] for candidate in candidates]
    fused = train_fusion(columns, trials.is_target[rows], _PRIOR, ridge=ridge)(columns)
    calibration = _calibration([fused], trials[rows], False)
    rows = rows[~trials.is_target[rows] | (calibration([fused]) >= calibration.floor)]
    trials = trials[rows]
    scores = {candidate: candidate.scores[rows] for candidate in candidates}
    members, chosen, best_loss = list(candidates), {}, np.inf
    while members:
        fusion = train_fusion([scores[member] for member in members], trials.is_target, _PRIOR, ridge=ridge)
        fits = sum(member.stored_bytes for member in members) <= _MAX_BYTES
        if (min(fusion.weights) > 0 and fits) or len(members) == 1:
            fused = fusion(scores[member] for member in members)
            loss = trials.losses(train_fusion([fused], trials.is_target, _PRIOR)([fused])).sum()
            if loss > _NEGLIGIBLE_LOSS * best_loss:
                break
            chosen, best_loss = dict(zip(members, fusion.weights, strict=True)), min(loss, best_loss)
        members.pop(int(np.argmin(np.multiply(fusion.weights, [scores[member].std() for member in members]))))
    return chosen


def leading_scorer(weights: dict[Candidate, float]) -> str:
    """The one with the larger part of an ensemble."""
    parts: dict[str, float] = {}
    for member, weight in weights.items():
        parts[member.back_end.scorer] = parts.get(member.back_end.scorer, 0) + weight * member.scores.std()
    return max(parts, key=lambda scorer: parts[scorer])


def choose(
    parts: dict[str, list[Candidate]], trials: HeldOutTrials, threads: int = 1
) -> tuple[FusedCandidates, Design, list[Design]]:
    """The system, its design, and all the designs that were tried. Each part's candidates make one ensemble.

    The first part alone is the starting point, and the last is only ever added to others. Every design is judged
    on each fold with the subsystems and weights that the other folds give it. Of two designs, the one with more parts
    must win by more than a standard error. With only one part, the lower loss decides on quality measures.
    """
    in_folds = [trials.folds == fold for fold in np.unique(trials.folds)]

    def without(held: np.ndarray) -> dict[str, np.ndarray]:
        return {name: _summed(ensemble(part, trials, np.flatnonzero(~held))) for name, part in parts.items()}

    part_scores = list(ordered_map(without, in_folds, threads))
    designs = []
    for count in range(1, len(parts) + 1):
        for names, has_quality in itertools.product(itertools.combinations(parts, count), (False, True)):
            if len(parts) > 1 and names == (list(parts)[-1],):
                continue
            llrs = np.zeros(len(trials.is_target))
            for held, scores in zip(in_folds, part_scores, strict=True):
                systems = [scores[name] for name in names]
                fusion = _calibration([system[~held] for system in systems], trials[~held], has_quality)
                llrs[held] = fusion.floored(fusion(systems, trials.measures))[held]
            designs.append(Design(names, has_quality, llrs, trials.losses(llrs)))

    def is_justified(design: Design) -> bool:
        rivals = [other for other in designs if set(other.parts) < set(design.parts)]
        rivals = [other for other in rivals if other.has_quality == design.has_quality]
        return len(parts) == 1 or design is designs[0] or all(design.beats(other) for other in [designs[0], *rivals])

    chosen = min(filter(is_justified, designs), key=lambda design: design.losses.sum())
    ensembles = [ensemble(parts[name], trials) for name in chosen.parts]
    outer = _calibration(list(map(_summed, ensembles)), trials, chosen.has_quality)
    weights = {
        member: scale * weight
        for scale, members in zip(outer.weights, ensembles, strict=True)
        for member, weight in members.items()
    }
    return FusedCandidates(list(weights), replace(outer, weights=list(weights.values()))), chosen, designs


def _summed(weights: dict[Candidate, float]) -> np.ndarray:
    return Fusion(list(weights.values()))(member.scores for member in weights)


def _calibration(systems: list[np.ndarray], trials: HeldOutTrials, has_quality: bool) -> Fusion:
    """Targets that score like plain impostors set the floor, and are left out of the regression.

    A few of them would otherwise make up most of a strong system's loss, and any step that blurs its scores, such as
    S-norm by a small cohort, would seem to gain.
    """
    is_target = trials.is_target
    unseen = 1 / (len(np.unique(trials.speakers[is_target])) + 2)  # the next speaker may be such a case
    is_outlier = np.zeros(len(is_target), bool)
    for _ in range(_OUTLIER_ROUNDS):
        kept = trials[~is_outlier]
        scores = [system[~is_outlier] for system in systems]
        fusion = train_fusion(scores, kept.is_target, _PRIOR, kept.measures if has_quality else None)
        floor = float(np.log(is_outlier.sum() / is_target.sum() + unseen))
        is_outlier = is_target & (fusion(systems, trials.measures) < floor)
    return replace(fusion, floor=floor)
