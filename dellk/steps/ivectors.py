"""train-ivector, and the EM step that is spread over jobs: accumulate-ivector, sum-ivector-accs and update-ivector."""

import contextlib
import os
import zlib
from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from dellk.errors import DellkError, naming
from dellk.extractors import ivector_training as training
from dellk.extractors.ivector_training import IvectorSums
from dellk.extractors.ivectors import IvectorExtractor
from dellk.io.kaldi.table_reader import Entry, Table, open_table
from dellk.io.lists.text import read_rows
from dellk.io.store import ledger
from dellk.io.store.atomic import is_output_stream
from dellk.io.store.container import Container, open_container, write_container
from dellk.io.store.lineage import Lineage, common_lineage
from dellk.io.store.records import Record
from dellk.io.store.stages import open_stage, save_stage
from dellk.io.store.trained import load_ubm_with_lineage
from dellk.runner.loop import Loop, check_shards, log, shard
from dellk.runner.values import require_finite
from dellk.settings.base import Run
from dellk.settings.baselines import IvectorSettings
from dellk.sparse import Value, stored_values
from dellk.stage import State

_CACHE_BYTES = 1 << 30  # statistics beyond this are read again in each EM step
_ACCUMULATOR, _CHECKPOINT = "ivector-accumulator", "ivector-checkpoint"
_TOPIC = "i-vector extractor"


def train_ivector(
    ubm_path: str, stats: str, target: str, keys: str | None, settings: IvectorSettings, run: Run
) -> None:
    ubm, ubm_lineage = load_ubm_with_lineage(ubm_path)
    extractor = training.start(ubm, settings)
    checkpoint = None if is_output_stream(target) else f"{target}.checkpoint"
    with open_table(stats, "statistics") as table:
        lineage = common_lineage((ubm_path, ubm_lineage), (table.name, table.record.lineage))
        entries, digest = _survey(extractor, table, keys, run)
        with naming(table.name):
            training.check_enough(len(entries), extractor.dim)
        identity = {"settings": asdict(settings), "UBM": lineage["UBM"], "statistics": [len(entries), digest]}
        steps_done, extractor = (checkpoint and _read_checkpoint(checkpoint, identity)) or (0, extractor)
        for step in range(steps_done + 1, settings.em_steps + 1):
            statistics = (stored_values(entry.load()) for entry in entries)
            sums = training.accumulate(extractor, statistics, run.threads)
            extractor = training.update(extractor, sums, run.threads)
            log.info("step %d/%d: %s", step, settings.em_steps, _progress(sums))
            del sums  # it may be gigabytes, and the next step makes its own
            if checkpoint and step < settings.em_steps:
                with ledger.untraced():
                    header = {"identity": identity, "steps_done": step}
                    write_container(checkpoint, Container(_CHECKPOINT, header, extractor.state().arrays))
    save_stage(target, extractor, lineage)
    if checkpoint:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(checkpoint)


def accumulate_ivector(extractor_path: str, stats: str, target: str, keys: str | None, run: Run) -> None:
    stored = open_stage(extractor_path, IvectorExtractor)
    with open_table(stats, "statistics", one_pass=not (run.job or keys)) as table, Loop(run, Record()) as loop:
        lineage = common_lineage((extractor_path, stored.lineage), (table.name, table.record.lineage))
        statistics = (value for _, value in _statistics(stored.stage, table, keys, loop))
        sums = training.accumulate(stored.stage, statistics, run.threads)
    _save_sums(target, sums, lineage | {_TOPIC: stored.identity}, list(run.job) if run.job else table.record.job)


def sum_ivector_accs(sources: list[str], target: str) -> None:
    _save_sums(target, *_summed(sources), None)


def update_ivector(extractor_path: str, sources: list[str], target: str, run: Run) -> None:
    stored = open_stage(extractor_path, IvectorExtractor)
    sums, lineage = _summed(sources)
    lineage = common_lineage((extractor_path, stored.lineage | {_TOPIC: stored.identity}), (sources[0], lineage))
    updated = training.update(stored.stage, sums, run.threads)
    log.info("%s", _progress(sums))
    save_stage(target, updated, {topic: value for topic, value in lineage.items() if topic != _TOPIC})


def _progress(sums: IvectorSums) -> str:
    return f"log-likelihood gain {sums.gain / sums.frame_count:.4f} per frame on {sums.utterance_count} utterances"


def _statistics(
    extractor: IvectorExtractor, table: Table, keys: str | None, loop: Loop
) -> Iterator[tuple[str, np.ndarray]]:
    """This job's share of the table, or of the entries that `keys` names."""

    def check(value: Value) -> np.ndarray:
        extractor.check_statistics(statistics := stored_values(value))
        require_finite(statistics)
        return statistics

    entries = None
    if keys:
        index = table.by_key()
        wanted = dict.fromkeys(row.fields[0] for row in read_rows(keys, "KEY [ANYTHING]", rest=True))
        if not wanted:
            raise DellkError(f"{keys} is empty; its first column should name the training utterances")
        own = list(shard(wanted, loop.run.job))
        for key in (key for key in own if key not in index):
            loop.fail_absent(key, table)
        entries = [index[key] for key in own if key in index]
    for item in loop.values(table, check, entries):
        loop.done += 1
        yield item


def _survey(extractor: IvectorExtractor, table: Table, keys: str | None, run: Run) -> tuple[list[Entry], int]:
    """The sound entries, the first of them held in memory, and a checksum of their statistics."""
    index, entries, digest, size = table.by_key(), [], 0, 0
    with Loop(run, Record()) as loop:
        for key, statistics in _statistics(extractor, table, keys, loop):
            digest, size = zlib.crc32(statistics.tobytes(), digest), size + statistics.nbytes
            entries.append(replace(index[key], load=statistics.view) if size <= _CACHE_BYTES else index[key])
    return entries, digest


def _read_checkpoint(path: str, identity: dict[str, object]) -> tuple[int, IvectorExtractor] | None:
    """Only that of the same statistics, UBM and settings counts."""
    with ledger.untraced(), contextlib.suppress(DellkError), open_container(path, _CHECKPOINT) as container:
        if container.header["identity"] == identity:
            log.info("going on after step %d, from %s", container.header["steps_done"], path)
            return container.header["steps_done"], IvectorExtractor.from_state(State({}, container.arrays))
    return None


def _save_sums(path: str, sums: IvectorSums, lineage: Lineage, job: list[int] | None) -> None:
    arrays = {"weighted": sums.weighted, "cross": sums.cross, "prior": sums.prior}
    write_container(path, Container(_ACCUMULATOR, {"lineage": lineage, "job": job, "gain": sums.gain}, arrays))


def _load_sums(path: str) -> IvectorSums:
    with open_container(path, _ACCUMULATOR) as container:
        arrays = container.arrays
        return IvectorSums(arrays["weighted"], arrays["cross"], arrays["prior"], container.header["gain"])


def _summed(sources: list[str]) -> tuple[IvectorSums, Lineage]:
    """The headers are checked first, and then two accumulators are in memory at a time."""
    if len(set(map(os.path.realpath, sources))) < len(sources):
        raise DellkError("an accumulator is listed twice; list each once")
    jobs, lineages = {}, {}
    for source in sources:
        with open_container(source, _ACCUMULATOR, leave_out="weighted") as container:
            jobs[source], lineages[source] = container.header["job"], container.header["lineage"]
    lineage = common_lineage(*lineages.items())
    first, *others = check_shards(jobs)
    sums = _load_sums(first)
    for source in others:
        sums += _load_sums(source)
    return sums, lineage
