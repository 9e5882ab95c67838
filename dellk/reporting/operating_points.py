"""Thresholds, and the errors made at them."""

from typing import SupportsInt

import numpy as np

from dellk.reporting.results import Figures, ResultTable, System
from dellk.scoring.curve import bayes_threshold, default_cost, detection_cost, equal_error_threshold, target_levels
from dellk.settings.scoring import CostSettings

ERROR_COLUMNS = {
    "misses": ("misses", "d"),
    "targets": ("targets", "d"),
    "miss_rate": ("miss %", ".1f"),
    "false_alarms": ("false alarms", "d"),
    "nontargets": ("nontargets", "d"),
    "false_alarm_rate": ("false alarm %", ".2f"),
}


def operating_point_table(systems: list[System], costs: CostSettings) -> ResultTable:
    rows, points = [], costs.operating_points
    for system in systems:
        levels, miss, false_alarm = target_levels(system.scores, system.is_target)
        thresholds = {"equal error rate": equal_error_threshold(system.scores, system.is_target)}
        for point in points:
            prior = f", Ptarget {point[0]:g}" if len(points) > 1 else ""
            thresholds[f"lowest cost{prior}"] = float(levels[np.argmin(detection_cost(miss, false_alarm, point))])
            if system.calibrated:
                thresholds[f"Bayes decision{prior}"] = bayes_threshold(point)
        for name, threshold in thresholds.items():
            errors = count_errors(system.is_target, (system.scores >= threshold) != system.is_target)
            rates = np.array(errors["miss_rate"] / 100), np.array(errors["false_alarm_rate"] / 100)
            cost = np.mean([detection_cost(*rates, point) / default_cost(point) for point in points])
            shown = threshold if np.isfinite(threshold) else None
            rows.append({"system": system.name, "point": name, "threshold": shown, "dcf": float(cost)} | errors)
    columns = {"system": ("system", "s"), "point": ("point", "s"), "threshold": ("threshold", ".4g")}
    columns |= {key: column for key, column in ERROR_COLUMNS.items() if "targets" not in key} | {"dcf": ("DCF", ".4f")}
    note = (
        "Scores from the threshold up are accepted, and with no threshold none is. Only a Bayes decision is set "
        "without these trials' labels, so expect the other thresholds to do worse on new speakers."
    )
    return ResultTable("Operating points", columns, rows, note)


def count_errors(is_target: np.ndarray, wrong: np.ndarray) -> Figures:
    return error_figures(*map(np.count_nonzero, (wrong & is_target, is_target, wrong & ~is_target, ~is_target)))


def error_figures(*counts: SupportsInt) -> Figures:
    misses, targets, false_alarms, nontargets = map(int, counts)
    rates = 100 * misses / targets if targets else None, 100 * false_alarms / nontargets if nontargets else None
    return dict(zip(ERROR_COLUMNS, (misses, targets, rates[0], false_alarms, nontargets, rates[1]), strict=True))
