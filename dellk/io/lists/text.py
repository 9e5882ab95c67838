"""Lists as people save them: any line ending, a BOM, spaces, tabs or commas, blank lines, a header or a title."""

import csv
import io
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass

from dellk.errors import DellkError, refuse
from dellk.io.streams import open_input

SAMPLE_LINES = 200

_COLUMN_WORD = (
    "utt|utterance|seg|segment|rec|reco|recording|speaker|spk|model|class|label|id|key|name|file|path|wav|audio|"
    "location|command|start|begin|end|stop|time|channel|side|sex|gender|text|symbol|enrol+|enrol+ment|test|trial|"
    "score|llr|target|type|list|is|to|of|column|col|field|feat|ark|scp|value"
)
_COLUMN_NAME = re.compile(rf"(?:(?:{_COLUMN_WORD})s?)+")
_FIRST_FIELD = r'\s*("[^"]*"|[^\s,;]+)\s*'


@dataclass(frozen=True)
class Row:
    source: str
    line: int
    fields: list[str]

    @property
    def where(self) -> str:
        return f"{self.source}, line {self.line}"


def decode(raw: bytes, source: str, first_line: int = 1) -> list[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments."""
    try:
        text = raw.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + raw.count(b"\n", 0, error.start)
        raise DellkError(f"{source}, line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise DellkError(f"{source}: this is binary data or UTF-16, not a list; save the list as UTF-8 text")
    # A BOM also turns up inside lists that were joined with cat.
    lines = enumerate((line.lstrip("\ufeff").strip() for line in io.StringIO(text, newline=None)), first_line)
    return [(number, line) for number, line in lines if line.strip(",;") and not re.match(r"#+(\s|$)", line)]


def find_separator(lines: list[str]) -> str:
    """The separator that follows the first field on most lines; a space stands for any white space."""
    for separator in ",;":
        if 2 * sum(bool(re.match(_FIRST_FIELD + separator, line)) for line in lines) > len(lines):
            return separator
    return "\t" if all(re.match(r"\S+\t\S+(\t|$)", line) for line in lines[1:] or lines) else " "


def split_fields(line: str, separator: str, limit: int = -1) -> list[str]:
    """At most `limit` fields, the last of which takes the rest of the line."""
    if separator in ",;":
        try:
            fields = [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        except csv.Error:
            return [line]
        while fields and not fields[-1]:
            fields.pop()
        return fields if not 0 < limit < len(fields) else [*fields[: limit - 1], separator.join(fields[limit - 1 :])]
    return [_unquoted(field) for field in line.split(None, limit - 1 if limit > 0 else -1)]


def _unquoted(field: str) -> str:
    return field[1:-1] if len(field) > 2 and field[0] == field[-1] == '"' and field.count('"') == 2 else field


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)", text, re.ASCII | re.IGNORECASE))


def parse_channel(text: str) -> int | None:
    """Counted from 0, or NIST's A and B. As in Kaldi, -1 chooses none."""
    channel = "ab".index(text.lower()) if text.lower() in ("a", "b") else int(text)
    if channel < -1:
        raise ValueError(text)
    return None if channel == -1 else channel


def column_name(field: str) -> str:
    return re.sub(r"[\W_]", "", field).lower()


def is_header(fields: list[str]) -> bool:
    return len(fields) > 1 and all(_COLUMN_NAME.fullmatch(column_name(field)) for field in fields)


def is_title(row: Row, below: list[list[str]], fits: Callable[[list[str]], bool]) -> bool:
    """A line of prose above the data. A damaged first entry is none: it shares words or an id's form with it."""
    fields, others = row.fields or [""], [other for other in below if other]
    has_numbers = [any(map(is_number, each)) for each in [fields, *others]]
    out_of_place = not fits(fields) or (len(fields) > 2 and all(has_numbers[1:]) and not has_numbers[0])
    forms = [re.sub(r"\d+", "0", each[0]) for each in [fields, *others]]
    like_data = forms[0] in forms[1:] or (len(fields) == 1 and "0" in forms[0])
    if not others or not out_of_place or like_data or any(set(fields).intersection(other) for other in others):
        return False
    logging.getLogger("dellk").warning("%s: taking %r for a title", row.where, " ".join(fields)[:60])
    return True


def read_rows(source: str, form: str, *, rest: bool = False) -> list[Row]:
    """The rows of a list whose columns `form` names, as in "UTT RECORDING START END [CHANNEL]".

    With `rest`, the last column takes the rest of the line.
    """
    with open_input(source, by_content=True) as stream:
        return parse_rows(decode(stream.read(), source), source, form, rest=rest)


def parse_rows(
    lines: list[tuple[int, str]], source: str, form: str, *, rest: bool = False, report: Callable[[str], None] = refuse
) -> list[Row]:
    """If `report` returns, the bad row is left out."""
    most = len(form.split())
    least = most - form.count("[")
    separator = find_separator([line for _, line in lines[:SAMPLE_LINES]])
    rows = [Row(source, number, split_fields(line, separator, most if rest else -1)) for number, line in lines]

    def fits(fields: list[str]) -> bool:
        return least <= len(fields) <= most and all(fields)

    for _ in range(2):  # a title, then a header
        below = [row.fields for row in rows[1:SAMPLE_LINES]]
        if rows and (is_header(rows[0].fields) or is_title(rows[0], below, fits)):
            rows.pop(0)
    sound = []
    for row in rows:
        if not fits(row.fields):
            report(f"{row.where}: expected {form} but found {' '.join(row.fields)[:100]!r}")
        elif separator != " " and any(len(field.split()) > 1 for field in row.fields[: most - rest]):
            report(f"{row.where}: an id holds a space; use another character")
        else:
            sound.append(row)
    return sound


def unique(rows: list[Row], report: Callable[[str], None] = refuse) -> list[Row]:
    first: dict[str, Row] = {}
    for row in rows:
        if (earlier := first.setdefault(row.fields[0], row)) is not row:
            report(f"{row.where}: the id {row.fields[0]} is already on line {earlier.line}; ids must be unique")
    return list(first.values())


def read_map(source: str, form: str = "UTT SPEAKER") -> dict[str, str]:
    rows = unique(read_rows(source.removeprefix("ark:").removeprefix("ark,t:"), form))
    if not rows:
        raise DellkError(f"{source} is empty; it should hold lines of {form}")
    return {row.fields[0]: row.fields[1] for row in rows}
