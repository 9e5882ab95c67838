"""Which column of a trial list, key or score file is which: by a header's names, or else by what the columns hold."""

import logging
from dataclasses import dataclass, replace
from statistics import mode

from dellk.errors import DellkError, naming
from dellk.io.lists.cells import LABEL_KINDS, NUMBER_KINDS, VALUE_KINDS, column_kinds
from dellk.io.lists.declared import ListSettings, columns_flag
from dellk.io.lists.headings import find_trial_header
from dellk.io.lists.text import Row

_PLAIN = ["model", "test", "score"]


@dataclass(frozen=True)
class Layout:
    width: int
    roles: dict[str, int]
    conditions: dict[str, int]
    header: list[str]
    first_line: int
    decimal_comma: bool = False


def find_layout(rows: list[Row], scored: bool, commas: bool, declared: ListSettings) -> Layout:
    return replace(_layout(rows, scored, commas, declared), decimal_comma=declared.decimal_comma)


def _layout(rows: list[Row], scored: bool, commas: bool, declared: ListSettings) -> Layout:
    lower_half = [row.fields for row in rows[len(rows) // 2 :]]
    kinds = column_kinds(lower_half, mode(map(len, lower_half)))
    names, widths = declared.columns(scored), {len(fields) for fields in lower_half}
    if scored and commas and declared.decimal_comma and "real" not in kinds:  # a score may take two fields
        if names and widths <= {len(names), len(names) + 1}:
            return _declared_layout(rows, kinds, names, declared.roles(scored))
        if not find_trial_header(rows, kinds)[1]:
            return _declared_layout(rows, kinds, _PLAIN, {name: place for place, name in enumerate(_PLAIN)})
    if len(names) == len(kinds):
        return _declared_layout(rows, kinds, names, declared.roles(scored))
    if names:
        problem = "%s has %d columns and %s names %d, so that does not apply to it"
        logging.getLogger("dellk").warning(problem, rows[0].source, len(kinds), columns_flag(scored), len(names))
    try:
        start, roles = find_trial_header(rows, kinds)
    except DellkError as error:  # of a header with two names for one column
        raise DellkError(f"{error}, or name the columns with {columns_flag(scored)}") from None
    header = rows[start - 1].fields if roles else []
    data = [row.fields for row in rows[start:]]
    kinds = column_kinds(data, len(header) or len(kinds))
    with naming(rows[start - bool(header)].where):
        roles = _complete(roles, header, kinds) if header else _by_position(kinds, commas)
        spare = {index: kind for index, kind in enumerate(kinds) if index not in roles.values()}
        if not {"model", "test"} <= roles.keys() or (scored and not spare and "score" not in roles):
            raise DellkError(
                f"expected MODEL TEST {'SCORE' if scored else '[LABEL]'} but found {' '.join(data[0])!r:.99}"
            )
        if scored and "score" not in roles:
            roles |= _find_score(spare, commas and not header)
        elif not scored and not header and "label" not in roles and spare:
            roles["label"] = _find_label(spare)
    names = header or ["sex" if index == roles.get("sex") else str(index + 1) for index in range(len(kinds))]
    roles.pop("sex", None)
    conditions = {name: index for index, name in enumerate(names) if index not in roles.values()}
    return Layout(len(kinds), roles, conditions, header, rows[start].line)


def _declared_layout(rows: list[Row], kinds: list[str], names: list[str], roles: dict[str, int]) -> Layout:
    """The user's names beat those of a header."""
    try:
        start, named = find_trial_header(rows, kinds)
    except DellkError:  # of a header with two names for one column
        start, named = 1, roles
    conditions = {name: index for index, name in enumerate(names) if index not in roles.values()}
    return Layout(len(names), roles, conditions, rows[start - 1].fields if named else [], rows[start].line)


def _name_columns(scored: bool) -> str:
    example = "model test other score" if scored else "model test other label"
    advice = f"name the columns with {columns_flag(scored)} '{example}', say, or in a header line"
    return advice


def _complete(roles: dict[str, int], header: list[str], kinds: list[str]) -> dict[str, int]:
    """Ids without a known name are the first other columns. A channel that is not A or B is a condition."""
    others = [index for index, name in enumerate(header) if name and index not in roles.values()]
    roles = roles | dict(zip([role for role in ("model", "test") if role not in roles], others, strict=False))
    return {role: index for role, index in roles.items() if role != "side" or kinds[index] == "side"}


def _by_position(kinds: list[str], commas: bool) -> dict[str, int]:
    width = len(kinds)
    if width >= 8 and (kinds[-6], kinds[-3]) == ("sex", "side"):  # NIST's results of 2006 to 2010
        return {"sex": width - 6, "model": width - 5, "test": width - 4, "side": width - 3, "score": width - 1}
    if width >= 14 and commas and kinds[2:4] == ["side", "verdict"] and set(kinds[4:14]) == {"flag"}:  # SRE10's key
        return {"model": 0, "test": 1, "side": 2, "label": 3, "is_scored": 4}
    first, second, third, *_ = [*kinds, "", ""]
    order = ["model", "test"]
    if second == "sex" and third not in LABEL_KINDS | {"real", ""} and (width > 3 or third != "integer"):
        order = ["model", "sex", "test"]
    elif width > 2 and first in VALUE_KINDS and third not in LABEL_KINDS | {"real"}:  # VoxCeleb's value comes first
        numbered_model = first == "integer" and (width > 3 or third in ("integer", "side"))
        if not (numbered_model or (first, third) == ("bit", "side")):
            return {"model": 1, "test": 2}
    roles = {role: index for index, role in enumerate(order[:width])}
    return roles | ({"side": len(order)} if kinds[len(order) : len(order) + 1] == ["side"] else {})


def _find_score(spare: dict[int, str], commas: bool) -> dict[str, int]:
    numbers = [index for index, kind in spare.items() if kind in NUMBER_KINDS] or list(spare)[:1]
    first, *others = [index for index in numbers if spare[index] != "bit"] or numbers
    if commas and len(spare) > 1 and spare[first] != "real" and (len(numbers) > 1 or first == 0):
        raise DellkError(
            f"the score may have a decimal comma; if so, pass --decimal-comma; if not, {_name_columns(True)}"
        )
    if spare[first] == "bit" and len(spare) > 1:
        raise DellkError(
            f"column {first + 1} holds labels, and no other has plain numbers; mend them, or {_name_columns(True)}"
        )
    # WeSpeaker puts the label right after the score, and further numbers after that.
    settled = spare[first] == "real" and (spare.get(first + 1) == "verdict" or all(spare[i] != "real" for i in others))
    if others and not settled:
        raise DellkError(f"column {first + 1} or {others[0] + 1} could be the score; {_name_columns(True)}")
    return {"score": first} | ({"label": numbers[0]} if numbers[0] < first else {})


def _find_label(spare: dict[int, str]) -> int:
    labels = [index for index, kind in spare.items() if kind in LABEL_KINDS] or list(spare)[:1]
    first, *others = [index for index in labels if spare[index] == "verdict"] or labels
    if others:
        raise DellkError(f"column {first + 1} or {others[0] + 1} could be the label; {_name_columns(False)}")
    return first
