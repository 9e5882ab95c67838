"""Read and write trial lists, keys and scores of any length.

Polars parses a chunk when its lines are regular. Otherwise the chunk is split line by line, which accepts whatever
people type and names the line that is wrong.
"""

import logging
import math
import re
from collections.abc import Callable, Collection, Iterator
from typing import IO

import numpy as np
import polars as pl

from dellk.errors import DellkError, refuse
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.lists.cells import FLAGS, LABELS, SIDES, is_number
from dellk.io.lists.declared import UNDECLARED, ListSettings
from dellk.io.lists.headings import NOT_DATA, SAMPLE_LINES
from dellk.io.lists.text import Line, Row, decode, find_separator, split_fields
from dellk.io.lists.trial_layout import Layout, find_layout
from dellk.io.store.records import Record, read_record
from dellk.io.streams import is_stream, open_input
from dellk.scoring.trials import Column, Trials

_CHUNK_BYTES = 1 << 22
_HEAD_BYTES = 1 << 16
_ROWS_AT_ONCE = 1 << 18
_LEADING_SCORE = re.compile(r"^[-+]?\d+,\d+([eE][-+]?\d+)?(?=;|\s+[^\s,]+\s)")  # whose comma separates nothing
_ALLOWED = {"label": LABELS, "side": SIDES, "is_scored": FLAGS}
_CHOICES = {"label": "target or nontarget (or 1 or 0)", "side": "A or B", "is_scored": "Y or N"}


def read_scores(source: str, columns: ListSettings = UNDECLARED) -> Trials:
    return _read(source, True, (), columns)


def read_recorded_scores(source: str, columns: ListSettings = UNDECLARED) -> tuple[Trials, np.ndarray, Record]:
    trials = read_scores(source, columns)
    assert trials.scores is not None
    return trials, trials.scores, Record() if is_stream(source) else read_record(source, editable=True)


def write_scores(target: str, models: Column, tests: Column, scores: np.ndarray, record: Record) -> None:
    with recorded_output(target, record) as file:
        write_columns(file, [models, tests, scores])


def read_trials(source: str, conditions: Collection[str] | None = (), columns: ListSettings = UNDECLARED) -> Trials:
    """`conditions` names the further columns to keep; None keeps them all."""
    return _read(source, False, conditions, columns)


def read_key(
    source: str,
    conditions: Collection[str] | None = (),
    duplicates: Callable[[str], None] = refuse,
    columns: ListSettings = UNDECLARED,
) -> tuple[Trials, np.ndarray]:
    key = _read(source, False, conditions, columns, duplicates)
    if key.is_target is None:
        raise DellkError(
            f"{source} has no target or nontarget labels; give the key, not the bare trial list, "
            f"and call their column `label` in a header or in --trial-columns"
        )
    return key, key.is_target


def _read(
    source: str,
    scored: bool,
    conditions: Collection[str] | None,
    declared: ListSettings,
    duplicates: Callable[[str], None] = refuse,
) -> Trials:
    frames = []
    with open_input(source, by_content=True) as stream:
        head = stream.read(_HEAD_BYTES) + stream.readline()
        while len(lines := decode(head, source)) < 3 and (more := stream.read(len(head)) + stream.readline()):
            head += more  # past a long comment
        if not lines:
            raise DellkError(f"{source} is empty; check the step that wrote it")
        separator = find_separator([(number, _LEADING_SCORE.sub("0", line)) for number, line in lines[:SAMPLE_LINES]])
        sample = [Row(source, number, split_fields(line, separator)) for number, line in lines[:SAMPLE_LINES]]
        layout = find_layout(sample, scored, separator == ",", declared)
        kept = {name: index for name, index in layout.conditions.items() if conditions is None or name in conditions}
        # Without a header, the labels of a score file are checked, as they are what tells its columns apart.
        unused = ("label" if layout.header else None) if scored else "score"
        wanted = {role: index for role, index in layout.roles.items() if role != unused}
        wanted |= {f"condition {name}": index for name, index in kept.items()}
        trial_lines = [line for line in lines if line[0] >= layout.first_line]
        frames.append(_parse_lines(trial_lines, separator, layout, wanted, source))
        line_number = 1 + len(head.splitlines())
        while chunk := stream.read(_CHUNK_BYTES) + stream.readline():
            frame = _parse_regular(chunk, separator, layout, wanted)
            if frame is None:
                frames.append(_parse_lines(decode(chunk, source, line_number), separator, layout, wanted, source))
                line_number += len(chunk.splitlines())
            else:
                frames.append(frame)
                line_number += len(frame)
    table = pl.concat(frames, rechunk=False).drop(["label"] if scored else [], strict=False)
    del frames
    if "is_scored" in table.columns:
        table = _scored_only(table, source)
    if not len(table):
        raise DellkError(f"{source} holds no trials; check the step that wrote it")
    scores = table.drop_in_place("score").to_numpy() if scored else None
    columns = {name: _column(table.drop_in_place(name)) for name in table.columns}
    labels = columns.get("label")
    trials = Trials(
        source,
        columns["model"],
        _with_sides(columns["test"], columns["side"]) if "side" in columns else columns["test"],
        scores,
        np.array([LABELS[name.lower()] for name in labels.names])[labels.codes] if labels else None,
        {name: columns[f"condition {name}"] for name in kept},
    )
    trials.check_unique(duplicates)
    return trials


def _scored_only(table: pl.DataFrame, source: str) -> pl.DataFrame:
    flags = _column(table.drop_in_place("is_scored"))
    counts = np.array([FLAGS[name.lower()] for name in flags.names])[flags.codes]
    if left_out := len(counts) - int(counts.sum()):
        logging.getLogger("dellk").warning("%s: leaving out %d trials that it marks as not scored", source, left_out)
    return table.filter(counts)


def _schema(wanted: dict[str, int]) -> dict[str, pl.DataType]:
    return {name: pl.Float64() if name == "score" else pl.Categorical() for name in wanted}


def _parse_regular(chunk: bytes, separator: str, layout: Layout, wanted: dict[str, int]) -> pl.DataFrame | None:
    names = {index: name for name, index in wanted.items()}
    types = _schema(wanted)
    schema = {names.get(i, str(i)): types.get(names.get(i, ""), pl.String()) for i in range(layout.width)}
    comma = layout.decimal_comma and separator != "," and b"," in chunk
    try:
        frame = pl.read_csv(
            chunk, has_header=False, separator=separator, quote_char=None, schema=schema, decimal_comma=comma
        )
    except pl.exceptions.PolarsError:
        return None
    if frame.null_count().sum_horizontal().item():
        return None
    for name in wanted:
        if name == "score":
            sound = frame[name].is_finite().all()
        elif name in _ALLOWED:
            sound = frame[name].unique().cast(pl.String).str.to_lowercase().is_in(list(_ALLOWED[name])).all()
        else:
            ids = frame[name].unique().cast(pl.String)
            sound = not (
                ids.str.contains('[\\s"\ufeff\\x00]|^#+$').any()
                or (name == "model" and any(cell in ids for cell in layout.header))
            )
        if not sound:
            return None
    return frame.select(list(wanted))


def _parse_lines(
    lines: list[Line], separator: str, layout: Layout, wanted: dict[str, int], source: str
) -> pl.DataFrame:
    def refuse(row: int, problem: str) -> DellkError:
        number, line = lines[row]
        remedy = NOT_DATA * (number == layout.first_line)
        if "score" in wanted and re.search(r"(?<![\w.])\d+,\d+(?![\d.])", line):
            remedy = "; for decimal commas, " + ("give --score-columns too" if comma else "pass --decimal-comma")
        return DellkError(f"{source}, line {number}: {problem}, in {line[:100]!r}{remedy}")

    comma = layout.decimal_comma and "score" in wanted
    rows = [split_fields(line, separator) for _, line in lines]
    if layout.header in rows:  # lists joined with cat
        lines = [line for line, fields in zip(lines, rows, strict=True) if fields != layout.header]
        rows = [fields for fields in rows if fields != layout.header]
    names = set(layout.header)
    for row, fields in enumerate(rows):
        if names and set(fields) == names:
            raise refuse(row, "this header orders the columns otherwise than the first; use one order")
        if comma and len(fields) > (place := wanted["score"]):
            split = separator == "," and len(fields) == layout.width + 1
            fields[place : place + 1 + split] = [".".join(fields[place : place + 1 + split]).replace(",", ".")]
        if separator != " " and layout.conditions:  # a spreadsheet leaves the last cells empty
            fields += [""] * (layout.width - len(fields))
        if len(fields) != layout.width:
            like = "the header" if names else "most lines"
            raise refuse(row, f"expected {layout.width} fields like {like} but found {len(fields)}")
    columns: dict[str, list[str] | list[float]] = {}
    for name, index in wanted.items():
        columns[name] = texts = [fields[index] for fields in rows]
        for text in dict.fromkeys(texts):
            if name == "score" and not (is_number(text) and math.isfinite(float(text))):
                raise refuse(texts.index(text), "the score is not a finite number with a decimal point")
            if name in _ALLOWED and text.lower() not in _ALLOWED[name]:
                raise refuse(texts.index(text), f"the {name} must be {_CHOICES[name]}")
            if name in ("model", "test") and text.split() != [text]:
                raise refuse(texts.index(text), f"the {name} id is empty or holds a space")
        if name == "score":
            columns[name] = [float(text) for text in texts]
    return pl.DataFrame(columns, schema=_schema(wanted))


def _column(series: pl.Series) -> Column:
    """Names in sorted order, whatever codes Polars gave them."""
    distinct = series.unique()
    names, physical = distinct.cast(pl.String), distinct.to_physical().to_numpy()
    order = names.arg_sort().to_numpy()
    codes = np.zeros(int(physical.max()) + 1, np.int32)
    codes[physical[order]] = np.arange(len(order))
    parts = [codes[chunk.to_numpy()] for chunk in series.to_physical().get_chunks()]
    return Column(names.gather(order).to_list(), np.concatenate(parts))


def _with_sides(tests: Column, sides: Column) -> Column:
    pairs = 2 * tests.codes + np.array([SIDES.index(side.lower()) for side in sides.names], np.int32)[sides.codes]
    used = np.bincount(pairs) > 0
    names = [f"{tests.names[pair // 2]}:{SIDES[pair % 2].upper()}" for pair in np.flatnonzero(used)]
    return Column(names, (np.cumsum(used, dtype=np.int32) - 1)[pairs])


def split_side(name: str) -> tuple[str, str]:
    """A test's name as (segment, side); one without a side is on side a."""
    match = re.fullmatch(r"(.*):([ABab])", name)
    return (match[1], match[2].lower()) if match else (name, "a")


def write_columns(file: IO[bytes], columns: list[Column | np.ndarray], separator: str = " ") -> None:
    for frame in _frames(columns):
        file.write(frame.write_csv(include_header=False, separator=separator, quote_style="never").encode())


def _frames(columns: list[Column | np.ndarray]) -> Iterator[pl.DataFrame]:
    names = [pl.Series(column.names, dtype=pl.String) if isinstance(column, Column) else None for column in columns]
    arrays = [column.codes if isinstance(column, Column) else column for column in columns]
    for start in range(0, len(arrays[0]), _ROWS_AT_ONCE):
        parts = [array[start : start + _ROWS_AT_ONCE] for array in arrays]
        yield pl.DataFrame(
            {
                str(i): part if text is None else text.gather(part)
                for i, (text, part) in enumerate(zip(names, parts, strict=True))
            }
        )
