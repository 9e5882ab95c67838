"""Settings of the whole process, which a library must not touch but a command may."""

import ctypes
import os
import sys

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


_configured_here = False


def start_with_one_blas_thread() -> None:
    """NumPy starts its threads as it loads, which is before the command knows how many it wants."""
    global _configured_here
    if "numpy" not in sys.modules:
        os.environ.update(dict.fromkeys(_BLAS_VARIABLES, "1"))
        _configured_here = True


def configure(threads: int, blas_threads: int) -> None:
    """A program that loaded NumPy before it ran a command keeps its own settings."""
    if not _configured_here:
        return
    os.environ.update(dict.fromkeys(_BLAS_VARIABLES, str(blas_threads)), POLARS_MAX_THREADS=str(threads))
    if blas_threads > 1:
        from threadpoolctl import threadpool_limits

        threadpool_limits(blas_threads, "blas")
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # By default each utterance's arrays go back to the system, and faulting them in again costs a third of the run.
        mallopt(_MMAP_THRESHOLD, 8 << 20)
        mallopt(_TRIM_THRESHOLD, 96 << 20)
