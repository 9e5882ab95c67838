"""The one syntax of settings files, for commands and recipes alike."""

import re
from dataclasses import dataclass
from typing import Any

from dellk.errors import DellkError
from dellk.io.lists.text import decode
from dellk.io.streams import open_file

_BOOLEANS = {"true": True, "t": True, "1": True, "yes": True, "false": False, "f": False, "0": False, "no": False}
_LINE = re.compile(
    r"""(?:--)?(?P<name>\w[\w-]*) (?:\s*=\s*|\s+|(?=\#)|$)
        (?: "(?P<double>[^"]*)" | '(?P<single>[^']*)' | (?P<bare>(?!["'])[^\#]*?) ) \s* (?:\#.*)?""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Assignment:
    where: str  # for messages
    name: str  # in lower case, with hyphens
    value: str

    def parsed(self, kind: type) -> Any:
        try:
            return parse_boolean(self.name, self.value) if kind is bool else kind(self.value)
        except ValueError:
            raise DellkError(f"--{self.name} is {self.value!r}; give a number") from None


def read_config(path: str) -> list[Assignment]:
    """Lines of `--name=value` or `name=value`. A value may be quoted, and # starts a comment."""
    with open_file(path) as file:
        lines = [(number, line) for number, line in decode(file.read(), path) if not line.startswith("#")]
    assignments = []
    for number, line in lines:
        if not (match := _LINE.fullmatch(line)):
            raise DellkError(f"{path}, line {number}: expected name=value but found {line[:80]!r}")
        value = match["double"] or match["single"] or match["bare"] or ""
        value = value.replace("\xa0", " ")  # as options that were pasted from a web page have
        assignments.append(Assignment(f"{path}, line {number}", normal_name(match["name"]), value))
    return assignments


def normal_name(name: str) -> str:
    return name.lower().replace("_", "-")


def parse_boolean(name: str, text: str | None) -> bool:
    """A name alone means true."""
    if text and text.lower() not in _BOOLEANS:
        raise DellkError(f"{name} is {text!r}; give true or false")
    return _BOOLEANS[text.lower()] if text else True
