"""accumulate-stats from features, and extract-stats straight from audio."""

import functools

import click
import numpy as np

from dellk.commands.command import arguments, command
from dellk.commands.options import channel_option, first_order_option
from dellk.gmm.fit import fitting
from dellk.gmm.posteriors import check_frames, utterance_statistics
from dellk.io.kaldi.table_reader import open_table
from dellk.io.store.kinds import TABLE
from dellk.io.store.records import Record
from dellk.io.store.trained import load_ubm_with_lineage
from dellk.runner.loop import Loop
from dellk.runner.values import as_features
from dellk.settings.augmentation import PerturbSettings
from dellk.settings.base import Run
from dellk.settings.frontend import AudioSettings
from dellk.sparse import Value

# Shortlists need many frames in a batch to fill each hash cell; all Gaussians need few.
_BATCH_BYTES = {True: 24 << 20, False: 4 << 20}


@command("accumulate-stats", writes=TABLE, shards=True, example="dellk accumulate-stats ubm feats.scp counts.scp")
@arguments("UBM", "FEATS", "STATS>")
@first_order_option
@click.option("--exact", is_flag=True, help="Score every Gaussian, even if the UBM has shortlists.")
def accumulate_stats(ubm: str, feats: str, output: str, first_order: bool, exact: bool, run: Run) -> None:
    """UBM is a dellk UBM or a Kaldi DiagGMM."""
    model, ubm_lineage = load_ubm_with_lineage(ubm)
    selecting = model.shortlists is not None and not exact
    result_bytes = 4 * model.gmm.size * (1 + first_order * model.gmm.dim)

    def check(value: Value) -> np.ndarray:
        frames = as_features(value)
        check_frames(model.gmm, frames)
        return frames

    compute = functools.partial(utterance_statistics, model, first_order=first_order, exact=exact)
    with open_table(feats, "features", one_pass=not run.job) as table:
        lineage = table.lineage_with(ubm, ubm_lineage)
        record = table.record.derived("statistics", run.job, **lineage)
        record.settings = {"first_order": first_order, "exact": not selecting}
        loop = Loop(run)
        utterances = loop.each(table, check)
        if not ubm_lineage.keys() & table.record.lineage.keys() & {"front end", "network"}:
            utterances = fitting(model.gmm, utterances)  # no record says that they fit
        results = loop.map_batches(compute, utterances, lambda f: f.nbytes + result_bytes, _BATCH_BYTES[selecting])
        loop.write_table(output, record, results)


@command(
    "extract-stats",
    writes=TABLE,
    shards=True,
    example="dellk extract-stats --first-order mel.ubm linear.ubm data/test {}/test.ark",
)
@arguments("UBMS...", "DATA_DIR|WAV_SCP", "STATS>")
@channel_option
@first_order_option
def extract_stats(
    ubms: tuple[str, ...],
    data_dir: str,
    output: str,
    channel: int | None,
    first_order: bool,
    audio: AudioSettings,
    perturb: PerturbSettings,
    run: Run,
) -> None:
    """Each UBM brings the front end that it was trained on. In STATS, {} stands for the UBM's file name without its
    extension. No features are stored.
    """
    from dellk.runner.one_pass import Output, write_tables

    outputs = []
    for path in ubms:
        ubm, lineage = load_ubm_with_lineage(path)
        compute = functools.partial(utterance_statistics, ubm, first_order=first_order)
        outputs.append(Output(path, lineage, compute, Record("statistics", lineage)))
    write_tables(outputs, data_dir, output, channel, audio, perturb, run)
