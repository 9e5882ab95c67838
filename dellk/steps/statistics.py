"""accumulate-stats."""

import functools

import numpy as np

from dellk.gmm.posteriors import check_frames, utterance_statistics
from dellk.io.models import load_ubm_with_lineage
from dellk.io.records import common_lineage
from dellk.io.table_reader import open_table
from dellk.io.table_writer import table_writer
from dellk.settings import Run
from dellk.sparse import Value
from dellk.steps.loop import Loop
from dellk.steps.values import as_features

# Shortlists need many frames in a batch to fill each hash cell; all Gaussians need few.
_BATCH_BYTES = {True: 24 << 20, False: 4 << 20}


def accumulate_stats(ubm_path: str, feats: str, target: str, first_order: bool, exact: bool, run: Run) -> None:
    ubm, ubm_lineage = load_ubm_with_lineage(ubm_path)
    selecting = ubm.shortlists is not None and not exact
    result_bytes = 4 * ubm.gmm.size * (1 + first_order * ubm.gmm.dim)

    def check(value: Value) -> np.ndarray:
        check_frames(ubm.gmm, frames := as_features(value))
        return frames

    compute = functools.partial(utterance_statistics, ubm, first_order=first_order, exact=exact)
    with open_table(feats, "features", one_pass=not run.job) as table:
        lineage = common_lineage((ubm_path, ubm_lineage), (table.name, table.record.lineage))
        record = table.record.derived("statistics", run.job, **lineage)
        record.settings = {"first_order": first_order, "exact": not selecting}
        with table_writer(target, record) as write, Loop(run, record) as loop:
            utterances = loop.values(table, check)
            results = loop.map_batches(compute, utterances, lambda f: f.nbytes + result_bytes, _BATCH_BYTES[selecting])
            for key, statistics in results:
                write(key, statistics)
