"""Ordered work in forked processes, for tasks of many small steps that threads could only take turns at."""

import os
import pickle
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from dellk.errors import DellkError
from dellk.io.store import ledger
from dellk.parallel import ordered_map, submitted_in_order

_inherited: list[Any] = []  # in a worker, the function, the tasks and the slots for their results


@contextmanager
def forked_map[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Iterator[Result]]:
    """`ordered_map` in copies of this process. Only the results are pickled, and any other effect in memory is lost.

    The workers start at once, before the caller starts a thread whose locks they would inherit. macOS's libraries do
    not survive a fork, so there the workers are threads.
    """
    if min(workers, len(tasks)) < 2 or sys.platform != "linux":
        yield ordered_map(function, tasks, workers)
        return
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import get_context

    def results() -> Iterator[Result]:
        for slot in submitted_in_order(pool, _run, range(len(tasks)), len(slots) - 1):
            with open(slots[slot], "rb", closefd=False) as file:
                file.seek(0)
                result, files_read = pickle.load(file)
            ledger.absorb(files_read)
            yield result

    # Results come back through files, one for each task under way, as a pipe would copy them three times more.
    files = ExitStack()
    slots = [files.enter_context(tempfile.TemporaryFile()).fileno() for _ in range(2 * workers + 1)]  # noqa: SIM115
    pool = ProcessPoolExecutor(min(workers, len(tasks)), get_context("fork"), _start, (function, tasks, slots))
    try:
        pool.submit(int)
        yield results()
    except BrokenProcessPool:
        raise DellkError("a worker process was killed, perhaps for lack of memory; try fewer --threads") from None
    finally:
        pool.shutdown(cancel_futures=True)
        files.close()


def _start(*work: Any) -> None:
    _inherited[:] = work
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the parent does the cleaning up
        if signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, signal.SIG_DFL)
    with suppress(OSError):  # multiprocessing has closed it, and a wav.scp may name it
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _run(number: int) -> int:
    """The slot that holds the result."""
    function, tasks, slots = _inherited
    with ledger.tracing() as files_read:
        result = function(tasks[number])
    with open(slots[number % len(slots)], "r+b", closefd=False) as file:
        file.seek(0)
        pickle.dump((result, files_read), file, protocol=5)
    return number % len(slots)
