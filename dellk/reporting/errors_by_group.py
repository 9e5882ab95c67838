"""One system's errors at its equal error rate: by speaker, session and duration, and its worst trials."""

from dataclasses import dataclass, replace

import numpy as np

from dellk.io.lists.data_dir import Utterance
from dellk.reporting.excerpts import Excerpts
from dellk.reporting.operating_points import ERROR_COLUMNS, count_errors, error_figures
from dellk.reporting.results import Figures, ResultTable, System
from dellk.reporting.sides import Level, Sides
from dellk.scoring.curve import ErrorCurve

_ROWS = 10
_DURATION_EDGES = np.array([0, 1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 60, 120, 300, np.inf])


@dataclass(frozen=True, eq=False)
class Outcome:
    """The scored trials of one system, decided at a threshold."""

    sides: Sides
    scores: np.ndarray
    is_target: np.ndarray
    threshold: float
    wrong: np.ndarray


def eer_percent(scores: np.ndarray, is_target: np.ndarray) -> float | None:
    """None unless there are trials of both classes."""
    if is_target.all() or not is_target.any():
        return None
    return 100 * ErrorCurve.from_scores(scores, is_target).eer()


def group_cells(level: Level, group: int) -> Figures:
    """Programs know the first cell as `recording`, whether it names a session or an utterance."""
    audio: list[Utterance] = list(level.audio[group])
    if level.noun == "session":
        audio = [replace(utterance, start=0.0, end=None) for utterance in audio]
    return {"recording": level.groups.names[group], "speaker": level.speakers[group], "files": Excerpts.of(audio)}


def worst_groups(outcome: Outcome, level: Level) -> ResultTable:
    """In order of what each group adds to the miss rate and the false-alarm rate together."""
    is_target, wrong, groups = outcome.is_target, outcome.wrong, level.groups
    kinds = wrong & is_target, is_target, wrong & ~is_target, ~is_target
    counts = np.array([groups[trials].totals() for trials in kinds])
    harm = counts[0] / is_target.sum() + counts[2] / (~is_target).sum()
    worst = [group for group in np.argsort(-harm, kind="stable")[:_ROWS] if harm[group]]
    rows = []
    for group in worst:
        cells = {"speaker": groups.names[group]} if level.noun == "speaker" else group_cells(level, group)
        rows.append(cells | error_figures(*counts[:, group]))
    columns = {"recording": (level.noun, "s"), "speaker": ("speaker", "s")} | ERROR_COLUMNS | {"files": ("audio", "s")}
    note = f"These are the worst of {len(groups.names)} {level.noun}s. A trial counts for both of its sides."
    return ResultTable(f"Errors by {level.noun}", columns, rows, note)


def worst_trials(outcome: Outcome, system: System, targets: bool) -> ResultTable:
    errors = np.flatnonzero(outcome.wrong & (outcome.is_target == targets))
    worst = errors[np.argsort(outcome.scores[errors] * (1 if targets else -1), kind="stable")[:_ROWS]]
    models, tests = system.models.codes[system.scored][worst], system.tests.codes[system.scored][worst]
    rows = [
        {
            "model": system.models.names[model],
            "test": system.tests.names[test],
            "score": float(score),
            "model_files": Excerpts.of(list(outcome.sides.enrolments[model])),
            "test_file": Excerpts.of([outcome.sides.tests[test]]),
        }
        for model, test, score in zip(models, tests, outcome.scores[worst], strict=True)
    ]
    columns = {"model": ("model", "s"), "test": ("test", "s"), "score": ("score", ".4g")}
    columns |= {"model_files": ("enrolment audio", "s"), "test_file": ("test audio", "s")}
    return ResultTable(f"The worst {'misses' if targets else 'false alarms'}", columns, rows)


def duration_tables(outcome: Outcome, explained: System, systems: list[System]) -> dict[str, ResultTable]:
    """Every system's EER in each band of the test's duration, and the explained system's errors there."""
    seconds = np.array([test.seconds or -1 for test in outcome.sides.tests]).round(3)
    bands = np.searchsorted(_DURATION_EDGES, seconds, "right").astype(np.int8)  # 0 where the duration is unknown
    of_trial = bands[explained.tests.codes]
    rows: list[Figures] = []
    eers: list[Figures] = [{"system": system.name} for system in systems]
    for band in np.unique(bands[bands > 0]):
        low, high = _DURATION_EDGES[band - 1 : band + 1]
        name = f"{low:g} to {high:g}" if high < np.inf else f"from {low:g}"
        for system, row in zip(systems, eers, strict=True):
            chosen = of_trial[system.scored] == band
            row[name] = eer_percent(system.scores[system.scored][chosen], system.is_target[system.scored][chosen])
            if system is explained:
                errors = count_errors(outcome.is_target[chosen], outcome.wrong[chosen])
                rows.append({"seconds": name, "tests": int((bands == band).sum())} | errors | {"eer": row[name]})
    eer_columns = {"system": ("system", "s")} | {row["seconds"]: (f"{row['seconds']} s", ".2f") for row in rows}
    columns = {"seconds": ("seconds", "s"), "tests": ("tests", "d")} | ERROR_COLUMNS | {"eer": ("EER %", ".2f")}
    note = (
        f"The duration is known for {np.count_nonzero(bands)} of the {len(bands)} tests, and includes silence. Errors "
        "are counted at the one threshold of all trials, while each EER has a threshold for its band."
    )
    return {
        "eer_by_duration": ResultTable("EER (%) by the test's duration", eer_columns, eers if rows else []),
        "by_duration": ResultTable(f"Errors of {explained.name} by the test's duration", columns, rows, note),
    }
