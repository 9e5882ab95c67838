"""Which column of a trial list, key or score file is which: by a header's names, or else by what the columns hold."""

from dataclasses import dataclass, replace
from statistics import mode

from dellk.errors import DellkError, log, naming
from dellk.io.lists.cells import LABEL_KINDS, NUMBER_KINDS, VALUE_KINDS, column_kinds
from dellk.io.lists.declared import ListSettings, columns_flag
from dellk.io.lists.headings import find_trial_header
from dellk.io.lists.rows import Row

_PLAIN_ROLES = {"model": 0, "test": 1, "score": 2}


@dataclass(frozen=True)
class Layout:
    width: int
    roles: dict[str, int]
    conditions: dict[str, int]
    header: list[str]
    first_line: int
    decimal_comma: bool = False


def find_layout(rows: list[Row], scored: bool, commas: bool, declared: ListSettings) -> Layout:
    """From a file's first rows. `scored` says that it is a score file, and `commas` that commas part its fields."""
    lower_half = [row.fields for row in rows[len(rows) // 2 :]]  # safely below any headings
    kinds = column_kinds(lower_half, mode(map(len, lower_half)))
    names, roles = declared.columns(scored), declared.roles(scored)
    fits = len(names) == len(kinds)
    if scored and commas and declared.decimal_comma and "real" not in kinds:  # a score may take two fields
        if names and all(len(fields) - len(names) in (0, 1) for fields in lower_half):
            fits = True
        elif not find_trial_header(rows, kinds)[1]:
            names, roles, fits = list(_PLAIN_ROLES), _PLAIN_ROLES, True
    if names and not fits:
        problem = "%s has %d columns and %s names %d, so that does not apply to it"
        log.warning(problem, rows[0].source, len(kinds), columns_flag(scored), len(names))
    layout = _declared_layout(rows, kinds, names, roles) if fits else _inferred_layout(rows, kinds, scored, commas)
    return replace(layout, decimal_comma=declared.decimal_comma)


def _inferred_layout(rows: list[Row], kinds: list[str], scored: bool, commas: bool) -> Layout:
    try:
        start, roles = find_trial_header(rows, kinds)
    except DellkError as error:  # of a header with two names for one column
        raise DellkError(f"{error}, or name the columns with {columns_flag(scored)}") from None
    header = rows[start - 1].fields if roles else []
    kinds = column_kinds([row.fields for row in rows[start:]], len(header) or len(kinds))
    roles = _complete(roles, header, kinds) if header else _by_position(kinds, commas)
    spare = {index: kind for index, kind in enumerate(kinds) if index not in roles.values()}
    needs_score = scored and "score" not in roles
    with naming(rows[start - 1 if header else start].where):
        if "model" not in roles or "test" not in roles or (needs_score and not spare):
            form = "MODEL TEST SCORE" if scored else "MODEL TEST [LABEL]"
            raise DellkError(f"expected {form} but found {' '.join(rows[start].fields)!r:.99}")
        if needs_score:
            roles |= _find_score(spare, commas and not header)
        elif spare and not (scored or header or "label" in roles):
            roles["label"] = _find_label(spare)
    # Every other column is a condition. Without a header it goes by its number, but for the sex of NIST's lists.
    names = header or [str(index + 1) for index in range(len(kinds))]
    if "sex" in roles:
        names[roles.pop("sex")] = "sex"
    return Layout(len(kinds), roles, _conditions(names, roles), header, rows[start].line)


def _conditions(names: list[str], roles: dict[str, int]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names) if index not in roles.values()}


def _declared_layout(rows: list[Row], kinds: list[str], names: list[str], roles: dict[str, int]) -> Layout:
    """The user's names beat those of a header."""
    try:
        start, named = find_trial_header(rows, kinds)
    except DellkError:  # of a header with two names for one column
        start, named = 1, roles
    header = rows[start - 1].fields if named else []
    return Layout(len(names), roles, _conditions(names, roles), header, rows[start].line)


def _name_columns(scored: bool) -> str:
    example = "model test other score" if scored else "model test other label"
    return f"name the columns with {columns_flag(scored)} '{example}', say, or in a header line"


def _complete(roles: dict[str, int], header: list[str], kinds: list[str]) -> dict[str, int]:
    """Ids without a known name are the first other columns. A channel that is not A or B is a condition."""
    others = [index for index, name in enumerate(header) if name and index not in roles.values()]
    unnamed = [role for role in ("model", "test") if role not in roles]
    roles = roles | dict(zip(unnamed, others, strict=False))
    return {role: index for role, index in roles.items() if role != "side" or kinds[index] == "side"}


def _by_position(kinds: list[str], commas: bool) -> dict[str, int]:
    width = len(kinds)
    if width >= 8 and (kinds[-6], kinds[-3]) == ("sex", "side"):  # NIST's results of 2006 to 2010
        return {"sex": width - 6, "model": width - 5, "test": width - 4, "side": width - 3, "score": width - 1}
    if width >= 14 and commas and kinds[2:4] == ["side", "verdict"] and set(kinds[4:14]) == {"flag"}:  # SRE10's key
        return {"model": 0, "test": 1, "side": 2, "label": 3, "is_scored": 4}
    if _has_sex_after_model(kinds):
        order = ["model", "sex", "test"]
    elif _has_value_first(kinds):
        return {"model": 1, "test": 2}
    else:
        order = ["model", "test"]
    if len(order) < width and kinds[len(order)] == "side":
        order.append("side")
    return {role: index for index, role in enumerate(order[:width])}


def _has_sex_after_model(kinds: list[str]) -> bool:
    """As in NIST's .ndx. If the next column must be a label or a score, then m and f are the ids of tests."""
    if len(kinds) < 3 or kinds[1] != "sex":
        return False
    return kinds[2] not in (VALUE_KINDS if len(kinds) == 3 else VALUE_KINDS - {"integer"})


def _has_value_first(kinds: list[str]) -> bool:
    """As in VoxCeleb's lists. But a first column of whole numbers may also be the ids of models."""
    if len(kinds) < 3 or kinds[0] not in VALUE_KINDS or kinds[2] in VALUE_KINDS - {"integer"}:
        return False
    if kinds[0] == "integer":
        return len(kinds) == 3 and kinds[2] not in ("integer", "side")
    return (kinds[0], kinds[2]) != ("bit", "side")


def _find_score(spare: dict[int, str], commas: bool) -> dict[str, int]:
    """Among the columns that have no role yet. With no numbers, the first is taken, and reading it names the fault."""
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
    if numbers[0] < first:  # a column of 0 and 1 comes before the score
        return {"score": first, "label": numbers[0]}
    return {"score": first}


def _find_label(spare: dict[int, str]) -> int:
    labels = [index for index, kind in spare.items() if kind in LABEL_KINDS] or list(spare)[:1]
    first, *others = [index for index in labels if spare[index] == "verdict"] or labels
    if others:
        raise DellkError(f"column {first + 1} or {others[0] + 1} could be the label; {_name_columns(False)}")
    return first
