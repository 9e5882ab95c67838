"""Turn the lines of a trial list, key or score file into columns, a chunk at a time.

Compiled loops parse a large chunk whose lines are regular. Any other chunk is split line by line, which accepts
whatever people type and names the line that is wrong.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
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
_ODD_NAME = re.compile(r'[\s"\ufeff\x00]|^#+$')


@dataclass
class ColumnReader:
    source: str
    separator: str
    layout: Layout
    wanted: dict[str, int]  # the position of each column to keep, by its role

    def __post_init__(self) -> None:
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)  # each chunk's scores or codes
        self._numberings: dict[str, _Numbering] = defaultdict(_Numbering)

    def scores(self) -> np.ndarray:
        return np.concatenate(self._parts.pop("score"))

    def columns(self, sort: bool) -> dict[str, Column]:
        """Each column's parts are let go as soon as they are joined."""
        return {role: self._numberings.pop(role).column(self._parts.pop(role), sort) for role in list(self._numberings)}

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
                part = self._numberings[role].of_fields(*fields, partial(self._are_irregular, role))
            if part is None:
                return 0
            parts[role] = part
        for role, part in parts.items():
            self._parts[role].append(part)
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

    def _are_irregular(self, role: str, names: list[str]) -> list[bool]:
        """Whether each may be a quoted cell, a comment, a header or a mistake."""
        if role in _ALLOWED:
            return [name.lower() not in _ALLOWED[role] for name in names]
        header = set(self.layout.header if role == "model" else ())
        joined = "".join(names)
        if joined.isprintable() and not any(mark in joined for mark in ' "#') and header.isdisjoint(names):
            return [False] * len(names)
        return [bool(name in header or _ODD_NAME.search(name)) for name in names]

    def add_lines(self, lines: Iterable[Line]) -> None:
        rows = {}
        for number, text in lines:
            fields = split_fields(text, self.separator)
            if fields != self.layout.header:  # which recurs in lists that were joined with cat
                self._fit_to_width((number, text), fields)
                rows[number, text] = fields
        for role, place in self.wanted.items():
            texts = [fields[place] for fields in rows.values()]
            for text in dict.fromkeys(texts):
                if problem := _problem_with(role, text):
                    raise self._refusal(list(rows)[texts.index(text)], problem)
            part = np.array(texts, float) if role == "score" else self._numberings[role].of_texts(texts)
            self._parts[role].append(part)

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


class _Numbering:
    """Gives each name in one column a code: by a dictionary for split lines, and by a hash table for whole chunks."""

    # The hash table, as trial_routines.encode describes it.
    _text: np.ndarray
    _starts: np.ndarray
    _slots: np.ndarray

    def __init__(self) -> None:
        self._names: list[str] = []
        self._is_irregular = bytearray()  # for the names that have been judged

    def of_texts(self, texts: list[str]) -> np.ndarray:
        code_of = {name: code for code, name in enumerate(self._names)}
        codes = [code_of.setdefault(text, len(code_of)) for text in texts]
        self._names = list(code_of)
        self._starts = np.zeros(0)  # with no room left, the hash table will be rebuilt
        return np.array(codes, np.int32)

    def of_fields(
        self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray, judge: Callable[[list[str]], list[bool]]
    ) -> np.ndarray | None:
        """None if some name is irregular. A list's first lines have gone through `of_texts` before."""
        count = len(self._names)
        if len(self._starts) <= count + len(starts) or len(self._text) < self._starts[count] + len(text):
            self._rebuild(len(starts), len(text))
        codes = np.empty(len(starts), np.int32)
        new_count = _encode(text, starts, ends, self._text, self._starts, count, self._slots, codes)
        new_names = self._text[self._starts[count] : self._starts[new_count]]
        self._names += new_names.tobytes().decode().split("\n")[:-1]
        unjudged = self._names[len(self._is_irregular) :]
        self._is_irregular.extend(judge(unjudged))
        return None if np.take(self._is_irregular, codes).any() else codes

    def column(self, parts: list[np.ndarray], sort: bool) -> Column:
        names = self._names
        if sort:
            order = sorted(range(len(names)), key=names.__getitem__)
            names = [names[code] for code in order]
            new_codes = np.argsort(order)
            for part in parts:
                part[:] = new_codes[part]
        return Column(names, np.concatenate(parts)).without_unused()  # an irregular chunk leaves some

    def _rebuild(self, new_names: int, new_bytes: int) -> None:
        """With twice the room that is needed."""
        text, starts = packed_names(self._names)
        room = 2 * (len(starts) + new_names)
        self._text = np.zeros(2 * (len(text) + new_bytes), np.uint8)
        self._starts = np.zeros(room, np.int64)
        self._slots = np.full(2 << room.bit_length(), -1, np.int32)
        codes = np.empty(len(self._names), np.int32)
        _encode(text, starts[:-1], starts[1:] - 1, self._text, self._starts, 0, self._slots, codes)
