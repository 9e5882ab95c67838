"""Read and write trial lists, keys and scores of any length.

Polars parses a chunk when its lines are regular. Otherwise the chunk is split line by line, which accepts whatever
people type and names the line that is wrong.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator
from typing import IO

import numpy as np
import polars as pl

from dellk.errors import DellkError, refuse
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.lists.text import SAMPLE_LINES, decode, is_number
from dellk.io.lists.trial_layout import LABELS, SIDES, Layout, find_layout
from dellk.io.store.records import Record, read_record
from dellk.io.streams import is_stream, open_input
from dellk.scoring.trials import Column, Trials

_CHUNK_BYTES = 1 << 22
_HEAD_BYTES = 1 << 16
_ROWS_AT_ONCE = 1 << 18
_ALLOWED = {"label": LABELS, "side": SIDES}


def read_scores(source: str) -> Trials:
    return _read(source, True, ())


def read_recorded_scores(source: str) -> tuple[Trials, np.ndarray, Record]:
    trials = read_scores(source)
    assert trials.scores is not None
    return trials, trials.scores, Record() if is_stream(source) else read_record(source, editable=True)


def write_scores(target: str, models: Column, tests: Column, scores: np.ndarray, record: Record) -> None:
    with recorded_output(target, record) as file:
        write_columns(file, [models, tests, scores])


def read_trials(source: str, conditions: Collection[str] | None = ()) -> Trials:
    """`conditions` names the further columns to keep; None keeps them all."""
    return _read(source, False, conditions)


def read_key(
    source: str, conditions: Collection[str] | None = (), duplicates: Callable[[str], None] = refuse
) -> tuple[Trials, np.ndarray]:
    key = _read(source, False, conditions, duplicates)
    if key.is_target is None:
        raise DellkError(f"{source} has no target or nontarget labels; give the key, not the bare trial list")
    return key, key.is_target


def _read(
    source: str, scored: bool, conditions: Collection[str] | None, duplicates: Callable[[str], None] = refuse
) -> Trials:
    frames = []
    with open_input(source, by_content=True) as stream:
        head = stream.read(_HEAD_BYTES) + stream.readline()
        lines = decode(head, source)
        layout = find_layout(lines[:SAMPLE_LINES], source, scored)
        kept = {name: index for name, index in layout.conditions.items() if conditions is None or name in conditions}
        wanted = {role: index for role, index in layout.roles.items() if role != ("label" if scored else "score")}
        wanted |= {f"condition {name}": index for name, index in kept.items()}
        frames.append(_parse_lines([line for line in lines if line[0] >= layout.first_line], layout, wanted, source))
        line_number = 1 + len(head.splitlines())
        while chunk := stream.read(_CHUNK_BYTES) + stream.readline():
            frame = _parse_regular(chunk, layout, wanted)
            if frame is None:
                frames.append(_parse_lines(decode(chunk, source, line_number), layout, wanted, source))
                line_number += len(chunk.splitlines())
            else:
                frames.append(frame)
                line_number += len(frame)
    table = pl.concat(frames, rechunk=False)
    del frames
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


def _schema(wanted: dict[str, int]) -> dict[str, pl.DataType]:
    return {name: pl.Float64() if name == "score" else pl.Categorical() for name in wanted}


def _parse_regular(chunk: bytes, layout: Layout, wanted: dict[str, int]) -> pl.DataFrame | None:
    names = {index: name for name, index in wanted.items()}
    types = _schema(wanted)
    schema = {names.get(i, str(i)): types.get(names.get(i, ""), pl.String()) for i in range(layout.width)}
    try:
        frame = pl.read_csv(chunk, has_header=False, separator=layout.separator, quote_char=None, schema=schema)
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
            sound = not frame[name].unique().cast(pl.String).str.contains('[\\s"\ufeff\\x00]|^#+$').any()
        if not sound:
            return None
    return frame.select(list(wanted))


def _parse_lines(lines: list[tuple[int, str]], layout: Layout, wanted: dict[str, int], source: str) -> pl.DataFrame:
    rows = [layout.split(line) for _, line in lines]

    def refuse(row: int, problem: str) -> DellkError:
        return DellkError(f"{source}, line {lines[row][0]}: {problem}, in {lines[row][1][:100]!r}")

    for row, fields in enumerate(rows):
        if len(fields) != layout.width:
            raise refuse(row, f"expected {layout.width} fields like the first line's but found {len(fields)}")
    columns: dict[str, list[str] | list[float]] = {}
    for name, index in wanted.items():
        columns[name] = texts = [fields[index] for fields in rows]
        for text in dict.fromkeys(texts):
            if name == "score" and not (is_number(text) and math.isfinite(float(text))):
                raise refuse(texts.index(text), "the score is not a finite number with a decimal point")
            if name in _ALLOWED and text.lower() not in _ALLOWED[name]:
                choices = "target or nontarget (or 1 or 0)" if name == "label" else "A or B"
                raise refuse(texts.index(text), f"the {name} must be {choices}")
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
