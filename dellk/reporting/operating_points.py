"""Thresholds, and the errors made at them."""

from dataclasses import replace

import numpy as np

from dellk.reporting.results import ResultTable, System
from dellk.reporting.trial_table import ERROR_COLUMNS
from dellk.scoring.curve import bayes_threshold, default_cost, detection_cost, equal_error_threshold, target_levels
from dellk.settings.scoring import CostSettings

_COLUMNS = {
    "system": ("system", "s"),
    "point": ("point", "s"),
    "threshold": ("threshold", ".4g"),
    **{key: column for key, column in ERROR_COLUMNS.items() if "targets" not in key},
    "dcf": ("DCF", ".4f"),
}


def operating_point_table(systems: list[System], costs: CostSettings) -> ResultTable:
    points = costs.operating_points
    rows = []
    for system in systems:
        trials = system.trials
        levels, misses, false_alarms = target_levels(trials.scores, trials.is_target)
        thresholds = {"equal error rate": equal_error_threshold(trials.scores, trials.is_target)}
        for point in points:
            prior = f", Ptarget {point[0]:g}" if len(points) > 1 else ""
            thresholds[f"lowest cost{prior}"] = float(levels[detection_cost(misses, false_alarms, point).argmin()])
            if system.calibrated:
                thresholds[f"Bayes decision{prior}"] = bayes_threshold(point)
        for name, threshold in thresholds.items():
            errors = replace(trials, threshold=threshold).errors()
            miss = errors["miss_rate"] / 100
            false_alarm = errors["false_alarm_rate"] / 100
            cost = np.mean([detection_cost(miss, false_alarm, point) / default_cost(point) for point in points])
            shown = threshold if np.isfinite(threshold) else None
            rows.append({"system": system.name, "point": name, "threshold": shown, "dcf": cost, **errors})
    note = (
        "A trial is accepted if its score is at least the threshold. A row without a threshold rejects every trial. "
        "Only the Bayes threshold was set without these trials' labels, so expect the others to do worse on new "
        "speakers."
    )
    return ResultTable("Operating points", _COLUMNS, rows, note)
