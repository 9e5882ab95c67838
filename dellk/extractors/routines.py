"""The compiled loops of the extractors."""

import numpy as np
from numpy import ndarray

from dellk.native.compiler import compiled


@compiled
def count_smaller(table_starts: ndarray, table: ndarray, starts: ndarray, values: ndarray, out: ndarray) -> int:
    """For each value, how many of its dimension's sorted table entries are smaller.

    `table` and `values` are flat, and hold dimension d from `table_starts[d]` and `starts[d]` on. `out` is as long as
    `values`, and starts as zeros.
    """
    for axis in range(len(starts) - 1):
        known = table[table_starts[axis] : table_starts[axis + 1]]
        asked, found = values[starts[axis] : starts[axis + 1]], out[starts[axis] : starts[axis + 1]]
        span = len(known)
        while span:  # all the binary searches advance together, without branches
            half = (span + 1) // 2
            for slot in range(len(asked)):
                found[slot] += half * (known[np.uint32(found[slot] + half - 1)] < asked[slot])
            span -= half
    return 0
