"""Kaldi's habits with options: --config files, `_` for `-`, any case, and booleans with values."""

import click

from dellk.commands.pipes import refuse_pipe
from dellk.errors import DellkError
from dellk.io.lists.config import normal_name, parse_boolean, read_config

Pair = tuple[str, str | None]  # an option and its value, if it was given one

_CONFIG = ("--config", "--conf")


def named_options(command: click.Command) -> dict[str, click.Option]:
    options = [param for param in command.params if isinstance(param, click.Option)]
    return {name: option for option in options for name in option.opts + option.secondary_opts}


def plain_arguments(arguments: list[str], options: dict[str, click.Option], interspersed: bool) -> list[str]:
    """The arguments as click wants them. Config files come first, so the command line wins wherever it stands."""
    configs, given, others = split_arguments(arguments, options, interspersed)
    flags, valued = {}, []
    for name, setting in [pair for _, pairs in configs for pair in pairs] + given:
        option = options[name]
        if option.is_flag:
            flags[option] = parse_boolean(name, setting) == (name in option.opts)
        else:
            valued += [name, str(setting)]
    switches = [word for option, on in flags.items() for word in (option.opts if on else option.secondary_opts)[-1:]]
    return valued + switches + others


def split_arguments(
    arguments: list[str], options: dict[str, click.Option], interspersed: bool
) -> tuple[list[tuple[str, list[Pair]]], list[Pair], list[str]]:
    """Each config file with its options, the command line's options, and its other words."""
    given: list[Pair] = []
    others: list[str] = []
    remaining = list(arguments)
    while remaining:
        word = remaining.pop(0)
        spelled, equals, value = word.partition("=")
        option = options.get(name := normal_name(spelled)) if word.startswith("--") else None
        if option is None:
            others.append(word)
            if word == "--" or not interspersed:
                break
            continue
        follows = not equals and bool(remaining) and (not option.is_flag or remaining[0].lower() in ("true", "false"))
        if not (equals or follows or option.is_flag):
            raise click.UsageError(f"Option '{name}' requires a value.")
        given.append((name, remaining.pop(0) if follows else value if equals else None))
    configs = [(str(path), _read_config(str(path), options)) for name, path in given if name in _CONFIG]
    return configs, given, others + remaining


def _read_config(path: str, options: dict[str, click.Option]) -> list[Pair]:
    refuse_pipe(path)
    pairs: list[Pair] = []
    for assignment in read_config(path):
        name, value = f"--{assignment.name}", assignment.value
        try:
            if name not in options or name in (*_CONFIG, "--help"):
                raise DellkError(f"this command has no option {name} to configure; see its --help")
            parse_boolean(name, value) if options[name].is_flag else options[name].type.convert(value, None, None)
        except (DellkError, click.BadParameter) as error:
            raise DellkError(f"{assignment.where}: {error}") from None
        pairs.append((name, value))
    return pairs
