"""The one syntax of settings, in files and on command lines, for commands and recipes alike."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from dellk.errors import DellkError, naming
from dellk.io.lists.cells import FLAGS
from dellk.io.lists.text import decode
from dellk.io.streams import open_file
from dellk.settings.base import Settings, flag_name

_BOOLEANS = FLAGS | {"t": True, "f": False, "": True}  # a name alone means true
_LINE = re.compile(
    r"""(?:--)?(?P<name>\w[\w-]*) (?:\s*=\s*|\s+|(?=\#)|$)
        (?: "(?P<double>[^"]*)" | '(?P<single>[^']*)' | (?P<bare>(?!["'])[^\#]*?) ) \s* (?:\#.*)?""",
    re.VERBOSE,
)


Parser = Callable[[str], Any]


@dataclass(frozen=True)
class Assignment:
    flag: str  # as `flag_name` spells it
    value: str
    where: str = "the command line"

    def parsed(self, parser: Parser) -> Any:
        with naming(f"{self.where}: {self.flag} is {self.value!r}"):
            try:
                return parse_boolean(self.value) if parser is bool else parser(self.value)
            except ValueError:
                raise DellkError("give a number") from None


def read_config(path: str) -> list[Assignment]:
    """Lines of `--name=value` or `name=value`. A value may be quoted, and # starts a comment."""
    with open_file(path, by_content=True) as file:
        lines = decode(file.read(), path)
    assignments = []
    for number, line in lines:
        if line.startswith("#"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise DellkError(f"{path}, line {number}: expected name=value but found {line[:80]!r}")
        value = match[match.lastgroup]  # type: ignore[index]  # whichever of the three forms it has
        value = value.replace("\xa0", " ")  # as options that were pasted from a web page have
        assignments.append(Assignment(flag_name(match["name"]), value, f"{path}, line {number}"))
    return assignments


def split_options(
    words: Iterable[str],
    parsers: Mapping[str, Parser],
    foreign: Callable[[str, list[str]], Assignment | None] | None = None,
) -> tuple[list[Assignment], list[str]]:
    """The options that `parsers` knows, in Kaldi's spellings, and the other words.

    `foreign` gets each other word with those that follow, and may make an option of it. If not, the options end there.
    """
    options, others = [], []
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        spelled, equals, value = word.partition("=")
        flag = flag_name(spelled[2:])
        parser = parsers.get(flag) if word.startswith("--") else None
        if parser and (equals or remaining or parser is bool):
            if not equals and remaining and (parser is not bool or remaining[0].lower() in ("true", "false")):
                value = remaining.pop(0)
            options.append(Assignment(flag, value))
        elif foreign and (option := foreign(word, remaining)):
            options.append(option)
        else:
            others.append(word)
            if foreign or word == "--":
                break
    return options, others + remaining


def parse_values(assignments: Iterable[Assignment], parsers: Mapping[str, Parser]) -> dict[str, Any]:
    """Each flag's last value."""
    values = {}
    for assignment in assignments:
        if assignment.flag not in parsers:
            raise DellkError(f"{assignment.where}: there is no setting {assignment.flag[2:]} here; see --help")
        values[assignment.flag] = assignment.parsed(parsers[assignment.flag])
    return values


def parsers_of(*kinds: type[Settings]) -> dict[str, Parser]:
    return {flag_name(field.name): type(field.default) for kind in kinds for field in fields(kind)}


def settings_from[S: Settings](kind: type[S], assignments: Iterable[Assignment]) -> S:
    """Assignments to other settings are passed over."""
    parsers = parsers_of(kind)
    values = {
        line.flag[2:].replace("-", "_"): line.parsed(parsers[line.flag]) for line in assignments if line.flag in parsers
    }
    return kind(**values)


def parse_boolean(text: str) -> bool:
    if (value := _BOOLEANS.get(text.lower())) is None:
        raise DellkError("give true or false")
    return value
