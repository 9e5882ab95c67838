"""The vectors that an utt2spk lists, from a table and its copies, for the commands that train on speakers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import compress

import numpy as np

from dellk.backend.scatter import BATCH_VALUES
from dellk.errors import DellkError
from dellk.io.kaldi.table_reader import Table, open_table
from dellk.io.lists.text import read_map
from dellk.io.store.lineage import common_lineage
from dellk.runner.blocks import blocks, load_block
from dellk.runner.loop import Loop
from dellk.runner.values import VectorCheck
from dellk.settings.base import Run
from dellk.sparse import Matrix, Value, stack, unstack


class Labelled:
    """The vectors are numbered in the order of their tables. `labels` gives the number of each one's speaker."""

    def __init__(self, tables: list[Table], utt2spk: str, loop: Loop, may_be_zero: bool) -> None:
        speaker_of = read_map(utt2spk)
        numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(speaker_of.values()))}
        self.lineage = common_lineage(*((table.name, table.record.lineage) for table in tables))
        self.speakers = len(numbers)
        self.loop = loop
        self._check = VectorCheck(may_be_zero=may_be_zero)
        self._parts: list[tuple[Table, np.ndarray]] = []  # each table's listed entries, and their labels
        keys = list(speaker_of)
        labels = np.array([numbers[speaker] for speaker in speaker_of.values()])
        for table in tables:
            places = table.find(keys)
            present = places >= 0
            if not present.any():
                raise DellkError(f"{table.name} has none of the utterances in {utt2spk}; check both files")
            loop.fail_absent(compress(keys, ~present), table)
            label_of = np.full(len(table.index), -1)
            label_of[places[present]] = labels[present]
            listed = label_of >= 0
            self._parts.append((replace(table, entries=table.index[listed]), label_of[listed]))
        self.labels = np.concatenate([own for _, own in self._parts])

    def load(self, rows: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """The vectors with these numbers, table by table, and their speakers' numbers."""
        found = []
        for table, labels in self._parts:
            usable, vectors = load_block(table, rows[(rows >= 0) & (rows < len(labels))], self._check, self.loop)
            if len(usable):
                found.append((vectors, labels[usable]))
            rows = rows - len(labels)  # counted from the next table's start
        if len(found) < 2:
            return found[0] if found else (np.zeros((0, 0), np.float32), rows[:0])
        rows_found = [vector for vectors, _ in found for vector in unstack(vectors)]
        return stack(rows_found), np.concatenate([labels for _, labels in found])

    def first(self) -> Value:
        for table, _ in self._parts:
            for _, vector in self.loop.values(table, self._check, table.entries):
                return vector
        self.loop.stop_if_failed()
        raise DellkError("no vector can be used; run without --skip-failed to see why")

    def batches(self) -> Iterator[tuple[Matrix, np.ndarray]]:
        for table, labels in self._parts:
            for usable, vectors in blocks(table, np.arange(len(labels)), self._check, self.loop, 4 * BATCH_VALUES):
                self.loop.done += len(usable)
                yield vectors, labels[usable]
        self.loop.stop_if_failed()


@contextmanager
def open_labelled(sources: list[str], utt2spk: str, run: Run, may_be_zero: bool = False) -> Iterator[Labelled]:
    with ExitStack() as opened:
        tables = [opened.enter_context(open_table(source, "vectors")) for source in sources]
        yield Labelled(tables, utt2spk, opened.enter_context(Loop(run, "vectors")), may_be_zero)
