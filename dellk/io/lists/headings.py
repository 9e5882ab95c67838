"""What may stand above the entries of any list: lines of title, then a header.

A line that can be an entry is one. Any other line that is neither title nor header is left for the reader to refuse.
"""

import re
from collections.abc import Callable, Container
from difflib import get_close_matches

from dellk.errors import log
from dellk.io.lists.cells import LABEL_WORDS, VALUE_KINDS, cell_kind
from dellk.io.lists.rows import Row

SAMPLE_LINES = 200
NOT_DATA = "; if this line is not data, start it with '# '"
_MAX_HEADINGS = 6
_STARTS_WITH_A_CELL = re.compile(r"[^\s,;]*[\t,;]")
_SPACED_WORDS = re.compile(r"[^\t,;/.]+ [^\t,;/.]+")  # and no path

Places = dict[str, int]  # the position of each column, by its role


def find_headings(
    rows: list[Row], kinds: str, widths: Container[int], name_columns: Callable[[Row], Places]
) -> tuple[int, Places]:
    """Where the entries start among a list's first rows, and the columns that a header just above them names.

    `kinds` says what the columns hold, and is empty if any word will do. An entry's number of fields is in `widths`.
    `name_columns` gives nothing for a row that names too few columns to be a header.
    """
    needs_value = not VALUE_KINDS.isdisjoint(kinds)
    top = rows[:_MAX_HEADINGS]
    for index, row in enumerate(top[: len(rows) - 1]):
        below = rows[index + 1 :]
        is_entry = _holds_value(row, kinds) if needs_value else _words_recur(row, below)
        places = {} if is_entry else name_columns(row)
        if places and _skip_titles(rows[:index], below):
            return index + 1, places

    table = [row for row in rows if _STARTS_WITH_A_CELL.match(row.text)]
    is_table = all(row in table for row in rows[len(rows) // 2 :])
    for index, row in enumerate(top):
        if needs_value:
            is_entry = _holds_value(row, kinds)
        else:  # "Our speakers" has two fields, but is not written like entries that tabs or commas part
            stands_apart = is_table and row.text[0].isupper() and _SPACED_WORDS.fullmatch(row.text)
            is_entry = not (stands_apart and _is_title(row, table))
        if is_entry and len(row.fields) in widths:
            return (index if _skip_titles(rows[:index], rows[index:]) else 0), {}
    return 0, {}


def _holds_value(row: Row, kinds: str) -> bool:
    """A number or a label where the entries have one. `target` can name a column, but not one that holds that word."""
    return any(
        kind in VALUE_KINDS and cell_kind(cell) in VALUE_KINDS and (cell.lower() != "target" or kind == "V")
        for cell, kind in zip(row.fields, kinds, strict=False)
    )


def _words_recur(row: Row, below: list[Row]) -> bool:
    """Other than in a repeated header."""
    words = set(row.fields)
    return any(words.intersection(other.fields) for other in below if set(other.fields) != words)


def _skip_titles(rows: list[Row], entries: list[Row]) -> bool:
    """Whether all the rows are titles. If so, a warning names each."""
    if not all(_is_title(row, entries) for row in rows):
        return False
    for row in rows:
        log.warning("%s: taking %.60r for a title", row.where, row.text)
    return True


def _is_title(row: Row, entries: list[Row]) -> bool:
    """Prose, and not a damaged entry: that has a misspelt label, or shares a word or its id's look with the others."""
    words = " ".join(row.fields).split() or [""]
    extra_words = len(words) - len(entries[0].fields)
    is_prose = words[0][:1].isupper() or extra_words > 1
    misspelt = not extra_words and get_close_matches(words[-1].lower(), LABEL_WORDS, cutoff=0.8)
    starts_like_an_id = _look(words[0]) in {_look(entry.fields[0]) for entry in entries}
    return is_prose and not (misspelt or starts_like_an_id or _words_recur(row, entries))


def _look(word: str) -> str:
    """Spk012-b becomes Aa0-a."""
    return re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "0", word)))
