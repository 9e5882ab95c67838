"""Work out from its first lines which column of a trial list, key or score file is which."""

import re
from collections.abc import Container
from dataclasses import dataclass

from dellk.errors import DellkError
from dellk.io.lists.text import Row, column_name, find_separator, is_header, is_number, is_title, split_fields

_WORD_LABELS = {"target": True, "tgt": True, "nontarget": False, "non-target": False, "non_target": False}
_WORD_LABELS |= {"nontgt": False, "imp": False, "impostor": False, "imposter": False, "true": True, "false": False}
LABELS = _WORD_LABELS | {"1": True, "0": False}
SIDES = ("a", "b")
_SEXES = ("m", "f")

_ROLE_NAMES = {
    "model": r"(model|enrol+(ment)?)(id|utt|name|path|file)?",
    "test": r"(test(seg(ment)?|utt)?|seg(ment)?)(id|name|path|file)?",
    "side": r"(segment)?(side|channel)",
    "label": r"targettype|label|(is)?target|trialstatus|key",
    "score": r"llr|score",
}


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    roles: dict[str, int]  # model, test, and maybe side, label and score
    conditions: dict[str, int]
    first_line: int

    def split(self, line: str) -> list[str]:
        return _split(line, self.separator, self.width if self.conditions else 0)


def find_layout(lines: list[tuple[int, str]], source: str, scored: bool) -> Layout:
    if not lines:
        raise DellkError(f"{source} is empty; check the step that wrote it")
    separator = find_separator([line for _, line in lines])
    rows = [_split(line, separator, 0) for _, line in lines]
    usual = max((len(row) for row in rows[1:] or rows), key=[len(row) for row in rows].count)

    def fits(fields: list[str]) -> bool:
        has_value = any(is_number(field) or field.lower() in LABELS for field in fields)
        return len(fields) == usual and (has_value or not scored)

    start, header = 0, None
    while start < min(2, len(rows) - 1) and not header:
        names = _named_roles(rows[start])
        if {"model", "test"} <= names.keys() or (len(rows[start]) == usual and _heads(rows[start], rows[start + 1 :])):
            header = rows[start] if not set(rows[start]) & set(rows[start + 1]) else None
            start += bool(header)
            break
        if not is_title(Row(source, lines[start][0], rows[start]), rows[start + 1 :], fits):
            break
        start += 1
    width = len(header or rows[start])
    sample = [row + [""] * (width - len(row)) for row in rows[start:] if len(row) == width or header]
    columns = [[field.lower() for field in column] for column in zip(*sample, strict=False)][:width]
    roles = _named_roles(header or [])
    if not {"model", "test", "score" if scored else "label"} <= roles.keys():
        inferred = _inferred_roles(columns, scored)
        named = roles if {"model", "test"} <= roles.keys() else {}
        roles = {role: index for role, index in inferred.items() if index not in named.values()} | named
    if not {"model", "test"} <= roles.keys() or (scored and "score" not in roles):
        form = "MODEL TEST SCORE" if scored else "MODEL TEST [target|nontarget]"
        raise DellkError(
            f"{source}, line {lines[start][0]}: expected {form} but found {lines[start][1][:100]!r}; "
            "check the order of the arguments, and that numbers have a decimal point"
        )
    sex = roles.pop("sex", None)
    spare = [index for index in range(width) if index not in roles.values()]
    conditions = {header[i] if header else "sex" if i == sex else str(i + 1): i for i in spare}
    return Layout(separator, width, roles, conditions, lines[start][0])


def _split(line: str, separator: str, width: int) -> list[str]:
    """With a `width`, trailing cells may be empty, as a spreadsheet leaves them."""
    cells = separator == "\t" and (width or "\t" in line) and '"' not in line
    fields = [field.strip() for field in line.split("\t")] if cells else split_fields(line, separator)
    if cells and (len(fields) < 2 or not all(fields[:2]) or " " in fields[1]):
        fields = line.split()
    return fields + [""] * (width - len(fields)) if separator != " " else fields


def _named_roles(fields: list[str]) -> dict[str, int]:
    names = [column_name(field) for field in fields]
    matches = [
        (role, i) for role, form in _ROLE_NAMES.items() for i, name in enumerate(names) if re.fullmatch(form, name)
    ]
    return dict(reversed(matches))


def _heads(fields: list[str], below: list[list[str]]) -> bool:
    """Column names such as utt1 utt2 label, or any words above a column of numbers or labels."""
    if any(is_number(field) or field.lower() in LABELS for field in fields) and not is_header(fields):
        return False
    valued = any(is_number(field) or field.lower() in LABELS for field in below[0])
    plain = is_header([re.sub(r"\d$", "", field) for field in fields])
    shared = set(fields) & {field for row in below for field in row}
    return not shared and (is_header(fields) or (valued and (plain or not re.search(r"\d", "".join(fields)))))


def _inferred_roles(columns: list[list[str]], scored: bool) -> dict[str, int]:
    def mostly(index: int, allowed: Container[str] | None = None) -> bool:
        """Words of a set, or else numbers. One bad line must not change how the others are read."""
        column = columns[index] if index < len(columns) else []
        return 2 * sum(cell in allowed if allowed else is_number(cell) for cell in column) > len(column)

    width, value, values = len(columns), "score" if scored else "label", None if scored else LABELS
    if width < 2:
        return {}
    if scored and width >= 8 and mostly(width - 2, ("t", "f")) and mostly(width - 3, SIDES):  # SRE06 to SRE10 results
        return {"sex": width - 6, "model": width - 5, "test": width - 4, "side": width - 3, "score": width - 1}
    # VoxCeleb and VoxSRC put the value first. Where ids are numbers too, only a score has a sign or a fraction.
    if scored:
        leads = width == 3 and mostly(0) and not (mostly(2) and all(cell.isdigit() for cell in columns[0]))
    else:
        leads = width == 3 and mostly(0, LABELS) and not any(mostly(2, words) for words in (LABELS, SIDES))
    if leads and not mostly(1, _SEXES):
        return {value: 0, "model": 1, "test": 2}
    order = ["model"]
    if mostly(1, _SEXES) and width >= 3 and not (width == 3 and mostly(2, values)):
        order.append("sex")
    order.append("test")
    if mostly(len(order), SIDES):
        order.append("side")
    roles = {role: index for index, role in enumerate(order)}
    later = [index for index in range(len(order), width) if mostly(index, None if scored else _WORD_LABELS)]
    if scored:
        return roles | ({value: len(order)} if len(order) in later else {})
    return roles | ({value: (later or [len(order)])[0]} if len(order) < width else {})
