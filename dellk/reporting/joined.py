"""Scores and labels in the order of a trial list."""

from collections.abc import Mapping, Sequence

import numpy as np

from dellk.errors import DellkError, log, some
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_recorded_scores
from dellk.io.store.records import Record
from dellk.scoring.trials import Trials, join, match_names


def looked_up[Item](names: Sequence[str], items: Mapping[str, Item]) -> list[Item | None]:
    """The item whose id matches each name, or None."""
    values = [*items.values(), None]
    return [values[place] for place in match_names(names, list(items))]


def scores_for(
    trials: Trials, source: str, remedy: str | None, columns: ListSettings
) -> tuple[np.ndarray, Record, int]:
    """A file's scores in the order of `trials`, its record, and how many more trials it has.

    A missing trial is refused with the remedy or, without one, gets NaN.
    """
    scored, scores, record = read_recorded_scores(source, columns=columns)
    rows = join(trials, scored)
    missing = np.flatnonzero(rows < 0)
    if len(missing):
        problem = (
            f"{source} lacks {len(missing)} of the {len(trials)} trials in {trials.source}: {trials.describe(missing)}"
        )
        if record.failed:
            problem += f" (skipped earlier: {some(record.failed)})"
        if len(missing) == len(trials):
            remedy = "check that both use the same ids, with the model first"
        if remedy:
            raise DellkError(f"{problem}; {remedy}")
        log.warning("%s", problem)
    ordered = scores[rows]
    ordered[missing] = np.nan
    return ordered, record, len(scored) - len(trials) + len(missing)
