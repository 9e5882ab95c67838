"""Settings of the whole process, which a library must not touch but a command may."""

import ctypes
import os
import sys

_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def set_blas_threads(count: int) -> None:
    """Ask for one before NumPy loads, as NumPy starts its threads before the command knows how many it wants."""
    os.environ.update(dict.fromkeys(_BLAS_VARIABLES, str(count)))


def configure_process(threads: int, blas_threads: int) -> None:
    set_blas_threads(blas_threads)
    os.environ["POLARS_MAX_THREADS"] = str(threads)
    if blas_threads > 1:
        from threadpoolctl import threadpool_limits

        threadpool_limits(blas_threads, "blas")
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # By default each utterance's arrays go back to the system, and faulting them in costs a third of the run.
        mallopt(_MMAP_THRESHOLD, 8 << 20)
        mallopt(_TRIM_THRESHOLD, 96 << 20)
