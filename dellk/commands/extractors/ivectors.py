"""train-ivector, and the EM step that is spread over jobs: accumulate-ivector, sum-ivector-accs and update-ivector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain, compress

import numpy as np
import xxhash

from dellk.commands.command import arguments, command
from dellk.commands.extractors.em_files import AccumulatorFiles, Checkpoint
from dellk.commands.options import keys_option
from dellk.errors import DellkError, naming
from dellk.extractors import ivector_training as training
from dellk.extractors.ivector_training import IvectorSums
from dellk.extractors.ivectors import IvectorExtractor
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.lists.text import read_first_column
from dellk.io.store.lineage import common_lineage
from dellk.io.store.stages import open_stage, save_stage
from dellk.io.store.trained import load_ubm_with_lineage
from dellk.runner.blocks import blocks, keyed_blocks
from dellk.runner.loop import Loop, log
from dellk.runner.values import StatisticsCheck
from dellk.settings.base import Run
from dellk.settings.baselines import IvectorSettings
from dellk.stage import State

_CACHE_BYTES = 1 << 30  # statistics beyond this are read again in each EM step
_BLOCK_BYTES = 16 << 20
_ACCUMULATORS = AccumulatorFiles("ivector-accumulator", IvectorSums, {"gain": "gain"})
_TOPIC = "i-vector extractor"


@command(
    "train-ivector",
    writes="ivector",
    skips=True,
    example="dellk train-ivector --ivector-dim 200 ubm stats.scp extractor",
)
@arguments("UBM", "STATS", "EXTRACTOR>")
@keys_option
def train_ivector(ubm: str, stats: str, output: str, keys: str | None, settings: IvectorSettings, run: Run) -> None:
    """STATS comes from accumulate-stats --first-order. The extractor holds its UBM, and extract-vectors applies it.
    After an interruption, the same command goes on from EXTRACTOR.checkpoint.
    """
    model, ubm_lineage = load_ubm_with_lineage(ubm)
    extractor, steps_done = training.start(model, settings), 0
    with open_table(stats, "statistics") as table:
        lineage = table.lineage_with(ubm, ubm_lineage)
        blocks_of_step, count, digest = _survey(extractor, table, keys, run)
        with naming(table.name):
            training.check_enough(count, extractor.dim)
        identity = {"settings": asdict(settings), "UBM": lineage["UBM"], "statistics": digest}
        checkpoint = Checkpoint(output, "ivector-checkpoint", identity)
        if stored := checkpoint.read():
            steps_done, extractor = stored[0], IvectorExtractor.from_state(State({}, stored[1]))
            del stored  # this and the sums may be gigabytes
        for step in range(steps_done + 1, settings.em_steps + 1):
            sums = training.accumulate(extractor, chain.from_iterable(blocks_of_step()), run.threads)
            extractor = training.update(extractor, sums, run.threads)
            log.info("step %d/%d: %s", step, settings.em_steps, _progress(sums))
            del sums
            if step < settings.em_steps:
                checkpoint.write(step, extractor.state().arrays)
    save_stage(output, extractor, lineage)
    checkpoint.remove()


@command(
    "accumulate-ivector",
    writes="ivector-accumulator",
    shards=True,
    example="dellk accumulate-ivector --job 2/8 extractor stats.scp acc.2",
)
@arguments("EXTRACTOR", "STATS", "ACC>")
@keys_option
def accumulate_ivector(extractor: str, stats: str, output: str, keys: str | None, run: Run) -> None:
    """The first EXTRACTOR comes from train-ivector --em-steps 0."""
    stored = open_stage(extractor, IvectorExtractor)
    with open_table(stats, "statistics", one_pass=not (run.job or keys)) as table, Loop(run) as loop:
        lineage = table.lineage_with(extractor, stored.lineage)
        found = _listed(table, keys, StatisticsCheck(stored.stage.check_statistics), loop)
        sums = training.accumulate(stored.stage, chain.from_iterable(block for _, block in found), run.threads)
    # Half the bytes to write and add. The products that were summed are float32 anyway.
    sums.weighted, sums.cross = sums.weighted.astype(np.float32), sums.cross.astype(np.float32)
    _ACCUMULATORS.save(output, sums, lineage | {_TOPIC: stored.identity}, run.job or table.record.job)


@command("sum-ivector-accs", shards=True, example="dellk sum-ivector-accs acc.1 acc.2 acc.sum")
@arguments("ACCS...", "SUM>")
def sum_ivector_accs(accs: tuple[str, ...], output: str, run: Run) -> None:
    """With --job, each task is given all the ACCS and adds its share, so that update-ivector has few left to add."""
    _ACCUMULATORS.save(output, *_ACCUMULATORS.summed(accs, run.job), run.job)


@command("update-ivector", writes="ivector", example="dellk update-ivector extractor acc.1 acc.2 extractor.next")
@arguments("EXTRACTOR", "ACCS...", "NEW_EXTRACTOR>")
def update_ivector(extractor: str, accs: tuple[str, ...], output: str, run: Run) -> None:
    """ACCS is the output of sum-ivector-accs, or all the shards."""
    stored = open_stage(extractor, IvectorExtractor)
    sums, lineage = _ACCUMULATORS.summed(accs)
    lineage = common_lineage((extractor, stored.lineage | {_TOPIC: stored.identity}), (accs[0], lineage))
    updated = training.update(stored.stage, sums, run.threads)
    log.info("%s", _progress(sums))
    del lineage[_TOPIC]
    save_stage(output, updated, lineage)


def _progress(sums: IvectorSums) -> str:
    return f"log-likelihood gain {sums.gain / sums.frame_count:.4f} per frame on {sums.utterance_count} utterances"


def _listed(
    table: Table, keys: str | None, check: StatisticsCheck, loop: Loop
) -> Iterator[tuple[Sequence[str], np.ndarray]]:
    """As `keyed_blocks`, for the entries that `keys` names, or for all."""
    if keys:
        wanted = read_first_column(keys)
        if not wanted:
            raise DellkError(f"{keys} is empty; its first column should name the training utterances")
        places = table.find(wanted)
        loop.fail_absent(compress(wanted, places < 0), table)
        table = replace(table, entries=table.index[places[places >= 0]])
    return keyed_blocks(table, check, loop, _BLOCK_BYTES)


def _survey(
    extractor: IvectorExtractor, table: Table, keys: str | None, run: Run
) -> tuple[Callable[[], Iterator[np.ndarray]], int, str]:
    """What gives the blocks of usable statistics, the first of them from memory; their number; and their hash."""
    check = StatisticsCheck(extractor.check_statistics)
    digest = xxhash.xxh3_128()
    size = 0
    held: list[np.ndarray] = []
    others: list[str] = []
    with Loop(run) as loop:
        for block_keys, block in _listed(table, keys, check, loop):
            digest.update(block.data)
            size += block.nbytes
            if size <= _CACHE_BYTES:
                held.append(block)
            else:
                others += block_keys
    places = table.index.places(others)

    def again() -> Iterator[np.ndarray]:
        yield from held
        reader = Loop(replace(run, skip_failed=False))  # these were usable a moment ago
        for _, block in blocks(table, places, check, reader, _BLOCK_BYTES):
            yield block
        reader.stop_if_failed()

    return again, loop.done, digest.hexdigest()
