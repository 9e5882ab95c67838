"""How many cores to use, and ordered work on that many threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

_GRANTS = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS")


def granted_cores(unless_stated: int | None = None) -> int:
    """The fewest cores that the affinity mask or a scheduler allows; `unless_stated` applies when no scheduler says."""
    stated = [int(value) for name in _GRANTS if (value := os.environ.get(name, "")).isdecimal() and int(value)]
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([usable, *(stated or [unless_stated or usable])])


def ordered_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """Like `map`. Unlike `Executor.map` it reads `items` lazily, so a corpus never piles up in memory."""
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield from submitted_in_order(pool, function, items, 2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)


def submitted_in_order[Item, Result](
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], max_ahead: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > max_ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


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
