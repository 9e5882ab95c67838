"""What the shell recipes share with `train`: reading their settings, and their experiment's lock and results."""

import functools
import logging
import os
import re
import shlex
from collections.abc import Sequence

import click

from dellk.errors import DellkError
from dellk.io.lists.config import Parser, parse_boolean, parse_values, read_config, split_options
from dellk.parallel import granted_cores
from dellk.training.experiment import Experiment, check_for_launcher, plain_path, take_lock

# A default's form is its setting's type.
_NUMBERS = {r"\d{1,12}": "a whole number", r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?": "a number with a decimal point"}


def _read_settings(defaults: Sequence[str], words: Sequence[str]) -> str:
    """Options beat --conf, which beats the defaults."""
    known = {default.flag: default.value for path in defaults for default in read_config(path)}
    parsers: dict[str, Parser] = {flag: functools.partial(_checked, default) for flag, default in known.items()}
    options, paths = split_options(words, parsers | {"--conf": str})
    for word in paths:
        if word.startswith("--"):
            raise DellkError(f"there is no setting {word[2:]}, or it lacks its value; see --help")
    configured = [line for option in options if option.flag == "--conf" for line in read_config(option.value)]
    given = [option for option in options if option.flag != "--conf"]
    chosen = known | parse_values(configured + given, parsers)
    values = {flag[2:].replace("-", "_"): value for flag, value in chosen.items()}
    if len(paths) != 2 or not all(paths):
        raise DellkError("usage: run.sh [--conf FILE] [--SETTING VALUE]... DATA EXP")
    values["setting_names"] = " ".join(values)
    values["data"], values["exp"] = map(plain_path, paths)
    check_for_launcher(values["exp"], values.get("cmd", "dellk run"))
    return _shell_variables(values)


def _shell_variables(values: dict[str, str]) -> str:
    """Every value is quoted, so the shell takes it as text."""
    return "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())


def _checked(default: str, text: str) -> str:
    if default in ("true", "false"):
        return str(parse_boolean(text)).lower()
    for form, wanted in _NUMBERS.items():
        if re.fullmatch(form, default):
            if not re.fullmatch(form, text, re.ASCII):
                raise DellkError(f"give {wanted}")
            # One spelling for each number. To the shell, a leading zero would mean octal.
            return str(int(text) if default.isdecimal() else float(text))
    if "\n" in text:
        raise DellkError("give it on one line")
    return text


@click.command(
    "read-settings",
    context_settings={"allow_interspersed_args": False},
    epilog='\b\nExample:\n  eval "$(dellk read-settings --defaults conf/paper.conf -- "$@")"',
)
@click.option("--defaults", multiple=True, required=True, metavar="FILE", help="The settings that there are.")
@click.argument("words", nargs=-1, metavar="-- [--conf FILE] [--SETTING VALUE]... DATA EXP")
def read_settings(defaults: tuple[str, ...], words: tuple[str, ...]) -> None:
    """A setting whose default is a number, true or false takes only such a value."""
    click.echo(_read_settings(defaults, words).encode(errors="surrogateescape"), nl=False)


@click.command("lock-experiment", epilog="\b\nExample:\n  exec 9>>exp/log/lock; dellk lock-experiment exp 9")
@click.option("--recipe", help="Refuse another recipe's EXP, and print what the settings change, for the shell.")
@click.argument("exp")
@click.argument("descriptor", type=int)
@click.argument("assignments", nargs=-1, metavar="[SETTING=VALUE]...")
def lock_experiment(recipe: str | None, exp: str, descriptor: int, assignments: tuple[str, ...]) -> None:
    """The lock lasts until the calling script closes DESCRIPTOR. macOS has no flock program to do this."""
    take_lock(exp, descriptor)
    if recipe:
        experiment = Experiment(exp, _by_name(assignments), recipe=recipe)
        variables = {f"variant_of_{name}": experiment.variant(name) for name in experiment.settings}
        click.echo(os.fsencode(_shell_variables(variables)), nl=False)


@click.command("publish-scores", epilog="\b\nExample:\n  dellk publish-scores --scores gsv=exp/gsv.txt paper data exp")
@click.option("--scores", multiple=True, required=True, metavar="NAME=FILE", help="A system, and its scores in EXP.")
@click.option("--option", "options", multiple=True, metavar="WORD", help="A word for eval and report.")
@click.argument("recipe")
@click.argument("data")
@click.argument("exp")
@click.argument("assignments", nargs=-1, metavar="[SETTING=VALUE]...")
def publish_scores(
    scores: tuple[str, ...], options: tuple[str, ...], recipe: str, data: str, exp: str, assignments: tuple[str, ...]
) -> None:
    """EXP gets scores/, the table, the plot and the report of this run, and variants/ keeps its scores."""
    from dellk.training.publishing import publish

    logging.basicConfig(format="%(message)s", level=logging.INFO)
    publish(Experiment(exp, _by_name(assignments), granted_cores(), recipe), data, _by_name(scores), options)


def _by_name(assignments: Sequence[str]) -> dict[str, str]:
    return dict(assignment.split("=", 1) for assignment in assignments if "=" in assignment)
