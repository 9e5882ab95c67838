"""The figures of one system, and their uncertainty from resampling speakers."""

from collections.abc import Sequence

import numpy as np

from dellk.scoring.curve import ErrorCurve, actual_costs, bayes_threshold, cllr, default_cost
from dellk.scoring.trials import Column, match_names
from dellk.settings.scoring import CostSettings, EvalSettings

_REVERSED_EER = 0.6
_MAX_CALIBRATION_LOSS = 0.2  # bits


def evaluate(
    scores: np.ndarray, is_target: np.ndarray, costs: CostSettings | None = None, settings: EvalSettings | None = None
) -> dict[str, float]:
    """`eer` is a percentage; `min_dcf` and `act_dcf` are normalised, and `min_dcf_x100` is the paper's measure."""
    costs, settings = costs or CostSettings(), settings or EvalSettings()
    curve = ErrorCurve.from_scores(scores, is_target)
    figures = _curve_figures(curve, costs, settings)
    if settings.llr:
        thresholds = np.array(list(map(bayes_threshold, costs.operating_points)))
        actual = actual_costs(scores, is_target, -thresholds)
        figures |= {"act_dcf": float(actual.mean()), "cllr": cllr(scores, is_target), "min_cllr": curve.min_cllr()}
    return figures | {"targets": int(is_target.sum()), "nontargets": int((~is_target).sum())}


def contradictions(scores: np.ndarray, is_target: np.ndarray, llr: bool) -> list[str]:
    """The ways in which the scores are plainly not what they were taken for, each with what to check."""
    if is_target.all() or not is_target.any():
        return []
    if scores.min() == scores.max():
        return [f"every score is {scores[0]:g}; check the step that wrote them, and which column holds the score"]
    if np.all((scores == 0) | (scores == 1)):
        return ["the scores are only 0 and 1; check that these are scores, not labels"]
    curve = ErrorCurve.from_scores(scores, is_target)
    if curve.eer() > _REVERSED_EER:
        return [
            f"the EER of {curve.eer():.0%} is worse than chance, since targets score lower than nontargets; negate the "
            "scores if they are distances, and check that the key's labels are not reversed"
        ]
    if llr:
        actual, lowest = cllr(scores, is_target), curve.min_cllr()
        # Ratios that tell the classes apart take both signs, and go beyond the range of a cosine.
        too_timid = lowest < 0.8 and (np.abs(scores).max() <= 1.001 or scores.min() >= 0 or scores.max() <= 0)
        if too_timid or actual > lowest + _MAX_CALIBRATION_LOSS:
            return [
                f"the scores do not behave as calibrated log-likelihood ratios, with a Cllr of {actual:.2f} against a "
                f"minCllr of {lowest:.2f}; calibrate them with train-calibration and fuse, on data like these trials"
            ]
    return []


def _curve_figures(curve: ErrorCurve, costs: CostSettings, settings: EvalSettings) -> dict[str, float]:
    lowest = np.array([curve.min_dcf(point) for point in costs.operating_points])
    return {
        "eer": 100 * curve.eer(settings.eer_method),
        "min_dcf": float(np.mean(lowest / list(map(default_cost, costs.operating_points)))),
        "min_dcf_x100": float(100 * lowest.mean()),
    }


def linked_speakers(models: Column, tests: Column, is_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A speaker number for each model and each test. Whatever a chain of target trials links is one speaker."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # One numbering for both sides: in VoxCeleb lists an utterance is a model in one trial and a test in another.
    shared = match_names(tests.names, models.names)
    size = len(models.names) + len(tests.names)
    nodes = np.where(shared >= 0, shared, np.arange(len(models.names), size))
    ends = models.codes[is_target], nodes[tests.codes[is_target]]
    links = coo_array((np.ones(is_target.sum()), ends), shape=(size, size))
    _, speakers = connected_components(links, directed=False)
    return speakers[: len(models.names)], speakers[nodes]


def resample(
    systems: Sequence[np.ndarray],
    is_target: np.ndarray,
    speakers: tuple[np.ndarray, np.ndarray],
    costs: CostSettings,
    settings: EvalSettings,
) -> dict[str, np.ndarray]:
    """(draws, systems) values of `eer` and `min_dcf`. All systems meet the same draws, so they can be paired.

    Speakers are drawn with replacement; a trial between two speakers counts once for each pair of their copies.
    """
    present, sides = np.unique(np.concatenate(speakers), return_inverse=True)
    first, second = np.split(sides, 2)
    bins = [ErrorCurve.bins(scores, is_target) for scores in systems]
    split = [(codes[is_target], codes[~is_target], codes.max() + 2) for codes in bins]
    of_targets, left, right = first[is_target], first[~is_target], second[~is_target]
    random = np.random.default_rng(settings.seed)
    draws = []
    for _ in range(settings.bootstrap):
        drawn = random.integers(len(present), size=len(present))
        copies = np.bincount(drawn, minlength=len(present)).astype(float)
        target_weights = copies[of_targets]
        other_weights = copies[left] * copies[right]
        if target_weights.any() and other_weights.any():
            curves = (
                ErrorCurve(np.bincount(targets, target_weights, size), np.bincount(others, other_weights, size))
                for targets, others, size in split
            )
            draws.append([_curve_figures(curve, costs, settings) for curve in curves])
    return {name: np.array([[figures[name] for figures in draw] for draw in draws]) for name in ("eer", "min_dcf")}


def interval(draws: np.ndarray) -> list[float]:
    return np.percentile(draws, [2.5, 97.5]).tolist()
