"""format-scores: the layouts that evaluations want their submissions in."""

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.errors import DellkError
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.trial_files import read_trials, split_side, write_columns
from dellk.io.store.atomic import open_output
from dellk.reporting.joined import scores_for
from dellk.scoring.trials import Column, kaldi_spelling

# Each evaluation's core condition: the type of training, until 2008 whether models adapt, and the type of test.
_CORE_TESTS = {"sre06": "1conv4w n 1conv4w", "sre08": "short2 n short3", "sre10": "core core"}


def _format_scores(
    source: str,
    trials_source: str,
    target: str,
    layout: str,
    threshold: float | None,
    test_type: str | None,
    columns: ListSettings,
) -> None:
    """In the order of the trial list, with its spelling of the ids."""
    trials = read_trials(trials_source, ["sex", "gender"], columns=columns)
    scores, _, _ = scores_for(trials, source, "score them first", columns=columns)
    segment_names, side_names = map(list, zip(*map(split_side, trials.tests.names), strict=True))
    segments, sides = Column(segment_names, trials.tests.codes), Column(side_names, trials.tests.codes)
    with open_output(target) as file:
        if layout == "voxsrc":
            write_columns(file, [scores, trials.models, trials.tests])
        elif layout == "sre21":
            file.write(b"modelid\tsegmentid\tLLR\n")
            write_columns(file, [trials.models, segments, scores], "\t")
        elif layout in ("sre16", "sre18"):
            file.write(f"modelid\t{'segment' if layout == 'sre16' else 'segmentid'}\tside\tLLR\n".encode())
            write_columns(file, [trials.models, segments, sides, scores], "\t")
        else:
            sex = trials.conditions.get("sex") or trials.conditions.get("gender")
            if threshold is None or sex is None:
                raise DellkError(f"--layout {layout} needs --threshold, and a trial list with sexes, such as an .ndx")
            core = _CORE_TESTS[layout]
            if len((test_type := test_type or core).split()) != len(core.split()):
                raise DellkError(f"--test-type needs {len(core.split())} words for {layout}, as in '{core}'")
            sex = Column([name[:1].lower() for name in sex.names], sex.codes)
            fixed = Column([test_type], np.zeros(len(trials), np.int8))
            bare = Column([kaldi_spelling(name.rpartition("/")[2]) for name in segment_names], segments.codes)
            decisions = Column(["f", "t"], (scores >= threshold).astype(np.int8))
            write_columns(file, [fixed, sex, trials.models, bare, sides, decisions, scores])


@command("format-scores", example="dellk format-scores --layout sre18 llrs.txt trials.tsv submission.tsv")
@arguments("SCORES", "TRIALS", "OUT>")
@click.option(
    "--layout", required=True, type=click.Choice(["sre06", "sre08", "sre10", "sre16", "sre18", "sre21", "voxsrc"])
)
@click.option("--threshold", type=float, help="sre06 to sre10: scores from here up get the decision t.")
@click.option("--test-type", help="sre06 to sre10: the first fields, if not those of the core test.")
def format_scores(
    scores: str,
    trials: str,
    output: str,
    layout: str,
    threshold: float | None,
    test_type: str | None,
    columns: ListSettings,
) -> None:
    _format_scores(scores, trials, output, layout, threshold, test_type, columns=columns)
