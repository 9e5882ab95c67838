"""Turn the lines of a trial list, key or score file into columns, a chunk at a time.

Compiled loops parse a large chunk whose lines are regular. Any other chunk is split line by line, which accepts
whatever people type and names the line that is wrong.
"""

import math
import re
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from dellk.errors import DellkError
from dellk.io.lists.cells import FLAGS, LABELS, SIDES, is_number
from dellk.io.lists.headings import NOT_DATA
from dellk.io.lists.text import Line, split_fields
from dellk.io.lists.trial_layout import Layout
from dellk.native.routine import Routine
from dellk.scoring.trials import Column

_encode = Routine("dellk.io.lists.trial_routines", "encode")
_parse_numbers = Routine("dellk.io.lists.trial_routines", "parse_numbers")

_ALLOWED = {"label": LABELS, "side": SIDES, "is_scored": FLAGS}
_CHOICES = {"label": "target or nontarget (or 1 or 0)", "side": "A or B", "is_scored": "Y or N"}
_NEWLINE = ord("\n")


class ColumnReader:
    """`wanted` gives the position of each column to keep, by its role."""

    def __init__(self, source: str, separator: str, layout: Layout, wanted: dict[str, int]) -> None:
        self.source = source
        self.separator = separator
        self.layout = layout
        self.wanted = wanted
        self._scores: list[np.ndarray] = []
        self._columns = {role: _GrowingColumn() for role in wanted if role != "score"}

    def scores(self) -> np.ndarray:
        scores, self._scores = np.concatenate(self._scores), []
        return scores

    def columns(self, sort: bool) -> dict[str, Column]:
        return {role: self._columns.pop(role).finished(sort) for role in list(self._columns)}

    def add_regular(self, chunk: bytes) -> int:
        """The number of lines added; 0 if the chunk has to be read line by line."""
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n")
        if not chunk.endswith(b"\n"):
            chunk += b"\n"
        if not chunk.isascii() and chunk.decode(errors="ignore").encode() != chunk:  # not UTF-8
            return 0
        text = np.frombuffer(chunk, np.uint8)
        ends = np.flatnonzero((text == ord(self.separator)) | (text == _NEWLINE))
        starts = np.append(0, ends[:-1] + 1)
        width = self.layout.width
        last_fields = np.flatnonzero(text[ends] == _NEWLINE)
        if not np.array_equal(last_fields, np.arange(width - 1, len(ends), width)) or (starts == ends).any():
            return 0
        parts = {}
        for role, place in self.wanted.items():
            fields = text, starts[place::width].copy(), ends[place::width].copy()
            if role == "score":
                part = self._regular_scores(chunk, *fields)
            else:
                part = self._columns[role].encoded(*fields, partial(self._irregular_names, role))
            if part is None:
                return 0
            parts[role] = part
        for role, part in parts.items():
            kept = self._scores if role == "score" else self._columns[role].parts
            kept.append(part)
        return len(last_fields)

    def _regular_scores(
        self, chunk: bytes, text: np.ndarray, starts: np.ndarray, ends: np.ndarray
    ) -> np.ndarray | None:
        scores = np.empty(len(starts))
        if _parse_numbers(text, starts, ends, scores):
            return scores
        import polars as pl  # it rounds any number exactly, but is slow to import

        cells = pl.read_csv(
            chunk,
            columns=[self.wanted["score"]],
            has_header=False,
            infer_schema=False,
            separator=self.separator,
            quote_char=None,
        ).to_series()
        if self.layout.decimal_comma:
            cells = cells.str.replace(",", ".", literal=True)
        scores = cells.cast(pl.Float64, strict=False).to_numpy()  # what is no number becomes NaN
        return scores if len(scores) == len(starts) and np.isfinite(scores).all() else None

    def _irregular_names(self, role: str, names: list[str]) -> list[int]:
        """The positions of those that may be a quoted cell, a comment, a header or a mistake."""
        if role in _ALLOWED:
            return [place for place, name in enumerate(names) if name.lower() not in _ALLOWED[role]]
        header = set(self.layout.header if role == "model" else ())
        joined = "".join(names)
        if joined.isprintable() and not any(mark in joined for mark in ' "#') and header.isdisjoint(names):
            return []
        odd = re.compile(r'[\s"\ufeff\x00]|^#+$')
        return [place for place, name in enumerate(names) if name in header or odd.search(name)]

    def add_lines(self, lines: Iterable[Line]) -> None:
        kept, rows = [], []
        for number, text in lines:
            fields = split_fields(text, self.separator)
            if fields != self.layout.header:  # which recurs in lists that were joined with cat
                self._fit_to_width((number, text), fields)
                kept.append((number, text))
                rows.append(fields)
        for role, place in self.wanted.items():
            texts = [fields[place] for fields in rows]
            for text in dict.fromkeys(texts):
                if problem := _problem_with(role, text):
                    raise self._refusal(kept[texts.index(text)], problem)
            if role == "score":
                self._scores.append(np.array([float(text) for text in texts]))
            else:
                self._columns[role].add_texts(texts)

    def _fit_to_width(self, line: Line, fields: list[str]) -> None:
        layout = self.layout
        if layout.header and set(fields) == set(layout.header):
            raise self._refusal(line, "this header orders the columns otherwise than the first; use one order")
        place = self.wanted.get("score", len(fields))
        if layout.decimal_comma and place < len(fields):
            was_split = self.separator == "," and len(fields) == layout.width + 1
            score = slice(place, place + 1 + was_split)
            fields[score] = [".".join(fields[score]).replace(",", ".")]
        if self.separator != " " and layout.conditions:  # a spreadsheet leaves the last cells empty
            fields += [""] * (layout.width - len(fields))
        if len(fields) != layout.width:
            like = "the header" if layout.header else "most lines"
            raise self._refusal(line, f"expected {layout.width} fields like {like} but found {len(fields)}")

    def _refusal(self, line: Line, problem: str) -> DellkError:
        number, text = line
        remedy = NOT_DATA if number == self.layout.first_line else ""
        if "score" in self.wanted and re.search(r"(?<![\w.])\d+,\d+(?![\d.])", text):
            advice = "give --score-columns too" if self.layout.decimal_comma else "pass --decimal-comma"
            remedy = f"; for decimal commas, {advice}"
        return DellkError(f"{self.source}, line {number}: {problem}, in {text[:100]!r}{remedy}")


def _problem_with(role: str, text: str) -> str | None:
    if role == "score" and not (is_number(text) and math.isfinite(float(text))):
        return "the score is not a finite number with a decimal point"
    if role in _ALLOWED and text.lower() not in _ALLOWED[role]:
        return f"the {role} must be {_CHOICES[role]}"
    if role in ("model", "test") and text.split() != [text]:
        return f"the {role} id is empty or holds a space"
    return None


def packed_names(names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The names as the compiled loops take them: text with a newline after each, and where each starts or all end."""
    text = np.frombuffer("\n".join([*names, ""]).encode(), np.uint8)
    return text, np.append(0, np.flatnonzero(text == _NEWLINE) + 1)


class _GrowingColumn:
    """Numbers the names of one column. A dictionary does so until the first compiled chunk, and a hash table after."""

    def __init__(self) -> None:
        self.parts: list[np.ndarray] = []
        self._names: list[str] = []
        self._code_of: dict[str, int] | None = {}
        self._irregular: list[int] = []
        self._judged = 0  # names
        # The hash table, as trial_routines.encode describes it.
        self._text = np.zeros(0, np.uint8)
        self._starts = np.zeros(1, np.int64)
        self._slots = np.zeros(0, np.int32)

    def add_texts(self, texts: list[str]) -> None:
        if self._code_of is None:
            text, starts = packed_names(texts)
            self.parts.append(self._encode(text, starts[:-1], starts[1:] - 1))
        else:
            code_of = self._code_of
            self.parts.append(np.array([code_of.setdefault(text, len(code_of)) for text in texts], np.int32))
            self._names = list(code_of)

    def encoded(
        self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray, irregular: Callable[[list[str]], list[int]]
    ) -> np.ndarray | None:
        """The fields' codes, unless some name is irregular."""
        self._code_of = None
        codes = self._encode(text, starts, ends)
        self._irregular += [self._judged + place for place in irregular(self._names[self._judged :])]
        self._judged = len(self._names)
        return None if self._irregular and np.isin(codes, self._irregular).any() else codes

    def finished(self, sort: bool) -> Column:
        names = self._names
        if sort:
            order = sorted(range(len(names)), key=names.__getitem__)
            names = [names[code] for code in order]
            new_codes = np.argsort(order).astype(np.int32)
            for part in self.parts:
                part[:] = new_codes[part]
        return Column(names, np.concatenate(self.parts)).without_unused()  # an irregular chunk leaves some

    def _encode(self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        count = len(self._names)
        if len(self._starts) <= count + len(starts) or len(self._text) < self._starts[count] + len(text):
            self._rebuild(len(starts), len(text))
        codes = np.empty(len(starts), np.int32)
        new_count = _encode(text, starts, ends, self._text, self._starts, count, self._slots, codes)
        new_names = self._text[self._starts[count] : self._starts[new_count]]
        self._names += new_names.tobytes().decode().split("\n")[:-1]
        return codes

    def _rebuild(self, new_names: int, new_bytes: int) -> None:
        """With twice the room that is needed."""
        text, starts = packed_names(self._names)
        room = 2 * (len(self._names) + new_names)
        self._text = np.zeros(2 * (len(text) + new_bytes), np.uint8)
        self._starts = np.zeros(room + 1, np.int64)
        self._slots = np.full(2 << room.bit_length(), -1, np.int32)
        codes = np.empty(len(self._names), np.int32)
        _encode(text, starts[:-1], starts[1:] - 1, self._text, self._starts, 0, self._slots, codes)
