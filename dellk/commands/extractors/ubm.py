"""train-ubm, and the EM step that is spread over jobs: accumulate-ubm, sum-ubm-accs and update-ubm."""

import contextlib
import functools
import operator
import os
import zlib
from dataclasses import asdict

import numpy as np

from dellk.commands.command import arguments, command
from dellk.errors import DellkError, naming
from dellk.gmm import em, training
from dellk.gmm.model import Ubm
from dellk.gmm.posteriors import check_frames
from dellk.gmm.sampling import FrameSample
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.store import ledger, trained
from dellk.io.store.atomic import is_output_stream
from dellk.io.store.container import open_container
from dellk.io.store.lineage import Lineage, common_lineage
from dellk.io.store.records import Record
from dellk.parallel import batched_by_cost, ordered_map
from dellk.runner.loop import Loop, check_shards, log
from dellk.runner.values import as_features
from dellk.settings.base import Run
from dellk.settings.gmm import UbmSettings
from dellk.sparse import Value

_BLOCK_FRAMES = 1 << 17


def sample_frames(feats: str, settings: UbmSettings, run: Run) -> tuple[np.ndarray, Table]:
    """A random sample in random order, and the table that it came from."""
    sample = FrameSample(settings.sample_size, settings.seed)
    with open_table(feats, "features", one_pass=True) as table, Loop(run, Record()) as loop:
        loop.done = sum(1 for _ in loop.values(table, lambda value: sample.add(as_features(value, may_be_empty=True))))
    frames = sample.frames()
    log.info("training on %d of %d frames", len(frames), sample.seen)
    return frames, table


@command(
    "train-ubm",
    skips=True,
    example="dellk train-ubm --num-gauss 16384 --hash-size 512 --shortlist-size 2048 feats.scp ubm",
)
@arguments("FEATS", "UBM>")
def train_ubm(feats: str, output: str, settings: UbmSettings, run: Run) -> None:
    """FEATS is read once, so it may be a pipe. After an interruption, the same command goes on from UBM.checkpoint."""
    frames, table = sample_frames(feats, settings, run)
    checkpoint = None if is_output_stream(output) else f"{output}.checkpoint"
    identity: dict[str, object] = {"settings": asdict(settings), "frames": [len(frames), zlib.crc32(frames.data)]}

    def on_step(progress: training.Progress) -> None:
        log.info(
            "step %d/%d: %d Gaussians, log-likelihood %.4f per frame",
            progress.steps_done,
            progress.step_count,
            progress.ubm.gmm.size,
            progress.log_likelihood,
        )
        if checkpoint:
            with ledger.untraced():
                state = [progress.steps_done, progress.step_count, progress.log_likelihood]
                trained.save_ubm(checkpoint, progress.ubm, identity=identity, progress=state)

    with naming(table.name):
        earlier = _read_checkpoint(checkpoint, identity) if checkpoint else None
        ubm = training.train_ubm(
            frames, settings, threads=run.threads, shuffled=True, on_step=on_step, resume_from=earlier
        )
    trained.save_ubm(output, ubm, table.record.lineage, settings=asdict(settings))
    if checkpoint:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(checkpoint)


def _read_checkpoint(path: str, identity: dict[str, object]) -> training.Progress | None:
    """Only that of the same frames and settings counts."""
    with ledger.untraced(), contextlib.suppress(DellkError), open_container(path, "ubm") as container:
        if container.header["identity"] == identity:
            log.info("going on after step %d, from %s", container.header["progress"][0], path)
            return training.Progress(Ubm.from_arrays(container.arrays), *container.header["progress"])
    return None


def _accumulate_ubm(ubm_path: str, feats: str, target: str, run: Run) -> None:
    ubm, ubm_lineage = trained.load_ubm_with_lineage(ubm_path)

    def check(value: Value) -> np.ndarray:
        frames = as_features(value, may_be_empty=True)
        check_frames(ubm.gmm, frames := frames if frames.size else nothing)
        return frames

    def accumulate(batch: list[tuple[str, np.ndarray]]) -> tuple[int, em.Accumulator]:
        frames = np.concatenate([frames for _, frames in batch])
        blocks = np.array_split(frames, len(frames) // (2 * _BLOCK_FRAMES) + 1)
        return len(batch), functools.reduce(operator.add, (em.accumulate(ubm, block) for block in blocks))

    nothing = np.zeros((0, ubm.gmm.dim), np.float32)
    totals = em.accumulate(ubm, nothing)
    with open_table(feats, "features", one_pass=not run.job) as table, Loop(run, Record()) as loop:
        lineage = common_lineage((ubm_path, ubm_lineage), (table.name, table.record.lineage))
        batches = batched_by_cost(loop.values(table, check), lambda item: len(item[1]), _BLOCK_FRAMES)
        for count, part in ordered_map(accumulate, batches, run.threads):
            totals += part
            loop.done += count
    trained.save_accumulator(target, totals, lineage, list(run.job) if run.job else table.record.job)


@command("sum-ubm-accs", example="dellk sum-ubm-accs acc.1 acc.2 acc.sum")
@arguments("ACCS...", "SUM>")
def sum_ubm_accs(accs: tuple[str, ...], output: str) -> None:
    trained.save_accumulator(output, *_summed(accs), None)


def _update_ubm(ubm_path: str, sources: list[str], target: str) -> None:
    ubm, ubm_lineage = trained.load_ubm_with_lineage(ubm_path)
    totals, lineage = _summed(sources)
    lineage = common_lineage((ubm_path, ubm_lineage), (sources[0], lineage))
    updated = em.update(ubm, totals, np.random.default_rng(totals.frame_count))
    log.info(
        "log-likelihood %.4f per frame on %d frames", totals.log_likelihood / totals.frame_count, totals.frame_count
    )
    trained.save_ubm(target, updated, {topic: value for topic, value in lineage.items() if topic != "UBM"})


def _summed(sources: list[str]) -> tuple[em.Accumulator, Lineage]:
    if len(set(map(os.path.realpath, sources))) < len(sources):
        raise DellkError("an accumulator is listed twice; list each once")
    jobs, lineages = {}, {}
    for source in sources:
        _, lineages[source], jobs[source] = trained.load_accumulator(source)
    lineage = common_lineage(*lineages.items())
    return functools.reduce(operator.add, (trained.load_accumulator(name)[0] for name in check_shards(jobs))), lineage


@command("accumulate-ubm", shards=True, example="dellk accumulate-ubm --job 2/8 ubm feats.scp acc.2")
@arguments("UBM", "FEATS", "ACC>")
def accumulate_ubm(ubm: str, feats: str, output: str, run: Run) -> None:
    _accumulate_ubm(ubm, feats, output, run)


@command("update-ubm", example="dellk update-ubm ubm acc.1 acc.2 ubm.next")
@arguments("UBM", "ACCS...", "NEW_UBM>")
def update_ubm(ubm: str, accs: tuple[str, ...], output: str) -> None:
    """ACCS is the output of sum-ubm-accs, or all the shards. The shortlists are kept."""
    _update_ubm(ubm, list(accs), output)
