"""Vectors or statistics, read and checked a block at a time. A block with a fault is read again entry by entry."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dellk.io.kaldi.entries import Index
from dellk.io.kaldi.table_reader import Table
from dellk.parallel import batched_by_cost, ordered_map
from dellk.runner.loop import Loop, shard_span
from dellk.runner.values import StatisticsCheck, VectorCheck, gather
from dellk.sparse import Matrix, Value, stack

Check = VectorCheck | StatisticsCheck


def load_block(table: Table, places: np.ndarray, check: Check, loop: Loop) -> tuple[np.ndarray, Matrix]:
    """Those of the places whose entries are usable, and their values stacked."""
    index = table.index[places]
    stacked = index.stacked()
    if stacked is not None and check.accepts_all(stacked):
        return places, stacked
    del stacked
    keys, matrix = gather(loop.values(table, check, index), len(index))
    return places[index.places(keys)], matrix


def blocks(
    table: Table, places: np.ndarray, check: Check, loop: Loop, max_bytes: float, max_count: float = math.inf
) -> Iterator[tuple[np.ndarray, Matrix]]:
    """As `load_block`, in order, in blocks of at most this many bytes and entries."""
    for _, first in loop.values(table, check, table.index[places]):
        size = int(max(min(max_bytes / _dense_bytes(first), max_count), 1))
        break
    else:
        return
    for start in loop.progress(range(0, len(places), size)):
        found, matrix = load_block(table, places[start : start + size], check, loop)
        if len(found):
            yield found, matrix


def keyed_blocks(table: Table, check: Check, loop: Loop, max_bytes: float) -> Iterator[tuple[Sequence[str], Matrix]]:
    """This job's part of any table, even a stream. They count as done."""
    if isinstance(table.entries, Index) and table.entries:
        mine = np.arange(len(table.index))[shard_span(len(table.index), loop.run.job)]
        for usable, matrix in blocks(table, mine, check, loop, max_bytes):
            loop.done += len(usable)
            yield table.index.keys[usable].tolist(), matrix
        return
    for batch in batched_by_cost(loop.each(table, check), lambda item: _dense_bytes(item[1]), max_bytes):
        yield [key for key, _ in batch], stack([value for _, value in batch])


def map_blocks(
    compute: Callable[[Matrix], np.ndarray], table: Table, check: Check, loop: Loop, max_bytes: float
) -> Iterator[tuple[str, np.ndarray]]:
    """One row of the results for each entry, in order, computed on threads."""
    keyed = keyed_blocks(table, check, loop, max_bytes)
    for keys, results in ordered_map(lambda block: (block[0], compute(block[1])), keyed, loop.run.threads):
        yield from zip(keys, results, strict=True)


def _dense_bytes(value: Value) -> int:
    return 4 * math.prod(value.shape)
