"""run: start a job array."""

import click

from dellk.commands.command import command
from dellk.commands.options import option
from dellk.launch.run import launch
from dellk.settings.launch import LaunchSettings


@command(
    "run",
    context_settings={"allow_interspersed_args": False},
    example="dellk run --slurm --mem 2G JOB=1:8 log/mfcc.JOB.log dellk extract-mfcc --job JOB/8 data feats.JOB.ark",
)
@click.argument("words", nargs=-1, required=True, metavar="[JOB=1:N] LOG COMMAND...")
@option(
    "--sbatch",
    "OPTION",
    "Slurm: any option of sbatch, for a config file. On the command line, give it as it is: --qos high.",
    multiple=True,
)
def run_array(words: tuple[str, ...], sbatch: tuple[str, ...], settings: LaunchSettings) -> None:
    """JOB is replaced by the task's number in LOG and COMMAND. Unlike in run.pl, each word stays text, unless the whole
    word is one of | || && ; < > >> 2> 2>> 2>&1. So redirect with '>' out, not '>out', and use bash -c for more.
    """
    launch(words, settings, sbatch)
