"""Commands on files of any kind, and the launcher."""

import click

from dellk.cli.command import arguments, command
from dellk.cli.scores import json_option
from dellk.settings.base import Run
from dellk.settings.launch import LaunchSettings


@command("copy", shards=True, example="dellk copy scp:feats.scp ark,t:-\n  dellk copy ubm final.dubm")
@arguments("SOURCE", "TARGET>")
@click.option(
    "--format", "form", type=click.Choice(["dellk", "kaldi", "kaldi-text"]),
    help="For a UBM, NAP, PLDA or transform. [default: kaldi if TARGET ends in .dubm, .mdl, .mat or .vec]",
)  # fmt: skip
@click.option("--keys", metavar="FILE", help="Copy only the entries named in this file's first column.")
def copy(source: str, output: str, form: str | None, keys: str | None, run: Run) -> None:
    """Copy or convert a table, a model or scores."""
    from dellk.steps.copy import copy

    copy(source, output, form, keys, run)


@command("info", output=None, example="dellk info ubm")
@arguments("FILE")
@json_option
def info(file: str, as_json: bool) -> None:
    """Say what a file holds and what made it."""
    from dellk.steps.info import info

    info(file, as_json)


@command("merge", skips=True, example="dellk merge feats.*.ark feats.scp")
@arguments("SHARDS...", "MERGED>")
@click.option("--keys", metavar="FILE", help="Keep only the entries named in this file's first column.")
@click.option("--folds", is_flag=True, help="Join the scores of held-out folds, whose back ends differ.")
def merge(shards: tuple[str, ...], output: str, keys: str | None, folds: bool, run: Run) -> None:
    """Join the tables or scores of a job array.

    Missing shards and duplicate keys are refused. A MERGED that ends in .scp points into the shards, without copying.
    """
    from dellk.steps.merge import merge

    merge(shards, output, run, keys, folds)


@command(
    "run", output=None, context_settings={"allow_interspersed_args": False},
    example="dellk run --slurm --mem 2G JOB=1:8 log/mfcc.JOB.log dellk extract-mfcc --job JOB/8 data feats.JOB.ark",
)  # fmt: skip
@click.argument("words", nargs=-1, required=True, metavar="[JOB=1:N] LOG COMMAND...")
@click.option(
    "--sbatch", multiple=True, metavar="OPTION",
    help="Slurm: any option of sbatch, for a config file. On the command line, give it as it is: --qos high.",
)  # fmt: skip
def run_array(words: tuple[str, ...], sbatch: tuple[str, ...], settings: LaunchSettings) -> None:
    """Run a job array here or on Slurm, with the arguments of Kaldi's run.pl.

    JOB is replaced by the task's number in LOG and COMMAND. Unlike in run.pl, each word stays text, unless the whole
    word is one of | || && ; < > >> 2> 2>> 2>&1. So redirect with '>' out, not '>out', and use bash -c for more.
    """
    from dellk.runner.launch import launch

    launch(words, settings, sbatch)


COMMANDS = [copy, info, merge, run_array]
