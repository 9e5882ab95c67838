"""Thresholds, and the errors made at them."""

from typing import Any, SupportsInt

import numpy as np

from dellk.reporting.results import System, Table
from dellk.scoring.curve import bayes_threshold, default_cost, detection_cost, target_levels
from dellk.settings.scoring import CostSettings

ERROR_COLUMNS = {
    "misses": ("misses", "d"),
    "targets": ("of", "d"),
    "miss_rate": ("miss %", ".1f"),
    "false_alarms": ("false alarms", "d"),
    "nontargets": ("of", "d"),
    "false_alarm_rate": ("false alarm %", ".2f"),
}


def equal_error_threshold(levels: np.ndarray, miss: np.ndarray, false_alarm: np.ndarray) -> float:
    return float(levels[np.argmin(np.maximum(miss, false_alarm)[:-1])])


def operating_point_table(systems: list[System], costs: CostSettings) -> Table:
    rows = []
    for system in systems:
        levels, miss, false_alarm = target_levels(system.scores, system.is_target)
        thresholds = {"equal error rate": equal_error_threshold(levels, miss, false_alarm)}
        for point in costs.operating_points:
            prior = f", Ptarget {point[0]:g}" * (len(costs.operating_points) > 1)
            thresholds[f"lowest cost{prior}"] = float(levels[np.argmin(detection_cost(miss, false_alarm, point))])
            if system.calibrated:
                thresholds[f"Bayes decision{prior}"] = bayes_threshold(point)
        for name, threshold in thresholds.items():
            errors = count_errors(system.is_target, (system.scores >= threshold) != system.is_target)
            rates = np.array(errors["miss_rate"] / 100), np.array(errors["false_alarm_rate"] / 100)
            cost = np.mean([detection_cost(*rates, point) / default_cost(point) for point in costs.operating_points])
            shown = threshold if np.isfinite(threshold) else None
            rows.append({"system": system.name, "point": name, "threshold": shown, "dcf": float(cost)} | errors)
    columns = {"system": ("system", "s"), "point": ("point", "s"), "threshold": ("threshold", ".4g")}
    columns |= {key: column for key, column in ERROR_COLUMNS.items() if column[0] != "of"} | {"dcf": ("DCF", ".4f")}
    note = (
        "Scores from the threshold up are accepted; with no threshold, none is. Only a Bayes decision is set without "
        "these trials' labels, so expect the other thresholds to do worse on new speakers."
    )
    return Table("Operating points", columns, rows, note)


def count_errors(is_target: np.ndarray, wrong: np.ndarray) -> dict[str, Any]:
    return error_figures(*map(np.count_nonzero, (wrong & is_target, is_target, wrong & ~is_target, ~is_target)))


def error_figures(*counts: SupportsInt) -> dict[str, Any]:
    misses, targets, false_alarms, nontargets = map(int, counts)
    rates = 100 * misses / targets if targets else None, 100 * false_alarms / nontargets if nontargets else None
    return dict(zip(ERROR_COLUMNS, (misses, targets, rates[0], false_alarms, nontargets, rates[1]), strict=True))
