"""Row numbers: cutting them into blocks, renumbering, sorting and grouping."""

from collections.abc import Iterator

import numpy as np


def slices(count: int, step: int) -> Iterator[slice]:
    """Consecutive blocks of `step` rows, and of at least one, that cover `count` rows."""
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, count, step))


def distinct(places: np.ndarray) -> np.ndarray:
    """In order, without -1."""
    present = np.zeros(places.max(initial=0) + 2, bool)
    present[places] = True
    return np.flatnonzero(present[:-1])


def positions(block: np.ndarray, last: int) -> np.ndarray:
    """Where each place up to `last` stands in the block. The others have -1, and so does the place -1."""
    found = np.full(last + 2, -1, np.int32)
    found[block] = np.arange(len(block))
    return found


def sorted_with_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int64 values in order, and the rows that they came from. It may sort in place."""
    bits = len(values).bit_length()
    if int(values.max(initial=0)).bit_length() + bits > 62:
        rows = np.argsort(values, kind="stable")
        return values[rows], rows
    values <<= bits  # carrying the row in the low bits is several times faster than argsort
    values |= np.arange(len(values), dtype=np.int32)
    values.sort()
    rows = values.astype(np.int32)
    rows &= (1 << bits) - 1
    values >>= bits
    return values, rows


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each label that occurs, both in ascending order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
