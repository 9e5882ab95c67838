"""Ordered work in forked processes, for tasks of many small steps that threads could only take turns at."""

import fcntl
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from dellk.errors import DellkError
from dellk.io.store import ledger
from dellk.parallel import ordered_map

_inherited: list[Any] = []  # in a worker, the function and the tasks


@contextmanager
def forked_map[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Iterator[Result]]:
    """`ordered_map` in copies of this process. Only the results are pickled, and any other effect in memory is lost.

    The workers start at once, before the caller starts a thread whose locks they would inherit. They are threads where
    this process cannot fork, and on macOS, whose libraries do not survive a fork.
    """
    workers = min(workers, len(tasks)) or 1
    if workers == 1 or sys.platform != "linux" or not (pool := _forked_pool(function, tasks, workers)):
        yield ordered_map(function, tasks, workers)
        return
    from concurrent.futures.process import BrokenProcessPool

    def results() -> Iterator[Result]:
        for result, files_read in pool.map(_run, range(len(tasks)), buffersize=2 * workers):
            ledger.absorb(files_read.inputs)
            if not files_read.repeatable:
                ledger.note_stream()
            yield result

    try:
        yield results()
    except BrokenProcessPool:
        raise DellkError("a worker process was killed, perhaps for lack of memory; try fewer --threads") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _forked_pool(function: Callable[..., Any], tasks: Sequence[Any], workers: int) -> Any:
    """None without /dev/shm, without enough descriptors, or in a daemonic process, which may have no children."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool: Any = None
    try:
        pool = ProcessPoolExecutor(workers, get_context("fork"), _start, (function, tasks))
        pool.submit(int)
    except OSError, AssertionError:
        if pool:
            pool.kill_workers()
        return None
    # The executor would wait for ever for the rest of a result whose sender was killed. So that its pipe ends, this
    # process lets go of the writing end, and the workers end together.
    pool._result_queue._writer.close()
    with suppress(OSError):  # with the usual 64 KB, a worker spends much of its time waiting to be read
        fcntl.fcntl(pool._result_queue._reader, fcntl.F_SETPIPE_SZ, 1 << 20)
    processes = list(pool._processes.values())
    _kill_when_one_ends(processes, [process.kill for process in processes])
    return pool


def _kill_when_one_ends(processes: list[Any], kills: list[Callable[[], None]]) -> None:
    from multiprocessing.connection import wait

    def watch() -> None:
        wait([process.sentinel for process in processes])
        for kill in kills:
            kill()

    threading.Thread(target=watch, daemon=True).start()


def _start(*work: Any) -> None:
    from multiprocessing import parent_process

    _inherited[:] = work
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the parent does the cleaning up
        if signal.getsignal(stop) is not signal.SIG_IGN:
            signal.signal(stop, signal.SIG_DFL)
    with suppress(OSError):  # multiprocessing has closed it, and a wav.scp may name it
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    _kill_when_one_ends([parent_process()], [lambda: os._exit(1)])


def _run(number: int) -> tuple[Any, ledger.Ledger]:
    function, tasks = _inherited
    with ledger.tracing() as files_read:
        return function(tasks[number]), files_read
