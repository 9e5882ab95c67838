"""train-ivector, and the EM step that is spread over jobs: accumulate-ivector, sum-ivector-accs and update-ivector."""

import contextlib
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain

import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import keys_option
from dellk.errors import DellkError, naming
from dellk.extractors import ivector_training as training
from dellk.extractors.ivector_training import IvectorSums
from dellk.extractors.ivectors import IvectorExtractor
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.lists.text import read_first_column
from dellk.io.store import ledger
from dellk.io.store.atomic import is_output_stream
from dellk.io.store.container import Container, open_container, write_container
from dellk.io.store.lineage import Lineage, common_lineage
from dellk.io.store.records import Record
from dellk.io.store.stages import open_stage, save_stage
from dellk.io.store.trained import load_ubm_with_lineage
from dellk.runner.blocks import blocks, keyed_blocks
from dellk.runner.loop import Loop, check_shards, log, shard
from dellk.runner.values import StatisticsCheck
from dellk.settings.base import Run
from dellk.settings.baselines import IvectorSettings
from dellk.stage import State

_CACHE_BYTES = 1 << 30  # statistics beyond this are read again in each EM step
_BLOCK_BYTES = 16 << 20
_ACCUMULATOR, _CHECKPOINT = "ivector-accumulator", "ivector-checkpoint"
_TOPIC = "i-vector extractor"


def _train_ivector(
    ubm_path: str, stats: str, target: str, keys: str | None, settings: IvectorSettings, run: Run
) -> None:
    ubm, ubm_lineage = load_ubm_with_lineage(ubm_path)
    extractor = training.start(ubm, settings)
    checkpoint = None if is_output_stream(target) else f"{target}.checkpoint"
    with open_table(stats, "statistics") as table:
        lineage = common_lineage((ubm_path, ubm_lineage), (table.name, table.record.lineage))
        blocks_of_step, count, digest = _survey(extractor, table, keys, run)
        with naming(table.name):
            training.check_enough(count, extractor.dim)
        identity = {"settings": asdict(settings), "UBM": lineage["UBM"], "statistics": [count, digest]}
        steps_done, extractor = (checkpoint and _read_checkpoint(checkpoint, identity)) or (0, extractor)
        for step in range(steps_done + 1, settings.em_steps + 1):
            sums = training.accumulate(extractor, chain.from_iterable(blocks_of_step()), run.threads)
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


@command("accumulate-ivector", shards=True, example="dellk accumulate-ivector --job 2/8 extractor stats.scp acc.2")
@arguments("EXTRACTOR", "STATS", "ACC>")
@keys_option
def accumulate_ivector(extractor: str, stats: str, output: str, keys: str | None, run: Run) -> None:
    """The first EXTRACTOR comes from train-ivector --em-steps 0."""
    stored = open_stage(extractor, IvectorExtractor)
    with open_table(stats, "statistics", one_pass=not (run.job or keys)) as table, Loop(run, Record()) as loop:
        lineage = common_lineage((extractor, stored.lineage), (table.name, table.record.lineage))
        check = StatisticsCheck(stored.stage.check_statistics)
        found = _listed(table, keys, check, loop) if keys else keyed_blocks(table, check, loop, _BLOCK_BYTES)
        sums = training.accumulate(stored.stage, chain.from_iterable(block for _, block in found), run.threads)
    _save_sums(output, sums, lineage | {_TOPIC: stored.identity}, list(run.job) if run.job else table.record.job)


@command("sum-ivector-accs", example="dellk sum-ivector-accs acc.1 acc.2 acc.sum")
@arguments("ACCS...", "SUM>")
def sum_ivector_accs(accs: tuple[str, ...], output: str) -> None:
    _save_sums(output, *_summed(accs), None)


@command("update-ivector", example="dellk update-ivector extractor acc.1 acc.2 extractor.next")
@arguments("EXTRACTOR", "ACCS...", "NEW_EXTRACTOR>")
def update_ivector(extractor: str, accs: tuple[str, ...], output: str, run: Run) -> None:
    """ACCS is the output of sum-ivector-accs, or all the shards."""
    stored = open_stage(extractor, IvectorExtractor)
    sums, lineage = _summed(accs)
    lineage = common_lineage((extractor, stored.lineage | {_TOPIC: stored.identity}), (accs[0], lineage))
    updated = training.update(stored.stage, sums, run.threads)
    log.info("%s", _progress(sums))
    save_stage(output, updated, {topic: value for topic, value in lineage.items() if topic != _TOPIC})


def _progress(sums: IvectorSums) -> str:
    return f"log-likelihood gain {sums.gain / sums.frame_count:.4f} per frame on {sums.utterance_count} utterances"


def _listed(table: Table, keys: str, check: StatisticsCheck, loop: Loop) -> Iterator[tuple[Sequence[str], np.ndarray]]:
    """As `keyed_blocks`, for this job's share of the entries that `keys` names."""
    wanted = read_first_column(keys)
    if not wanted:
        raise DellkError(f"{keys} is empty; its first column should name the training utterances")
    places = table.index.places(own := list(shard(wanted, loop.run.job)))
    for row in np.flatnonzero(places < 0):
        loop.fail_absent(own[row], table)
    for sound, block in blocks(table, places[places >= 0], check, loop, _BLOCK_BYTES):
        loop.done += len(sound)
        yield table.index.keys[sound].tolist(), block


def _survey(
    extractor: IvectorExtractor, table: Table, keys: str | None, run: Run
) -> tuple[Callable[[], Iterator[np.ndarray]], int, int]:
    """What gives the blocks of sound statistics, the first of them from memory; their number; and their checksum."""
    check, digest, size = StatisticsCheck(extractor.check_statistics), 0, 0
    held: list[np.ndarray] = []
    others: list[str] = []
    with Loop(run, Record()) as loop:
        for own, block in _listed(table, keys, check, loop) if keys else keyed_blocks(table, check, loop, _BLOCK_BYTES):
            digest, size = zlib.crc32(block.data, digest), size + block.nbytes
            if size <= _CACHE_BYTES:
                held.append(block)
            else:
                others += own
    places = table.index.places(others)

    def again() -> Iterator[np.ndarray]:
        yield from held
        reader = Loop(replace(run, skip_failed=False), Record())  # these were sound a moment ago
        yield from (block for _, block in blocks(table, places, check, reader, _BLOCK_BYTES))
        reader.stop_if_failed()

    return again, loop.done, digest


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


@command("train-ivector", skips=True, example="dellk train-ivector --ivector-dim 200 ubm stats.scp extractor")
@arguments("UBM", "STATS", "EXTRACTOR>")
@keys_option
def train_ivector(ubm: str, stats: str, output: str, keys: str | None, settings: IvectorSettings, run: Run) -> None:
    """STATS comes from accumulate-stats --first-order. The extractor holds its UBM; extract-vectors applies it. After an
    interruption, the same command goes on from EXTRACTOR.checkpoint.
    """
    _train_ivector(ubm, stats, output, keys, settings, run)
