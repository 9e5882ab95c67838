"""extract-stats: from audio to the statistics of several systems, with no features on disk."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dellk.errors import DellkError
from dellk.frontend.features import FrontEnd, features_of_all
from dellk.gmm.posteriors import utterance_statistics
from dellk.io.models import load_ubm_with_lineage
from dellk.io.records import Record, front_end_settings
from dellk.io.table_writer import table_writer
from dellk.settings import AudioSettings, PerturbSettings, Run
from dellk.steps.loop import Loop
from dellk.steps.recordings import map_utterances


def extract_stats(
    ubm_paths: Sequence[str], data: str, pattern: str, channel: int | None, first_order: bool,
    audio: AudioSettings, perturb: PerturbSettings, run: Run,
) -> None:  # fmt: skip
    targets = [pattern.replace("{}", Path(path).stem) for path in ubm_paths]
    if len(set(targets)) < len(targets):
        raise DellkError("each UBM needs an output of its own: put {} in STATS, and give the UBMs different names")
    ubms, lineages = zip(*map(load_ubm_with_lineage, ubm_paths), strict=True)
    front_ends = [FrontEnd(*front_end_settings(*pair)) for pair in zip(ubm_paths, lineages, strict=True)]

    def compute(_: str, blocks: Iterable[np.ndarray], rate: float) -> list[np.ndarray]:
        pairs = zip(ubms, features_of_all(front_ends, blocks, rate), strict=True)
        return [utterance_statistics(ubm, [frames], first_order=first_order)[0] for ubm, frames in pairs]

    failed: dict[str, str] = {}  # one dictionary, so that every output records the same failures
    records = [Record("statistics", lineage, {}, run.job and list(run.job), failed) for lineage in lineages]
    with ExitStack() as stack:
        writers = [stack.enter_context(table_writer(*pair)) for pair in zip(targets, records, strict=True)]
        loop = stack.enter_context(Loop(run, records[0]))
        for key, results in map_utterances(compute, data, channel, audio, perturb, loop):
            for write, statistics in zip(writers, results, strict=True):
                write(key, statistics)
