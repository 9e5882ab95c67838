"""Kaldi's habits with options: --config files, `_` for `-`, any case, and booleans with values.

Click knows none of these, so the options reach it as a `default_map`, and it parses only the other words.
"""

import functools
from typing import Any, NamedTuple

import click

from dellk.commands.pipes import refuse_pipe
from dellk.commands.sbatch_options import sbatch_option
from dellk.errors import DellkError
from dellk.io.lists.config import Assignment, Parser, parse_values, read_config, split_options


class CommandLine(NamedTuple):
    values: dict[str, Any]  # by the name of the option's parameter
    configs: dict[str, list[Assignment]]  # by the name of the file
    others: list[str]


def named_options(command: click.Command) -> dict[str, click.Option]:
    options = [param for param in command.params if isinstance(param, click.Option)]
    return {flag: option for option in options for flag in option.opts + option.secondary_opts}


def read_command_line(words: list[str], command: click.Command) -> CommandLine:
    """Config files come first, so the command line wins wherever it stands."""
    named = named_options(command)
    parsers: dict[str, Parser] = {
        flag: bool if option.is_flag else functools.partial(_convert, option) for flag, option in named.items()
    }
    given, others = split_options(words, parsers, sbatch_option if "--sbatch" in named else None)
    del parsers["--config"], parsers["--conf"]  # a config file names no other

    configs, configured = {}, []
    for line in given:
        if line.flag not in parsers:
            refuse_pipe(line.value)
            configs[line.value] = read_config(line.value)
            configured += configs[line.value]
    parse_values(configured, parsers)  # click would not name the line of a mistake

    values: dict[str, Any] = {}
    for line in configured + given:
        option = named[line.flag]
        if option.is_flag:
            is_negated = line.flag in option.secondary_opts
            values[option.name] = line.parsed(bool) != is_negated
        elif option.multiple:
            values.setdefault(option.name, []).append(line.value)
        else:
            values[option.name] = line.value
    return CommandLine(values, configs, others)


def _convert(option: click.Option, text: str) -> Any:
    try:
        return option.type(text)
    except click.BadParameter as error:
        raise DellkError(error.message) from None
