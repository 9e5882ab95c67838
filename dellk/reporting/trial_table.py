"""One system's trials as a table. Every figure and finding of the report is a selection or a grouping of its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dellk.scoring.curve import ErrorCurve
from dellk.scoring.trials import Column

ERROR_COLUMNS = {
    "misses": ("misses", "d"),
    "targets": ("targets", "d"),
    "miss_rate": ("miss %", ".1f"),
    "false_alarms": ("false alarms", "d"),
    "nontargets": ("nontargets", "d"),
    "false_alarm_rate": ("false alarm %", ".2f"),
}


@dataclass(frozen=True, eq=False)
class TrialTable:
    models: Column
    tests: Column
    is_target: np.ndarray
    scores: np.ndarray
    threshold: float = 0.0  # the lowest score that is accepted

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> TrialTable:
        return TrialTable(self.models[rows], self.tests[rows], self.is_target[rows], self.scores[rows], self.threshold)

    @cached_property
    def targets(self) -> TrialTable:
        return self[self.is_target]

    @cached_property
    def nontargets(self) -> TrialTable:
        return self[~self.is_target]

    @cached_property
    def wrong(self) -> np.ndarray:
        return (self.scores >= self.threshold) != self.is_target

    @property
    def has_both_classes(self) -> bool:
        return 0 < len(self.targets) < len(self)

    def curve(self) -> ErrorCurve:
        return ErrorCurve.from_scores(self.scores, self.is_target)

    def eer(self) -> float | None:
        """In percent."""
        return 100 * self.curve().eer() if self.has_both_classes else None

    def errors(self) -> dict[str, Any]:
        """The cells of `ERROR_COLUMNS`."""
        targets = len(self.targets)
        nontargets = len(self) - targets
        misses = int(self.targets.wrong.sum())
        false_alarms = int(self.wrong.sum()) - misses
        return {
            "misses": misses,
            "targets": targets,
            "miss_rate": 100 * misses / targets if targets else None,
            "false_alarms": false_alarms,
            "nontargets": nontargets,
            "false_alarm_rate": 100 * false_alarms / nontargets if nontargets else None,
        }
