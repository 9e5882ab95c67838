"""The vectors that an utt2spk lists, from a table and its copies, for the steps that train on speakers."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from dellk.backend.scatter import BATCH_VALUES
from dellk.errors import DellkError
from dellk.io.kaldi.table_reader import Entry, Table, open_table
from dellk.io.lists.text import read_map
from dellk.io.store.lineage import common_lineage
from dellk.io.store.records import Record
from dellk.parallel import batched_by_cost
from dellk.runner.loop import Loop
from dellk.runner.values import VectorCheck
from dellk.settings.base import Run
from dellk.sparse import Matrix, Value, stack


class Labelled:
    """The vectors are numbered in the order of their tables. `owners` gives the number of each one's speaker."""

    def __init__(self, tables: list[Table], utt2spk: str, loop: Loop, may_be_zero: bool) -> None:
        labels = read_map(utt2spk)
        numbers = {speaker: number for number, speaker in enumerate(dict.fromkeys(labels.values()))}
        self.lineage = common_lineage(*((table.name, table.record.lineage) for table in tables))
        self.speakers, self._owners = len(numbers), {key: numbers[speaker] for key, speaker in labels.items()}
        self.loop, self._check = loop, VectorCheck(may_be_zero=may_be_zero)
        self._parts: list[tuple[Table, list[Entry]]] = []
        for table in tables:
            index = table.by_key()
            if not (listed := [entry for key, entry in index.items() if key in labels]):
                raise DellkError(f"{table.name} has none of the utterances in {utt2spk}; check both files")
            for key in (key for key in labels if key not in index):
                loop.fail_absent(key, table)
            self._parts.append((table, listed))
        self.owners = np.array([self._owners[entry.key] for _, entries in self._parts for entry in entries])

    def values(self, rows: np.ndarray | None = None) -> Iterator[tuple[int, Value]]:
        """Each vector with its speaker's number."""
        start = 0
        for table, entries in self._parts:
            end = start + len(entries)
            chosen = entries if rows is None else [entries[row - start] for row in rows[(start <= rows) & (rows < end)]]
            yield from ((self._owners[key], vector) for key, vector in self.loop.values(table, self._check, chosen))
            start = end

    def first(self) -> Value:
        for _, vector in self.values():
            return vector
        self.loop.stop_if_failed()
        raise DellkError("no vector can be used; run without --skip-failed to see why")

    def batches(self) -> Iterator[tuple[Matrix, np.ndarray]]:
        return in_batches(self.values(), self.loop)


@contextmanager
def open_labelled(sources: list[str], utt2spk: str, run: Run, may_be_zero: bool = False) -> Iterator[Labelled]:
    with ExitStack() as opened:
        tables = [opened.enter_context(open_table(source, "vectors")) for source in sources]
        yield Labelled(tables, utt2spk, opened.enter_context(Loop(run, Record(), "vectors")), may_be_zero)


def in_batches(items: Iterable[tuple[int, Value]], loop: Loop) -> Iterator[tuple[Matrix, np.ndarray]]:
    for batch in batched_by_cost(items, lambda item: item[1].shape[0], BATCH_VALUES):
        loop.done += len(batch)
        yield stack([vector for _, vector in batch]), np.array([owner for owner, _ in batch])
    loop.stop_if_failed()
