"""validate and make-lists: the first steps of every recipe."""

import gc
from functools import partial

import click

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option
from dellk.io.lists.declared import ListSettings
from dellk.io.lists.experiment import write_experiment_lists
from dellk.io.lists.validation import validate_data
from dellk.settings.base import Run


@command("validate", example="dellk validate data")
@arguments("DATA")
@click.option("--skip-failed", is_flag=True, help="Only warn of audio and features that are missing or unusable.")
@click.option(
    "--model", metavar="MODEL", help="Also listen for copies, mislabelled audio, and one voice under two names."
)
@channel_option
def validate(data: str, model: str | None, channel: int | None, run: Run, columns: ListSettings) -> None:
    """DATA has train/, test/ and trials, and may have enroll/, background/ and cohort/. The command finds duplicate and
    unknown ids, missing or unreadable audio, and evaluation speakers or recordings in the training parts.
    """
    listen = None
    if model:  # these are slow to import, and every recipe starts here
        from dellk.commands.data.voice_checks import heard_problems
        from dellk.deploy.files import load_verifier

        listen = partial(heard_problems, load_verifier(model, verify_only=True), channel, run.threads)
    else:
        gc.disable()  # searching a million rows for cycles takes a seventh of the time
    try:
        validate_data(data, run.skip_failed, columns, channel, run.threads, listen)
    finally:
        gc.enable()


@command("make-lists", example="dellk make-lists data exp/lists")
@arguments("DATA", "DIR>")
def make_lists(data: str, output: str, columns: ListSettings) -> None:
    """DATA has train/, test/ and trials. A background, a cohort and the models are derived where it lacks them. DIR/all
    lists every utterance once, DIR/evaluated lists those of the trials, and each part gets an utt2spk.
    """
    write_experiment_lists(data, output, columns)
