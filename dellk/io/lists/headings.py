"""What may stand above a list's data: lines of title, then a header.

A line that can be data is data. Any other line that is neither title nor header is left for the reader to refuse.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import chain, islice

from dellk.errors import DellkError, log
from dellk.io.lists.cells import LABEL_KINDS, LABEL_WORDS, VALUE_KINDS, cell_kind
from dellk.io.lists.column_names import TRIAL_COLUMNS, named_columns
from dellk.io.lists.rows import Row

SAMPLE_LINES = 200
NOT_DATA = "; if this line is not data, start it with '# '"
_MAX_HEADINGS = 6


def data_rows(rows: Iterator[Row], form: str, widths: range) -> Iterator[Row]:
    """The rows of a plain list below its headings, with their fields in the order of `form`."""
    top = list(islice(rows, SAMPLE_LINES))
    for index, row in enumerate(top[:_MAX_HEADINGS]):
        below = top[index + 1 :]
        named = below and _header_order(row, form) and not _used_as_ids(row.fields, row, below)
        if named and _are_titles(top[:index], below):
            return _in_order(row, chain(below, rows), form)
    for index, row in enumerate(top[:_MAX_HEADINGS]):
        if len(row.fields) in widths and ("START" not in form or any(field[:1].isdigit() for field in row.fields)):
            return chain(top[index:] if _are_titles(top[:index], top[index:]) else top, rows)
    return chain(top, rows)


def find_trial_header(rows: list[Row], kinds: list[str]) -> tuple[int, dict[str, int]]:
    """Where the trials start, and the columns that a header names. `kinds` says what the trials' columns hold."""
    for index, row in enumerate(rows[:_MAX_HEADINGS]):
        values = [_is_value(cell, kind) for cell, kind in zip(row.fields, kinds, strict=False) if kind in VALUE_KINDS]
        roles = {} if any(values) else _trial_roles(row, rows[index + 1 :], kinds)
        if roles or (len(row.fields) == len(kinds) and (any(values) or not values)):
            start = index + bool(roles)
            return (start, roles) if _are_titles(rows[:index], rows[start:]) else (0, {})
    return 0, {}


def _is_value(cell: str, kind: str) -> bool:
    """`target` can name a column, but not one that holds that word."""
    return cell_kind(cell) in VALUE_KINDS and (cell.lower() != "target" or kind == "verdict")


def _trial_roles(row: Row, below: list[Row], kinds: list[str]) -> dict[str, int]:
    """The columns that the row names, if it is a header."""
    roles = named_columns(row.fields, TRIAL_COLUMNS, row.where) if below and len(row.fields) > 1 else {}
    ids = [row.fields[roles[role]] for role in ("model", "test") if role in roles]
    named_values = [kind for place, kind in enumerate(kinds) if place in (roles.get("score"), roles.get("label"))]
    if VALUE_KINDS.intersection(named_values) and (ids or len(row.fields) == len(kinds)):
        return roles
    may_be_mislabelled = "verdict" in kinds or (len(kinds) == 3 and kinds[2] in LABEL_KINDS)
    if len(ids) < 2 or may_be_mislabelled or _used_as_ids(ids, row, below):
        return {}
    log.warning("%s: taking %r for a header", row.where, " ".join(row.fields))
    return roles


def _header_order(row: Row, form: str) -> list[int]:
    """Where a header has the columns of `form`; empty if the row does not name them."""
    if any(field[:1].isdigit() for field in row.fields):
        return []
    places = named_columns(row.fields, [word.strip("[]") for word in form.split()], row.where)
    complete = len(places) > 1 and all(word in places or "[" in word for word in form.split())
    return list(places.values()) if complete else []


def _in_order(header: Row, rows: Iterator[Row], form: str) -> Iterator[Row]:
    order, names = _header_order(header, form), sorted(header.fields)
    unused = "".join(f"; {name} is not used" for place, name in enumerate(header.fields) if name and place not in order)
    log.warning("%s: taking %r for a header%s", header.where, " ".join(header.fields), unused)
    for row in rows:
        if sorted(row.fields) == names:  # lists joined with cat
            order = _header_order(row, form)
        elif order == list(range(len(names))):
            yield row
        elif len(row.fields) > len(names):
            raise DellkError(f"{row.where}: expected the header's {len(names)} fields but found {len(row.fields)}")
        else:
            row.fields = [row.fields[place] if place < len(row.fields) else "" for place in order]
            yield row


def _used_as_ids(names: list[str], header: Row, below: list[Row]) -> bool:
    return any(set(names) & set(row.fields) for row in below if set(row.fields) != set(header.fields))


def _are_titles(rows: list[Row], data: list[Row]) -> bool:
    """Prose, not damaged entries: those have a misspelt label, or share a word or their id's look with the data."""
    known = {field for row in data for field in row.fields}
    looks = {_look(row.fields[0]) for row in data} if rows else set()
    for row in rows:
        words = " ".join(row.fields).split() or [""]
        is_prose = words[0][:1].isupper() or len(words) > len(data[0].fields) + 1
        misspelt = len(words) == len(data[0].fields) and get_close_matches(words[-1].lower(), LABEL_WORDS, cutoff=0.8)
        if not is_prose or misspelt or _look(words[0]) in looks or known.intersection(row.fields):
            return False
    for row in rows:
        log.warning("%s: taking %r for a title", row.where, " ".join(row.fields)[:60])
    return True


def _look(word: str) -> str:
    """Spk012-b becomes Aa0-a."""
    return re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "0", word)))
