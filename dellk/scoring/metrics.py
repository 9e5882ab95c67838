"""The figures of one system, and their uncertainty from resampling speakers."""

from collections.abc import Sequence

import numpy as np

from dellk.scoring.curve import ErrorCurve, actual_dcf, cllr, default_cost
from dellk.scoring.trials import Column, match_names
from dellk.settings.scoring import CostSettings, EvalSettings


def evaluate(
    scores: np.ndarray, is_target: np.ndarray, costs: CostSettings | None = None, settings: EvalSettings | None = None
) -> dict[str, float]:
    """`eer` is a percentage; `min_dcf` and `act_dcf` are normalised, and `min_dcf_x100` is the paper's measure."""
    scores, is_target = np.asarray(scores), np.asarray(is_target, bool)
    costs, settings = costs or CostSettings(), settings or EvalSettings()
    curve = ErrorCurve.from_scores(scores, is_target)
    figures = _curve_figures(curve, costs, settings)
    if settings.llr:
        actual = [actual_dcf(scores, is_target, point) / default_cost(point) for point in costs.operating_points]
        figures |= {"act_dcf": float(np.mean(actual)), "cllr": cllr(scores, is_target), "min_cllr": curve.min_cllr()}
    return figures | {"targets": int(is_target.sum()), "nontargets": int((~is_target).sum())}


def _curve_figures(curve: ErrorCurve, costs: CostSettings, settings: EvalSettings) -> dict[str, float]:
    lowest = np.array([curve.min_dcf(point) for point in costs.operating_points])
    return {
        "eer": 100 * curve.eer(settings.eer_method),
        "min_dcf": float(np.mean(lowest / [default_cost(point) for point in costs.operating_points])),
        "min_dcf_x100": float(100 * lowest.mean()),
    }


def linked_speakers(models: Column, tests: Column, is_target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A speaker number for each model and each test. Whatever a chain of target trials links is one speaker."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # One numbering for both sides: in VoxCeleb lists an utterance is a model in one trial and a test in another.
    shared, size = match_names(tests.names, models.names), len(models.names) + len(tests.names)
    nodes = np.where(shared >= 0, shared, np.arange(len(models.names), size))
    ends = models.codes[is_target], nodes[tests.codes[is_target]]
    speakers = connected_components(coo_array((np.ones(is_target.sum()), ends), shape=(size, size)), directed=False)[1]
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
    split = [(each[is_target], each[~is_target], each.max() + 2) for each in bins]
    own, left, right = first[is_target], first[~is_target], second[~is_target]
    random, draws = np.random.default_rng(settings.seed), []
    for _ in range(settings.bootstrap):
        copies = np.bincount(random.integers(len(present), size=len(present)), minlength=len(present)).astype(float)
        weights = copies[own], copies[left] * copies[right]
        if weights[0].any() and weights[1].any():
            curves = (
                ErrorCurve(np.bincount(targets, weights[0], size), np.bincount(others, weights[1], size))
                for targets, others, size in split
            )
            draws.append([_curve_figures(curve, costs, settings) for curve in curves])
    return {name: np.array([[one[name] for one in draw] for draw in draws]) for name in ("eer", "min_dcf")}


def interval(draws: np.ndarray) -> list[float]:
    return [float(end) for end in np.percentile(draws, [2.5, 97.5])]
