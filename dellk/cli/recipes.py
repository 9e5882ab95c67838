"""Commands that the recipes call."""

import click

from dellk.cli.command import arguments, command


@click.command(
    "read-settings", context_settings={"allow_interspersed_args": False},
    epilog='\b\nExample:\n  eval "$(dellk read-settings --defaults conf/paper.conf -- "$@")"',
)  # fmt: skip
@click.option("--defaults", multiple=True, required=True, metavar="FILE", help="The settings that there are.")
@click.argument("words", nargs=-1, metavar="-- [--conf FILE] [--SETTING VALUE]... DATA EXP")
def read_settings(defaults: tuple[str, ...], words: tuple[str, ...]) -> None:
    """Check a recipe's arguments, and print them for the shell.

    A setting whose default is a number, true or false takes only such a value.
    """
    from dellk.steps.recipe_settings import read_settings

    click.echo(read_settings(defaults, words).encode(errors="surrogateescape"), nl=False)


@command("make-lists", example="dellk make-lists data exp/lists")
@arguments("DATA", "DIR>")
def make_lists(data: str, output: str) -> None:
    """Derive the lists that a recipe works from.

    DATA has train/, test/ and trials. A background, a cohort and the models are derived where it lacks them. DIR/all
    lists every utterance once, DIR/evaluated those of the trials, and each part gets an utt2spk.
    """
    from dellk.steps.lists import make_lists

    make_lists(data, output)


@command("make-manifest", example="dellk make-manifest exp/scores/eslr+gsv.txt exp/system.json")
@arguments("SCORES", "MANIFEST>")
def make_manifest(scores: str, output: str) -> None:
    """List the stages that made a score file, for export."""
    from dellk.steps.export import make_manifest

    make_manifest(scores, output)


COMMANDS = [read_settings, make_lists, make_manifest]
