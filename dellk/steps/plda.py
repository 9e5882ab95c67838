"""train-projection, train-plda and adapt-plda. Vectors are streamed in batches."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from dellk.backend.plda import Plda
from dellk.backend.plda_training import adapt_to_scatter, estimate_plda
from dellk.backend.projection_training import estimate_projection, sample_rows
from dellk.backend.scatter import BATCH_VALUES, Scatter
from dellk.errors import DellkError, naming
from dellk.io.kaldi.table_reader import Entry, Table, open_table
from dellk.io.lists.text import read_map
from dellk.io.store.records import Record, common_lineage
from dellk.io.store.stages import open_stage, save_stage
from dellk.parallel import batched_by_cost
from dellk.runner.loop import Loop, log
from dellk.runner.values import VectorCheck, gather
from dellk.settings.base import Run
from dellk.settings.plda import PldaAdaptationSettings, PldaSettings, ProjectionSettings
from dellk.sparse import Matrix, Value, stack, stored_values


def train_projection(sources: list[str], utt2spk: str, target: str, settings: ProjectionSettings, run: Run) -> None:
    with _labelled(sources, utt2spk, run) as data:
        first = data.first()
        rows = sample_rows(data.count, first.shape[0], stored_values(first).size, settings)
        sample = gather(data.values(rows), len(rows))[1] if len(rows) else None
        projection = estimate_projection(data.batches(), data.speakers, sample, settings)
    log.info("from %d dimensions to %d", projection.input_dim, projection.output_dim)
    save_stage(target, projection, data.lineage)


def train_plda(sources: list[str], utt2spk: str, target: str, settings: PldaSettings, run: Run) -> None:
    with _labelled(sources, utt2spk, run) as data:
        scatter = Scatter.of(data.batches(), data.speakers)
    with naming(f"{sources[0]} with {utt2spk}"):
        plda = estimate_plda(scatter, settings)
    log.info("%d speakers in %d dimensions", *scatter.centres.shape)
    save_stage(target, plda, data.lineage)


def adapt_plda(plda_file: str, source: str, target: str, settings: PldaAdaptationSettings, run: Run) -> None:
    stored = open_stage(plda_file, Plda)
    with open_table(source, "vectors", one_pass=True) as table, Loop(run, Record(), "vectors") as loop:
        lineage = common_lineage((plda_file, stored.lineage), (table.name, table.record.lineage))
        values = loop.values(table, VectorCheck(len(stored.stage.mean), plda_file, may_be_zero=False))
        scatter = Scatter.of(_batches(((0, vector) for _, vector in values), loop), 1)
    with naming(table.name):
        save_stage(target, adapt_to_scatter(stored.stage, scatter, settings), lineage)


class _Labelled:
    """The vectors that UTT2SPK lists, from a table and its copies."""

    def __init__(self, tables: list[Table], utt2spk: str, loop: Loop) -> None:
        labels = read_map(utt2spk)
        numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(labels.values()))}
        self.lineage = common_lineage(*((table.name, table.record.lineage) for table in tables))
        self.speakers, self._owners = len(numbers), {key: numbers[speaker] for key, speaker in labels.items()}
        self._loop, self._check = loop, VectorCheck(may_be_zero=False)
        self._parts: list[tuple[Table, list[Entry]]] = []
        for table in tables:
            index = table.by_key()
            if not (listed := [entry for key, entry in index.items() if key in labels]):
                raise DellkError(f"{table.name} has none of the utterances in {utt2spk}; check both files")
            for key in (key for key in labels if key not in index):
                loop.fail_absent(key, table)
            self._parts.append((table, listed))
        self.count = sum(len(entries) for _, entries in self._parts)

    def values(self, rows: np.ndarray | None = None) -> Iterator[tuple[str, Value]]:
        start = 0
        for table, entries in self._parts:
            end = start + len(entries)
            chosen = entries if rows is None else [entries[row - start] for row in rows if start <= row < end]
            yield from self._loop.values(table, self._check, chosen)
            start = end

    def first(self) -> Value:
        for _, vector in self.values():
            return vector
        self._loop.stop_if_failed()
        raise DellkError("no vector can be used; run without --skip-failed to see why")

    def batches(self) -> Iterator[tuple[Matrix, np.ndarray]]:
        return _batches(((self._owners[key], vector) for key, vector in self.values()), self._loop)


@contextmanager
def _labelled(sources: list[str], utt2spk: str, run: Run) -> Iterator[_Labelled]:
    with ExitStack() as opened:
        tables = [opened.enter_context(open_table(source, "vectors")) for source in sources]
        yield _Labelled(tables, utt2spk, opened.enter_context(Loop(run, Record(), "vectors")))


def _batches(items: Iterable[tuple[int, Value]], loop: Loop) -> Iterator[tuple[Matrix, np.ndarray]]:
    for batch in batched_by_cost(items, lambda item: item[1].shape[0], BATCH_VALUES):
        loop.done += len(batch)
        yield stack([vector for _, vector in batch]), np.array([owner for owner, _ in batch])
    loop.stop_if_failed()
