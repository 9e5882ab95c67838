"""Read and write trial lists, keys and scores of any length."""

import re
from collections.abc import Callable, Collection
from typing import IO

import numpy as np

from dellk.errors import DellkError, log, refuse
from dellk.indexing import slices
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.lists.cells import FLAGS, LABELS, SIDES
from dellk.io.lists.declared import UNDECLARED, ListSettings
from dellk.io.lists.headings import SAMPLE_LINES
from dellk.io.lists.rows import Row
from dellk.io.lists.text import Line, decode, find_separator, split_fields
from dellk.io.lists.trial_chunks import ColumnReader, packed_names
from dellk.io.lists.trial_layout import find_layout
from dellk.io.store.records import Record, read_record
from dellk.io.streams import is_stream, open_input
from dellk.native.routine import Routine
from dellk.scoring.trials import Column, Trials

_format_trials = Routine("dellk.io.lists.trial_routines", "format_trials")

_CHUNK_BYTES = 1 << 22
_HEAD_BYTES = 1 << 16
_ROWS_AT_ONCE = 1 << 16
_POLARS_ROWS = 500_000
_FEW_ROWS = 20_000  # Python writes this many sooner than a compiled loop or Polars would load
_LEADING_SCORE = re.compile(r"^[-+]?\d+,\d+([eE][-+]?\d+)?(?=;|\s+[^\s,]+\s)")  # whose comma separates nothing


def read_scores(source: str, columns: ListSettings = UNDECLARED) -> Trials:
    return _read(source, True, (), columns)


def read_recorded_scores(source: str, columns: ListSettings = UNDECLARED) -> tuple[Trials, np.ndarray, Record]:
    trials = read_scores(source, columns)
    assert trials.scores is not None
    record = Record() if is_stream(source) else read_record(source, editable=True)
    return trials, trials.scores, record


def read_trials(
    source: str, conditions: Collection[str] | None = (), columns: ListSettings = UNDECLARED, sort_ids: bool = True
) -> Trials:
    """`conditions` names the further columns to keep; None keeps them all. Ids are numbered in sorted order, or else,
    which is faster, as they come.
    """
    return _read(source, False, conditions, columns, sort_ids=sort_ids)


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
            "and call the labels' column `label` in a header line"
        )
    return key, key.is_target


def _read(
    source: str,
    scored: bool,
    conditions: Collection[str] | None,
    declared: ListSettings,
    duplicates: Callable[[str], None] = refuse,
    sort_ids: bool = True,
) -> Trials:
    with open_input(source, by_content=True) as stream:
        head, lines = b"", list[Line]()
        while len(lines) < 3 and (more := stream.read(len(head) or _HEAD_BYTES) + stream.readline()):
            head += more  # several times only after a long comment
            lines = list(decode(head, source))
        if not lines:
            raise DellkError(f"{source} is empty; check the step that wrote it")
        reader = _reader_for(source, lines[:SAMPLE_LINES], scored, conditions, declared)
        reader.add_lines([line for line in lines if line[0] >= reader.layout.first_line])
        line_number = 1 + len(head.splitlines())
        is_long = False  # a short list is read sooner than the compiled loops would load
        while chunk := stream.read(_CHUNK_BYTES) + stream.readline():
            is_long |= len(chunk) > _CHUNK_BYTES // 16
            if is_long and (added := reader.add_regular(chunk)):
                line_number += added
            else:
                reader.add_lines(decode(chunk, source, line_number))
                line_number += len(chunk.splitlines())
    scores = reader.scores() if scored else None
    trials = _trials_of(source, scores, reader.columns(sort_ids))
    if not len(trials):
        raise DellkError(f"{source} holds no trials; check the step that wrote it")
    trials.check_unique(duplicates)
    return trials


def _reader_for(
    source: str, sample: list[Line], scored: bool, conditions: Collection[str] | None, declared: ListSettings
) -> ColumnReader:
    separator = find_separator([(number, _LEADING_SCORE.sub("0", line)) for number, line in sample])
    rows = [Row(source, number, split_fields(line, separator), line) for number, line in sample]
    layout = find_layout(rows, scored, separator == ",", declared)
    wanted = dict(layout.roles)
    if not scored:
        wanted.pop("score", None)
    elif layout.header:  # without one, a score file's labels are checked, as they are what tells its columns apart
        wanted.pop("label", None)
    for name, place in layout.conditions.items():
        if conditions is None or name in conditions:
            wanted[f"condition {name}"] = place
    return ColumnReader(source, separator, layout, wanted)


def _trials_of(source: str, scores: np.ndarray | None, columns: dict[str, Column]) -> Trials:
    if "is_scored" in columns:
        kept = _truths(columns.pop("is_scored"), FLAGS)
        if not kept.all():
            log.warning("%s: leaving out %d trials that it marks as not scored", source, (~kept).sum())
            scores = None if scores is None else scores[kept]
            columns = {role: column[kept].without_unused() for role, column in columns.items()}
    models, tests = columns.pop("model"), columns.pop("test")
    if "side" in columns:
        tests = _with_sides(tests, columns.pop("side"))
    labels = columns.pop("label", None)
    is_target = _truths(labels, LABELS) if labels and scores is None else None
    conditions = {role.removeprefix("condition "): column for role, column in columns.items()}
    return Trials(source, models, tests, scores, is_target, conditions)


def _truths(column: Column, meanings: dict[str, bool]) -> np.ndarray:
    return np.array([meanings[name.lower()] for name in column.names], bool)[column.codes]


def _with_sides(tests: Column, sides: Column) -> Column:
    side_numbers = np.array([SIDES.index(side.lower()) for side in sides.names], np.int32)
    names = [f"{test}:{side.upper()}" for test in tests.names for side in SIDES]
    return Column(names, 2 * tests.codes + side_numbers[sides.codes]).without_unused()


def split_side(name: str) -> tuple[str, str]:
    """A test's name as (segment, side); one without a side is on side a."""
    match = re.fullmatch(r"(.*):([ABab])", name)
    return (match[1], match[2].lower()) if match else (name, "a")


def write_scores(target: str, models: Column, tests: Column, scores: np.ndarray, record: Record) -> None:
    with recorded_output(target, record) as file:
        write_columns(file, [models, tests, scores])


def write_columns(file: IO[bytes], columns: list[Column | np.ndarray], separator: str = " ") -> None:
    """Numbers get the fewest digits that read back as the same value."""
    first = columns[0]
    count = len(first.codes if isinstance(first, Column) else first)
    match columns:
        case _ if count <= _FEW_ROWS:
            cells = [column.ids() if isinstance(column, Column) else map(str, column) for column in columns]
            file.write("".join(separator.join(row) + "\n" for row in zip(*cells, strict=True)).encode())
        case [Column() as models, Column() as tests, np.ndarray() as scores] if separator == " " and _is_usual(scores):
            _write_usual_scores(file, models, tests, scores)
        case _:
            for part in slices(count, _POLARS_ROWS):
                file.write(_by_polars([column[part] for column in columns], separator).encode())


def _is_usual(scores: np.ndarray) -> bool:
    sizes = np.abs(scores)
    return scores.dtype == np.float32 and sizes.max() <= 1e6 and not sizes[sizes < 1e-12].any()


def _write_usual_scores(file: IO[bytes], models: Column, tests: Column, scores: np.ndarray) -> None:
    first_test = 0 if tests.names is models.names else len(models.names)
    text, starts = packed_names(models.names[:first_test] + tests.names)
    lengths = np.diff(starts)
    for part in slices(len(scores), _ROWS_AT_ONCE):
        # The routine checks no bounds; this indexing does.
        left = models.codes[part].astype(np.int64)
        right = tests.codes[part].astype(np.int64) + first_test
        out = np.empty(lengths[left].sum() + lengths[right].sum() + 25 * len(left), np.uint8)
        size = _format_trials(text, starts, left, right, np.ascontiguousarray(scores[part]), out)
        file.write(out[:size].data)


def _by_polars(columns: list[Column | np.ndarray], separator: str) -> str:
    import polars as pl

    cells = [
        pl.Series(column.names).gather(column.codes) if isinstance(column, Column) else pl.Series(column)
        for column in columns
    ]
    return pl.DataFrame(cells).write_csv(include_header=False, separator=separator, quote_style="never")
