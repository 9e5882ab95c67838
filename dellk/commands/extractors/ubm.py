"""train-ubm, and the EM step that is spread over jobs: accumulate-ubm, sum-ubm-accs and update-ubm."""

from dataclasses import asdict

import numpy as np
import xxhash

from dellk.commands.command import arguments, command
from dellk.commands.extractors.em_files import AccumulatorFiles, Checkpoint
from dellk.errors import naming
from dellk.gmm import em, training
from dellk.gmm.model import Ubm
from dellk.gmm.posteriors import check_frames
from dellk.gmm.sampling import FrameSample
from dellk.indexing import slices
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.store.lineage import common_lineage
from dellk.io.store.trained import load_ubm_with_lineage, save_ubm
from dellk.parallel import batched_by_cost, ordered_map
from dellk.runner.loop import Loop, log
from dellk.runner.values import as_features
from dellk.settings.base import Run
from dellk.settings.gmm import UbmSettings
from dellk.sparse import Value

_BLOCK_FRAMES = 1 << 17
_ACCUMULATORS = AccumulatorFiles(
    "accumulator", em.Accumulator, {"log_likelihood": "log_likelihood", "frame_count": "frames"}
)


def sample_frames(feats: str, settings: UbmSettings, run: Run) -> tuple[np.ndarray, Table]:
    """A random sample in random order, and the table that it came from."""
    sample = FrameSample(settings.sample_size, settings.seed)
    with open_table(feats, "features", one_pass=True) as table, Loop(run) as loop:
        for _ in loop.each(table, lambda value: sample.add(as_features(value, may_be_empty=True))):
            pass  # adding is the check, so that an error names its entry
    frames = sample.frames()
    log.info("training on %d of %d frames", len(frames), sample.seen)
    return frames, table


@command(
    "train-ubm",
    writes="ubm",
    skips=True,
    example="dellk train-ubm --num-gauss 16384 --hash-size 512 --shortlist-size 2048 feats.scp ubm",
)
@arguments("FEATS", "UBM>")
def train_ubm(feats: str, output: str, settings: UbmSettings, run: Run) -> None:
    """FEATS is read once, so it may be a pipe. After an interruption, the same command goes on from UBM.checkpoint."""
    frames, table = sample_frames(feats, settings, run)
    identity = {"settings": asdict(settings), "frames": xxhash.xxh3_128_hexdigest(frames.data)}
    checkpoint = Checkpoint(output, "ubm-checkpoint", identity)

    def on_step(progress: training.Progress) -> None:
        log.info(
            "step %d/%d: %d Gaussians, log-likelihood %.4f per frame",
            progress.steps_done,
            progress.step_count,
            progress.ubm.gmm.size,
            progress.log_likelihood,
        )
        checkpoint.write(progress.steps_done, progress.ubm.arrays())

    with naming(table.name):
        earlier = None
        if stored := checkpoint.read():
            steps_done, arrays = stored
            earlier = training.Progress(Ubm.from_arrays(arrays), steps_done=steps_done)
        ubm = training.train_ubm(
            frames, settings, threads=run.threads, shuffled=True, on_step=on_step, resume_from=earlier
        )
    save_ubm(output, ubm, table.record.lineage, settings=asdict(settings))
    checkpoint.remove()


@command(
    "accumulate-ubm", writes="accumulator", shards=True, example="dellk accumulate-ubm --job 2/8 ubm feats.scp acc.2"
)
@arguments("UBM", "FEATS", "ACC>")
def accumulate_ubm(ubm: str, feats: str, output: str, run: Run) -> None:
    model, ubm_lineage = load_ubm_with_lineage(ubm)

    def check(value: Value) -> np.ndarray:
        frames = as_features(value, may_be_empty=True)
        if frames.size:
            check_frames(model.gmm, frames)
        return frames

    totals = em.accumulate(model, np.zeros((0, model.gmm.dim), np.float32))
    with open_table(feats, "features", one_pass=not run.job) as table, Loop(run) as loop:
        lineage = table.lineage_with(ubm, ubm_lineage)
        pieces = (frames[rows] for _, frames in loop.each(table, check) for rows in slices(len(frames), _BLOCK_FRAMES))
        batches = batched_by_cost(pieces, len, _BLOCK_FRAMES)
        for part in ordered_map(lambda batch: em.accumulate(model, np.concatenate(batch)), batches, run.threads):
            totals += part
    _ACCUMULATORS.save(output, totals, lineage, run.job or table.record.job)


@command("sum-ubm-accs", example="dellk sum-ubm-accs acc.1 acc.2 acc.sum")
@arguments("ACCS...", "SUM>")
def sum_ubm_accs(accs: tuple[str, ...], output: str) -> None:
    _ACCUMULATORS.save(output, *_ACCUMULATORS.summed(accs), None)


@command("update-ubm", writes="ubm", example="dellk update-ubm ubm acc.1 acc.2 ubm.next")
@arguments("UBM", "ACCS...", "NEW_UBM>")
def update_ubm(ubm: str, accs: tuple[str, ...], output: str) -> None:
    """ACCS is the output of sum-ubm-accs, or all the shards. The shortlists are kept."""
    model, ubm_lineage = load_ubm_with_lineage(ubm)
    totals, lineage = _ACCUMULATORS.summed(accs)
    lineage = common_lineage((ubm, ubm_lineage), (accs[0], lineage))
    frame_count = totals.frame_count
    updated = em.update(model, totals, np.random.default_rng(frame_count))
    log.info("log-likelihood %.4f per frame on %d frames", totals.log_likelihood / frame_count, frame_count)
    del lineage["UBM"]
    save_ubm(output, updated, lineage)
