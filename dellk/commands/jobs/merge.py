"""merge: the tables or scores of a job array, or of held-out folds."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.jobs.copy import append_scores, copy_entries, listed_places
from dellk.commands.options import option
from dellk.errors import DellkError, some
from dellk.io.kaldi.entries import Index
from dellk.io.kaldi.specifiers import parse_read, parse_write
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.kaldi.table_writer import recorded_output
from dellk.io.lists.declared import ListSettings
from dellk.io.store import ledger
from dellk.io.store.kinds import LISTS, SCORES, TABLE, source_kind
from dellk.io.store.records import Record, combined_record, read_record
from dellk.io.streams import is_stream
from dellk.runner.loop import check_shards, log
from dellk.settings.base import Run


def _files_written(output: str) -> list[str | None]:
    """A plain scp points into the shards, and has no archive."""
    spec = parse_write(output)
    return [spec.scp] if spec.ark_is_implied else [spec.scp, spec.ark]


@command("merge", has_record=True, files=_files_written, skips=True, example="dellk merge feats.*.ark feats.scp")
@arguments("SHARDS...", "MERGED>")
@option("--keys", "FILE", "Keep only the entries named in this file's first column.")
@click.option("--folds", is_flag=True, help="Join the scores of held-out folds, whose back ends differ.")
def merge(shards: tuple[str, ...], output: str, keys: str | None, folds: bool, run: Run, columns: ListSettings) -> None:
    """Missing shards and duplicate keys are refused. If MERGED ends in .scp, it points into the shards."""
    if len(set(shards)) < len(shards):
        raise DellkError("a shard is listed twice, which would give duplicate keys; list each once")
    kind = SCORES if folds and is_stream(shards[0]) else source_kind(shards[0])
    if kind in LISTS and not keys:
        _merge_scores(shards, output, folds, columns)
    elif kind == TABLE and not folds:
        _merge_tables(shards, output, keys, run)
    else:
        raise DellkError(f"{shards[0]} ({kind}) does not fit: merge joins tables (--keys) or score files (--folds)")


def _merge_tables(sources: Sequence[str], target: str, keys: str | None, run: Run) -> None:
    with ExitStack() as stack:
        tables = {source: stack.enter_context(open_table(source)) for source in sources}
        record = combined_record({source: table.record for source, table in tables.items()})
        parts, seen = [], set[str]()
        for source in check_shards({source: table.record.job for source, table in tables.items()}):
            index = tables[source].index
            if repeated := sorted(seen.intersection(index.keys)):
                raise DellkError(
                    f"{source} has duplicate keys of an earlier shard: {some(repeated)}; give each shard once"
                )
            parts.append(index)
            seen.update(index.keys)
        whole = Table(some(tables, 2), Index.joined(parts), record)
        if keys:
            whole.entries = whole.index[np.sort(listed_places(whole, keys, run))]
        spec = parse_write(target)
        is_lasting = not any(is_stream(part.source) and not part.is_scp for part in map(parse_read, sources))
        if not (spec.scp and spec.ark_is_implied and is_lasting):
            return copy_entries(whole, target, record, run)
        archives = list(filter(os.path.isfile, whole.index.archives()))
        with recorded_output(spec.scp, record, archives, pipes=True) as file:
            file.writelines(os.fsencode(f"{entry.key} {entry.load}\n") for entry in whole.entries)
        return log.info("%d entries listed", len(whole.index))


def _merge_scores(sources: Sequence[str], target: str, folds: bool, columns: ListSettings) -> None:
    from dellk.io.lists.trial_files import read_scores

    records = {source: read_record(source) for source in sources}
    record = replace(combined_record(_agreed(records) if folds else records), kind=SCORES)
    with recorded_output(target, record) as file:
        for source in check_shards({source: record.job for source, record in records.items()}):
            append_scores(source, records[source].kind == SCORES, file, columns)
        file.flush()
        if os.path.isfile(str(file.name)):
            try:
                with ledger.untraced():
                    log.info("%d trials done", len(read_scores(file.name)))
            except DellkError as error:
                raise DellkError(str(error).replace(file.name, "the merged list")) from None


def _agreed(records: dict[str, Record]) -> dict[str, Record]:
    """Without the stages, and with only the lineage that all share."""
    first, *others = (record.lineage for record in records.values())
    shared = {topic: value for topic, value in first.items() if all(other.get(topic) == value for other in others)}
    return {name: replace(record, lineage=shared, stages=[]) for name, record in records.items()}
