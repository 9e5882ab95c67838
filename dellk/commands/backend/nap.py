"""The train-nap command."""

import math
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np

from dellk.backend.nap import SpeakerBatch, centred_within, estimate_nap
from dellk.commands.command import arguments, command
from dellk.commands.options import copies_option
from dellk.errors import DellkError, naming
from dellk.indexing import rows_by_label
from dellk.io.store.stages import save_stage
from dellk.parallel import batched_by_cost
from dellk.runner.labelled import Labelled, open_labelled
from dellk.settings.backend import NapSettings
from dellk.settings.base import Run

_HELD_BYTES = 1 << 30  # vectors beyond this are read again for each pass
_BATCH_BYTES = 32 << 20
_ALWAYS_TOGETHER = 256  # a speaker with up to this many vectors is never split


@command(
    "train-nap",
    writes="nap",
    skips=True,
    blas=True,
    example="dellk train-nap --rank 40 train.scp data/train/utt2spk nap",
)
@arguments("VECTORS", "UTT2SPK", "NAP>")
@copies_option
def train_nap(
    vectors: str, utt2spk: str, output: str, copies: tuple[str, ...], settings: NapSettings, run: Run
) -> None:
    """Only the utterances in UTT2SPK are used."""
    with open_labelled([vectors, *copies], utt2spk, run, may_be_zero=True) as data:
        if settings.rank and np.bincount(data.labels).max() < 2:
            raise DellkError(f"no speaker in {utt2spk} has two vectors in {vectors}; NAP needs such speakers")
        vector_bytes = max(data.first().nbytes, 1)
        groups = _speaker_groups(data.labels, max(_BATCH_BYTES // vector_bytes, 2))
        # Those held lie all over the table, as they are also the sample that the search starts from.
        is_held = np.zeros(len(groups), bool)
        is_held[np.linspace(0, len(groups) - 1, _HELD_BYTES // _BATCH_BYTES).round().astype(int)] = True
        held = list(_batches(data, compress(groups, is_held)))
        others = list(compress(groups, ~is_held))
        data.loop.done = len(data.labels)

        def batches() -> Iterator[SpeakerBatch]:
            yield from held
            yield from _batches(data, others)

        with naming(vectors):
            nap = estimate_nap(batches, settings.rank, sample=held if others else ())
    save_stage(output, nap, data.lineage)


def _speaker_groups(labels: np.ndarray, size: int) -> list[np.ndarray]:
    """The numbers of the vectors, in groups of whole speakers. One with very many counts as several."""
    parts = []
    for rows in rows_by_label(labels):
        count = math.ceil(len(rows) / max(size, _ALWAYS_TOGETHER))
        parts += [rows[first::count] for first in range(count)]
    return [np.concatenate(group) for group in batched_by_cost(parts, len, size)]


def _batches(data: Labelled, groups: Iterable[np.ndarray]) -> Iterator[SpeakerBatch]:
    for rows in groups:
        vectors, labels = data.load(rows)
        data.loop.stop_if_failed()
        if len(labels):
            yield centred_within(vectors, labels)
