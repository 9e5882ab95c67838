"""How many cores to use, and ordered work on that many threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_GRANTS = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS")


def granted_cores(unless_stated: int | None = None) -> int:
    """The fewest cores that the affinity mask or a scheduler allows; `unless_stated` applies when no scheduler says."""
    stated = [int(value) for name in _GRANTS if (value := os.environ.get(name, "")).isdecimal() and int(value)]
    usable = os.process_cpu_count() or 1
    return min([usable, *(stated or [unless_stated or usable])])


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`. It reads `items` only a little ahead, so a corpus never piles up in memory."""
    if threads == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items, buffersize=2 * threads)


def batched_by_cost[Item](items: Iterable[Item], cost: Callable[[Item], float], budget: float) -> Iterator[list[Item]]:
    """Consecutive items, in lists that end once their costs reach the budget."""
    batch: list[Item] = []
    spent = 0.0
    for item in items:
        batch.append(item)
        spent += cost(item)
        if spent >= budget:
            yield batch
            batch, spent = [], 0.0
    if batch:
        yield batch
