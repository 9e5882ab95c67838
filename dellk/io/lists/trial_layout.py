"""Which column of a trial list, key or score file is which: by the user's names, a header's, or the columns' kinds."""

import re
from dataclasses import dataclass
from functools import partial
from statistics import mode

from dellk.errors import DellkError, log, naming
from dellk.io.lists.cells import LABEL_KINDS, NUMBER_KINDS, VALUE_KINDS, column_kinds
from dellk.io.lists.column_names import TRIAL_COLUMNS, named_columns
from dellk.io.lists.declared import ListSettings, columns_flag
from dellk.io.lists.headings import Places, find_headings
from dellk.io.lists.rows import Row

# The layouts without a header, as patterns over a letter for each column (see cells.py). The first that fits is taken,
# and a score or label that it does not place is then sought among the other columns.
_LAYOUTS = [
    # NIST's results of 2006 to 2010: ... SEX MODEL SEGMENT SIDE DECISION SCORE
    "..+ (?P<sex>G) (?P<model>.) (?P<test>.) (?P<side>S) . (?P<score>.)",
    # SRE10's key: MODEL SEGMENT SIDE LABEL, and ten or more flags
    "(?P<model>.) (?P<test>.) (?P<side>S) (?P<label>V) (?P<is_scored>F) F{9} .*",
    # NIST's .ndx: MODEL SEX SEGMENT [SIDE] ... A last column of whole numbers is a score, so m and f are then tests.
    "(?P<model>.) (?P<sex>G) (?P<test>[WFGS]|I(?=.)) (?P<side>S)? .*",
    # VoxCeleb and VoxSRC: LABEL|SCORE PATH PATH ... Whole numbers may also be the ids of models, so they need more.
    "[VTR] (?P<model>.) (?P<test>[WFGSI]) .*",
    "B (?P<model>.) (?P<test>[WFGI]) .*",
    "I (?P<model>.) (?P<test>[WFG])",
    # Kaldi, WeSpeaker, SpeechBrain and NIST's other keys: MODEL TEST [SIDE] ...
    "(?P<model>.) (?P<test>.)? (?P<side>S)? .*",
]


@dataclass(frozen=True)
class Layout:
    width: int
    roles: Places
    conditions: Places
    header: list[str]
    first_line: int
    decimal_comma: bool


def find_layout(rows: list[Row], scored: bool, commas: bool, declared: ListSettings) -> Layout:
    """From a file's first rows. `scored` says that it is a score file, and `commas` that commas part its fields."""
    lower_half = rows[len(rows) // 2 :]  # safely below any headings
    width = mode(len(row.fields) for row in lower_half)
    kinds = column_kinds(lower_half, width)
    flag = columns_flag(scored)
    split_scores = scored and commas and declared.decimal_comma and "R" not in kinds  # a score may take two fields

    names = declared.columns(scored)
    if names and not 0 <= width - len(names) <= split_scores:
        problem = "%s has %d columns and %s names %d, so that does not apply to it"
        log.warning(problem, rows[0].source, width, flag, len(names))
        names = []
    try:
        start, roles = find_headings(rows, kinds, [width], partial(_header_roles, kinds=kinds))
        header = rows[start - 1].fields if roles else []
    except DellkError as error:  # of a header with two names for one column
        if not names:
            raise DellkError(f"{error}, or name the columns with {flag}") from None
        start, header = 1, rows[0].fields
    if split_scores and not names and not header:
        names = ["model", "test", "score"]

    if names:
        roles = named_columns(names, TRIAL_COLUMNS, flag)
    else:
        names = header or [str(number + 1) for number in range(width)]
        kinds = column_kinds(rows[start:], len(names))
        roles = _completed(roles, header, kinds) if header else _known_layout(kinds)
        with naming(rows[start - bool(header)].where):
            roles |= _find_value(roles, kinds, scored, commas, bool(header))
        if "sex" in roles:  # a condition, as every other column is
            names[roles.pop("sex")] = "sex"
    conditions = {name: place for place, name in enumerate(names) if place not in roles.values()}
    return Layout(len(names), roles, conditions, header, rows[start].line, declared.decimal_comma)


def _header_roles(row: Row, kinds: str) -> Places:
    """A header names the column of scores or labels, or else both ids."""
    roles = named_columns(row.fields, TRIAL_COLUMNS, row.where)
    ids = roles.keys() & {"model", "test"}
    named_kinds = {kind for place, kind in enumerate(kinds) if place in (roles.get("score"), roles.get("label"))}
    if named_kinds & VALUE_KINDS and (ids or len(row.fields) == len(kinds)):
        return roles
    if len(ids) < 2 or re.fullmatch(".*V.*|..[TB]", kinds):  # in a key, it may be a trial with a misspelt label
        return {}
    log.warning("%s: taking %r for a header", row.where, row.text)
    return roles


def _completed(roles: Places, header: list[str], kinds: str) -> Places:
    """Ids without a known name are the first other columns. A channel that is not A or B is a condition."""
    others = [place for place, name in enumerate(header) if name and place not in roles.values()]
    unnamed = [role for role in ("model", "test") if role not in roles]
    roles = roles | dict(zip(unnamed, others, strict=False))
    return {role: place for role, place in roles.items() if role != "side" or kinds[place] == "S"}


def _known_layout(kinds: str) -> Places:
    matches = (re.fullmatch(layout, kinds, re.VERBOSE) for layout in _LAYOUTS)
    match = next(filter(None, matches))
    return {role: match.start(role) for role, kind in match.groupdict().items() if kind}


def _find_value(roles: Places, kinds: str, scored: bool, commas: bool, has_header: bool) -> Places:
    """The score or the label, if it has no column yet."""
    spare = {place: kind for place, kind in enumerate(kinds) if place not in roles.values()}
    needs_score = scored and "score" not in roles
    if "test" not in roles or "model" not in roles or (needs_score and not spare):
        form = "MODEL TEST SCORE" if scored else "MODEL TEST [LABEL]"
        raise DellkError(f"expected {form} but found {len(kinds)} fields")
    if needs_score:
        return _find_score(spare, commas and not has_header)
    if scored or has_header or "label" in roles or not spare:
        return {}
    first, *others = _columns_of(spare, {"V"}, LABEL_KINDS)
    if others:
        raise DellkError(f"column {first + 1} or {others[0] + 1} could be the label; {_name_columns('label')}")
    return {"label": first}


def _find_score(spare: dict[int, str], commas: bool) -> Places:
    numbers = _columns_of(spare, NUMBER_KINDS)
    first, *others = _columns_of(spare, {"I", "R"}, NUMBER_KINDS)
    is_real, remedy = spare[first] == "R", _name_columns("score")
    if commas and len(spare) > 1 and not is_real and (len(numbers) > 1 or first == 0):
        raise DellkError(f"the score may have a decimal comma; if so, pass --decimal-comma; if not, {remedy}")
    if spare[first] == "B" and len(spare) > 1:
        raise DellkError(f"column {first + 1} holds labels, and no other has plain numbers; mend them, or {remedy}")
    # WeSpeaker puts the label right after the score, and further numbers after that.
    stands_out = spare.get(first + 1) == "V" or all(spare[place] != "R" for place in others)
    if others and not (is_real and stands_out):
        raise DellkError(f"column {first + 1} or {others[0] + 1} could be the score; {remedy}")
    if numbers[0] < first:  # SpeechBrain's column of 0 and 1 comes before the score
        return {"score": first, "label": numbers[0]}
    return {"score": first}


def _columns_of(spare: dict[int, str], *choices: set[str]) -> list[int]:
    """Those of the first choice of kinds that has any. Failing all, the first column: reading it names the fault."""
    for kinds in choices:
        if places := [place for place, kind in spare.items() if kind in kinds]:
            return places
    return [min(spare)]


def _name_columns(role: str) -> str:
    return f"name the columns with {columns_flag(role == 'score')} 'model test other {role}', say, or in a header line"
