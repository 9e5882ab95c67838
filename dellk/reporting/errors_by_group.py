"""One system's errors: by speaker, session and duration, and its worst trials."""

from itertools import pairwise

import numpy as np

from dellk.reporting.excerpts import Excerpts
from dellk.reporting.results import Figures, ResultTable, System
from dellk.reporting.sides import Level, Sides
from dellk.reporting.trial_table import ERROR_COLUMNS, TrialTable

_ROWS = 10
_DURATION_EDGES = (0, 1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 60, 120, 300, np.inf)
_TRIAL_COLUMNS = {
    "model": ("model", "s"),
    "test": ("test", "s"),
    "score": ("score", ".4g"),
    "model_files": ("enrolment audio", "s"),
    "test_file": ("test audio", "s"),
}


def worst_groups(trials: TrialTable, level: Level) -> ResultTable:
    """In order of what each group adds to the miss rate and the false-alarm rate together."""
    harm = np.sum([level.of(part).totals(part.wrong) / len(part) for part in (trials.targets, trials.nontargets)], 0)
    rows = [
        level.cells(group) | trials[level.holds(trials, group)].errors()
        for group in np.argsort(-harm, kind="stable")[:_ROWS]
        if harm[group]
    ]
    columns = {"recording": (level.noun, "s"), "speaker": ("speaker", "s"), **ERROR_COLUMNS, "files": ("audio", "s")}
    note = f"These are the worst of {len(level.names)} {level.noun}s. A trial counts for both of its sides."
    return ResultTable(f"Errors by {level.noun}", columns, rows, note)


def worst_trials(title: str, trials: TrialTable, sides: Sides) -> ResultTable:
    """Of trials of one class, the errors that lie farthest from the threshold."""
    errors = trials[trials.wrong]
    worst = errors[np.argsort(-abs(errors.scores - errors.threshold), kind="stable")[:_ROWS]]
    rows = [
        {
            "model": worst.models.names[model],
            "test": worst.tests.names[test],
            "score": float(score),
            "model_files": Excerpts.of(sides.enrolments[model]),
            "test_file": Excerpts.of([sides.tests[test]]),
        }
        for model, test, score in zip(worst.models.codes, worst.tests.codes, worst.scores, strict=True)
    ]
    return ResultTable(title, _TRIAL_COLUMNS, rows)


def duration_tables(name: str, trials: TrialTable, sides: Sides, systems: list[System]) -> dict[str, ResultTable]:
    """Every system's EER in each band of the test's duration, and the named system's errors there."""
    seconds = np.round([test.seconds or -1 for test in sides.tests], 3)
    rows = []
    eers: list[Figures] = [{"system": system.name} for system in systems]
    eer_columns = {"system": ("system", "s")}
    for low, high in pairwise(_DURATION_EDGES):
        in_band = (low <= seconds) & (seconds < high)
        if not in_band.any():
            continue
        band = f"{low} to {high}" if high < np.inf else f"from {low}"
        chosen = trials[in_band[trials.tests.codes]]
        rows.append({"seconds": band, "tests": int(in_band.sum()), **chosen.errors(), "eer": chosen.eer()})
        eer_columns[band] = (f"{band} s", ".2f")
        for system, row in zip(systems, eers, strict=True):
            row[band] = system.scored[in_band[system.scored.tests.codes]].eer()
    columns = {"seconds": ("seconds", "s"), "tests": ("tests", "d"), **ERROR_COLUMNS, "eer": ("EER %", ".2f")}
    note = (
        f"The duration is known for {(seconds >= 0).sum()} of the {len(seconds)} tests, and includes silence. Errors "
        "are counted at the one threshold of all trials, while each EER has a threshold for its band."
    )
    return {
        "eer_by_duration": ResultTable("EER (%) by the test's duration", eer_columns, eers if rows else []),
        "by_duration": ResultTable(f"Errors of {name} by the test's duration", columns, rows, note),
    }
