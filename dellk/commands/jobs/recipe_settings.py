"""What the shell recipes cannot do portably by themselves: read their settings, and lock their experiment."""

import re
import shlex
import time
from collections.abc import Sequence

import click

from dellk.errors import DellkError, naming
from dellk.io.lists.config import Assignment, normal_name, parse_boolean, read_config
from dellk.io.store.locks import lock

# A default's form is its setting's type.
_NUMBERS = {r"\d{1,12}": "a whole number", r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?": "a number with a decimal point"}


def _read_settings(defaults: Sequence[str], words: Sequence[str]) -> str:
    """Options beat --conf, which beats the defaults. Every value is quoted, so the shell takes it as text."""
    known = {default.name: default.value for path in defaults for default in read_config(path)}
    options, paths = _parsed(words)
    configured = [line for option in options if option.name == "conf" for line in read_config(option.value)]
    values = dict(known)
    for setting in configured + [option for option in options if option.name != "conf"]:
        with naming(setting.where):
            if setting.name not in known:
                raise DellkError(f"there is no setting {setting.name}; the settings are: {' '.join(known)}")
            values[setting.name] = _checked(setting, known[setting.name])
    if len(paths) != 2 or not all(paths):
        raise DellkError("usage: run.sh [--conf FILE] [--SETTING VALUE]... DATA EXP")
    values["setting-names"] = " ".join(name.replace("-", "_") for name in known)
    for name, path in zip(("data", "exp"), paths, strict=True):
        # Neither may look like an option or a table specifier to the commands that get it.
        values[name] = "./" * bool(re.match(r"[-|]|[a-z,]+:", path)) + (path.rstrip("/") or "/")
    return "".join(f"{name.replace('-', '_')}={shlex.quote(value)}\n" for name, value in values.items())


def _parsed(words: Sequence[str]) -> tuple[list[Assignment], list[str]]:
    options, paths, remaining = [], [], iter(words)
    for word in remaining:
        if not word.startswith("--"):
            paths.append(word)
            continue
        name, equals, attached = word.partition("=")
        if (value := attached if equals else next(remaining, None)) is None:
            raise DellkError(f"{word} needs a value")
        options.append(Assignment(name, normal_name(name[2:]), value))
    return options, paths


def _checked(setting: Assignment, default: str) -> str:
    if default in ("true", "false"):
        return str(parse_boolean("it", setting.value)).lower()
    for form, wanted in _NUMBERS.items():
        if re.fullmatch(form, default):
            if not re.fullmatch(form, setting.value, re.ASCII):
                raise DellkError(f"{setting.name} is {setting.value!r}; give {wanted}")
            # One spelling for each number. To the shell, a leading zero would mean octal.
            return str(int(setting.value) if default.isdecimal() else float(setting.value))
    if "\n" in setting.value:
        raise DellkError(f"{setting.name} holds a line break; give it on one line")
    return setting.value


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
@click.argument("exp")
@click.argument("descriptor", type=int)
def lock_experiment(exp: str, descriptor: int) -> None:
    """The lock lasts until the calling script closes DESCRIPTOR. macOS has no flock program to do this."""
    for _ in range(20):  # the steps of a run that was just killed may take a moment to end
        if lock(descriptor, wait=False):
            return
        time.sleep(0.1)
    raise DellkError(f"another run is working in {exp}; wait for it, or give another EXP")
