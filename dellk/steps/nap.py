"""train-nap."""

from collections.abc import Iterator

import numpy as np

from dellk.backend.nap import SpeakerBatch, centred_within, estimate_nap
from dellk.errors import DellkError, naming
from dellk.io.store.stages import save_stage
from dellk.parallel import batched_by_cost
from dellk.runner.labelled import Labelled, open_labelled
from dellk.runner.values import gather
from dellk.settings.backend import NapSettings
from dellk.settings.base import Run

_HELD_BYTES = 1 << 30  # vectors beyond this are read again for each pass
_BATCH_BYTES = 128 << 20


def train_nap(sources: list[str], utt2spk: str, target: str, settings: NapSettings, run: Run) -> None:
    with open_labelled(sources, utt2spk, run, may_be_zero=True) as data:
        if settings.rank and np.bincount(data.owners).max() < 2:
            raise DellkError(f"no speaker in {utt2spk} has two vectors in {sources[0]}; NAP needs such speakers")
        vector_bytes = max(data.first().nbytes, 1)
        groups = _speaker_groups(data.owners, max(_BATCH_BYTES // vector_bytes, 2))
        held_groups = _HELD_BYTES // _BATCH_BYTES
        held = list(_batches(data, groups[:held_groups]))
        data.loop.done = len(data.owners)

        def batches() -> Iterator[SpeakerBatch]:
            yield from held
            yield from _batches(data, groups[held_groups:])

        with naming(sources[0]):
            nap = estimate_nap(batches, settings.rank)
    save_stage(target, nap, data.lineage)


def _speaker_groups(owners: np.ndarray, size: int) -> list[np.ndarray]:
    """The numbers of the vectors, in groups of whole speakers. One with very many counts as several."""
    order = np.argsort(owners, kind="stable")
    speakers = np.split(order, np.cumsum(np.bincount(owners))[:-1])
    parts = (part for own in speakers for part in np.array_split(own, len(own) // (2 * size) + 1))
    return [np.concatenate(group) for group in batched_by_cost(parts, len, size)]


def _batches(data: Labelled, groups: list[np.ndarray]) -> Iterator[SpeakerBatch]:
    for rows in groups:
        owners, vectors = gather(data.values(rows), len(rows))
        data.loop.stop_if_failed()
        if owners:
            yield centred_within(vectors, np.array(owners))
