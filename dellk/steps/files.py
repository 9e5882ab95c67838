"""copy, info and merge, for every kind of file."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from dellk.errors import DellkError, naming, some
from dellk.io.kaldi.gmm import kaldi_gmm_bytes
from dellk.io.kaldi.htk import read_htk
from dellk.io.kaldi.objects import BINARY, binary_object, text_object
from dellk.io.kaldi.specifiers import parse_read, parse_write
from dellk.io.kaldi.table_reader import Entry, Table, open_table
from dellk.io.kaldi.table_writer import recorded_output, table_writer, write_index
from dellk.io.lists.text import read_rows
from dellk.io.store import ledger, trained
from dellk.io.store.atomic import write_bytes, write_text
from dellk.io.store.container import MAGIC, open_container, write_container
from dellk.io.store.records import Record, combined_record, read_record
from dellk.io.streams import is_stream, open_file, open_input
from dellk.runner.loop import Loop, check_shards, log, shard
from dellk.runner.values import describe
from dellk.settings.base import Run


def file_family(specifier: str) -> str:
    """table, container (dellk's model files), kaldi-gmm or list (scores and trials)."""
    if (
        parse_read(specifier).source != specifier
        or specifier.lower().endswith((".ark", ".scp"))
        or is_stream(specifier)
    ):
        return "table"
    with open_file(specifier) as file:
        if read_htk(file) is not None:
            return "table"
        head = file.read(4096)
    if head.startswith(MAGIC):
        return "container"
    if b"<DiagGMM" in head[:32]:
        return "kaldi-gmm"
    return "table" if BINARY in head or b" [" in head else "list"


def copy(source: str, target: str, form: str | None, keys: str | None, run: Run) -> None:
    family = "kaldi-gmm" if form and is_stream(source) else file_family(source)
    if family != "table" and (keys or run.job):
        raise DellkError(f"--keys and --job select entries of a table, and {source} is none")
    if family == "table":
        if form:
            raise DellkError("--format is for UBMs and NAP files; write a table as text with ark,t:PATH")
        with open_table(source, one_pass=not (run.job or keys)) as table:
            record = replace(table.record, job=list(run.job) if run.job else None if keys else table.record.job)
            _write_entries(_selected(table, keys, run) if keys else table, target, record, run)
    elif family == "list":
        from dellk.io.lists.trial_files import read_recorded_scores, write_scores

        trials, scores, record = read_recorded_scores(source)
        write_scores(target, trials.models, trials.tests, scores, record)
    else:
        _copy_model(
            source, family, target, form or ("kaldi" if target.endswith((".dubm", ".mdl", ".mat")) else "dellk")
        )


def merge(sources: Sequence[str], target: str, run: Run, keys: str | None = None, folds: bool = False) -> None:
    if len(set(sources)) < len(sources):
        raise DellkError("a shard is listed twice, which would give duplicate keys; list each once")
    if file_family(sources[0]) == "list":
        if keys:
            raise DellkError(f"--keys selects entries of a table, and {sources[0]} is none")
        return _merge_scores(sources, target, folds)
    if folds:
        raise DellkError(f"--folds joins score files, and {sources[0]} is a table")
    with ExitStack() as stack:
        tables = {source: stack.enter_context(open_table(source)) for source in sources}
        record = combined_record({source: table.record for source, table in tables.items()})
        _refuse_shard_as_output(parse_write(target).ark)
        entries: dict[str, Entry] = {}
        for source in check_shards({source: table.record.job for source, table in tables.items()}):
            own = tables[source].by_key()
            if repeated := [key for key in own if key in entries]:
                raise DellkError(f"{source} has duplicate keys of an earlier shard: {some(repeated)}; check --job")
            entries |= own
        whole = Table(some(sources, 2), list(entries.values()), record)
        if keys:
            wanted = _selected(whole, keys, run).by_key()
            whole.entries = [entry for key, entry in entries.items() if key in wanted]
        return _write_entries(whole, target, record, run, index=True)


def info(source: str, as_json: bool) -> None:
    family = file_family(source)
    facts = (
        _table_facts(source)
        if family == "table"
        else _list_facts(source)
        if family == "list"
        else _model_facts(source, family)
    )
    facts = {name: value for name, value in facts.items() if value not in (None, {}, [])}
    lines = (
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in facts.items()
    )
    write_text("-", (json.dumps(facts) if as_json else "\n".join(lines)) + "\n")


def _selected(table: Table, keys: str, run: Run) -> Table:
    entries = table.by_key()
    wanted = dict.fromkeys(row.fields[0] for row in read_rows(keys, "KEY [ANYTHING]", rest=True))
    skipped = table.record.failed if run.skip_failed else {}
    if absent := [key for key in wanted if key not in entries and key not in skipped]:
        raise DellkError(f"{table.name} lacks {len(absent)} keys of {keys}: {some(absent)}; check both files")
    return replace(table, entries=[entries[key] for key in wanted if key in entries])


def _write_entries(table: Table, target: str, record: Record, run: Run, index: bool = False) -> None:
    """With `index`, a plain .scp target points into the existing archives and no data is copied."""
    spec = parse_write(target)
    if index and spec.scp and spec.ark_is_implied and all(entry.location for entry in table.entries):
        locations = {entry.key: str(entry.location) for entry in shard(table.entries, run.job)}
        write_index(spec.scp, locations, record)
        log.info("%d entries listed", len(locations))
        return
    with table_writer(target, record) as write, Loop(run, record, "entries") as loop:
        for key, value in loop.values(table, lambda value: value):
            write(key, value)
            loop.done += 1


def _refuse_shard_as_output(target: str) -> None:
    with ledger.untraced():
        is_shard = read_record(target, editable=True).job
    if is_shard:
        raise DellkError(f"the last argument, {target}, is a shard; add the name of the output after it")


def _agreed(records: dict[str, Record]) -> dict[str, Record]:
    """Without the stages, and with only the lineage that all share."""
    lineages = [record.lineage for record in records.values()]
    shared = {topic: value for topic, value in lineages[0].items() if all(one.get(topic) == value for one in lineages)}
    return {name: replace(record, lineage=shared, stages=[]) for name, record in records.items()}


def _merge_scores(sources: Sequence[str], target: str, folds: bool) -> None:
    from dellk.io.lists.trial_files import read_scores

    records = {source: read_record(source) for source in sources}
    _refuse_shard_as_output(target)
    with recorded_output(target, combined_record(_agreed(records) if folds else records)) as file:
        for source in check_shards({source: record.job for source, record in records.items()}):
            with open_input(source) as part:
                shutil.copyfileobj(part, file)
                if part.tell() and os.pread(part.fileno(), 1, part.tell() - 1) != b"\n":
                    file.write(b"\n")
        file.flush()
        if os.path.isfile(str(file.name)):
            try:
                with ledger.untraced():
                    log.info("%d trials done", len(read_scores(file.name)))
            except DellkError as error:
                raise DellkError(str(error).replace(file.name, "the merged list")) from None


def _copy_model(source: str, family: str, target: str, form: str) -> None:
    if family == "container":
        with open_container(source) as container:
            pass
        if form == "dellk":
            return write_container(target, container)
        if container.kind == "nap":
            nap = trained.load_nap(source)[0]
            return write_bytes(
                target, text_object(nap) if form == "kaldi-text" else b"".join([BINARY, *binary_object(nap)])
            )
        if container.kind != "ubm":
            raise DellkError(f"Kaldi has no form for a {container.kind} file; leave --format out")
    ubm = trained.load_ubm(source)
    if form == "dellk":
        return trained.save_ubm(target, ubm)
    if ubm.shortlists:
        log.warning("a DiagGMM cannot hold the shortlists; they are left out")
    return write_bytes(target, kaldi_gmm_bytes(ubm.gmm, text=form == "kaldi-text"))


def _table_facts(source: str) -> dict[str, Any]:
    count, rows, first, dims = 0, 0, None, set()
    with open_table(source, one_pass=True) as table:
        for entry in table.entries:
            with naming(entry.key):
                value = entry.load()
            count, rows = count + 1, rows + (value.shape[0] if value.ndim == 2 else 0)
            first = first or f"{entry.key}, {describe(value)}"
            dims.add(value.shape[-1])
    sizes = {"entries": count, "rows": rows or None, "dim": dims.pop() if len(dims) == 1 else None, "first": first}
    return table.record.to_json(".") | {"kind": table.record.kind or "table"} | sizes


def _list_facts(source: str) -> dict[str, Any]:
    from dellk.io.lists.trial_files import read_recorded_scores, read_trials

    try:
        trials, record = read_trials(source, None), Record("trials")
    except DellkError:
        trials, _, record = read_recorded_scores(source)
    targets = None if trials.is_target is None else int(trials.is_target.sum())
    sizes = {
        "trials": len(trials),
        "targets": targets,
        "models": len(trials.models.names),
        "tests": len(trials.tests.names),
    }
    return record.to_json(".") | {"kind": record.kind or "scores", "conditions": list(trials.conditions)} | sizes


def _model_facts(source: str, family: str) -> dict[str, Any]:
    facts: dict[str, Any] = {"kind": "Kaldi DiagGMM"}
    if family == "container":
        with open_container(source) as container:
            facts = {"kind": container.kind} | container.header
        if container.kind != "ubm":
            return facts | {"arrays": {name: array.shape for name, array in container.arrays.items()}}
    ubm = trained.load_ubm(source)
    gmm, lists = ubm.gmm, ubm.shortlists
    facts |= {
        "num_gauss": gmm.size,
        "dim": gmm.dim,
        "covariance": "tied" if gmm.tied else "diag",
        "id": gmm.fingerprint,
    }
    if lists:
        facts |= {"hash_size": lists.hash_model.size, "shortlist_size": len(lists.gaussians) // lists.hash_model.size}
    return facts
