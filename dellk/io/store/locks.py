"""Locks on open files. A lock ends with the last process that has its file open, however that ends."""

import fcntl
from typing import IO, Any


def lock(file: IO[Any] | int, wait: bool = True) -> bool:
    """False only if another process holds the lock. Some cluster file systems have no locks, and work goes on."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
