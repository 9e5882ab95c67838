"""format-scores: the layouts that evaluations want their submissions in."""

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.errors import DellkError, log
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_trials, split_side, write_columns
from dellk.io.store.atomic import open_output
from dellk.io.store.kinds import LIST, SCORES, TEXT
from dellk.reporting.joined import scores_for
from dellk.scoring.trials import Column, kaldi_spelling

# Each evaluation's core condition: the type of training, until 2008 whether models adapt, and the type of test.
_CORE_TESTS = {"sre06": "1conv4w n 1conv4w", "sre08": "short2 n short3", "sre10": "core core"}
_HEADERS = {
    "sre16": b"modelid\tsegment\tside\tLLR\n",
    "sre18": b"modelid\tsegmentid\tside\tLLR\n",
    "sre21": b"modelid\tsegmentid\tLLR\n",
}


@command(
    "format-scores",
    writes={SCORES, TEXT, LIST},
    example="dellk format-scores --layout sre18 llrs.txt trials.tsv submission.tsv",
)
@arguments("SCORES", "TRIALS", "OUT>")
@click.option("--layout", required=True, type=click.Choice([*_CORE_TESTS, *_HEADERS, "voxsrc"]))
@click.option("--threshold", type=float, help="For sre06 to sre10: scores from here up get the decision t.")
@click.option("--test-type", help="For sre06 to sre10: the first fields, if not those of the core test.")
def format_scores(
    scores: str,
    trials: str,
    output: str,
    layout: str,
    threshold: float | None,
    test_type: str | None,
    columns: ListSettings,
) -> None:
    """The lines follow the order of TRIALS and its spelling of the ids."""
    listed = read_trials(trials, ["sex", "gender"], columns=columns)
    values, _, _ = scores_for(listed, scores, "score them first", columns)
    parts = zip(*map(split_side, listed.tests.names), strict=True)
    segments, sides = (Column(list(names), listed.tests.codes) for names in parts)
    with open_output(output) as file:
        if layout == "voxsrc":
            write_columns(file, [_in_unit_range(values), listed.models, listed.tests])
        elif layout in _HEADERS:
            file.write(_HEADERS[layout])
            tests = [segments] if layout == "sre21" else [segments, sides]
            write_columns(file, [listed.models, *tests, values], "\t")
        else:
            sex = listed.conditions.get("sex") or listed.conditions.get("gender")
            if threshold is None or sex is None:
                raise DellkError(f"--layout {layout} needs --threshold, and a trial list with sexes, such as an .ndx")
            core = _CORE_TESTS[layout]
            test_type = test_type or core
            if len(test_type.split()) != len(core.split()):
                raise DellkError(f"--test-type needs {len(core.split())} words for {layout}, as in '{core}'")
            sex = Column([name[:1].lower() for name in sex.names], sex.codes)
            fixed = Column([test_type], np.zeros(len(listed), np.int8))
            bare = Column([kaldi_spelling(name.rpartition("/")[2]) for name in segments.names], segments.codes)
            decisions = Column(["f", "t"], (values >= threshold).astype(np.int8))
            write_columns(file, [fixed, sex, listed.models, bare, sides, decisions, values])


def _in_unit_range(scores: np.ndarray) -> np.ndarray:
    """Ranks keep the order and the ties exactly, where a sigmoid would round large scores to one value."""
    if scores.min() >= 0 and scores.max() <= 1:
        return scores
    log.info("VoxSRC takes scores from 0 to 1, so they are replaced by their ranks, which changes no error rate")
    levels, ranks = np.unique(scores, return_inverse=True)
    return ranks / max(len(levels) - 1, 1)
