"""train."""

from contextlib import suppress
from pathlib import Path

import click

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option
from dellk.settings.base import Run
from dellk.settings.training import TrainSettings
from dellk.training.recipe import Stopped, run_recipe


@command("train", skips=True, example="dellk train --network campplus.network data exp/best")
@arguments("DATA", "EXP")
@click.option("--network", metavar="NETWORK", help="Start from this imported network's embeddings.")
@channel_option
def train(data: str, exp: str, network: str | None, channel: int | None, settings: TrainSettings, run: Run) -> None:
    """This is recipes/best. DATA has train/, test/ and trials. Cross-validation on the training speakers weighs the
    extractors and their back ends in a fusion. EXP gets the scores, a report, and a model for export. After an
    interruption, the same command goes on.
    """
    with suppress(Stopped):
        run_recipe(data, exp, network or None, settings, channel, run)
        click.echo(Path(exp, "results.txt").read_text(), nl=False)
