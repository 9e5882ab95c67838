"""The vector widths that suit this processor, and arrays laid out for them. Importing it loads no LLVM."""

import math
import os
import sys
from contextlib import suppress

import numpy as np

from dellk.errors import DellkError
from dellk.native.location import cache_folder

_TRIAL = """import sys, llvmlite.binding as llvm
llvm.initialize_native_target(), llvm.initialize_native_asmprinter()
machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(sys.argv[1])
machine.emit_object(llvm.parse_assembly("define void @nothing() { ret void }"))"""


def _chosen_cpu() -> str:
    """DELLK_CPU names an older processor to compile for. A bad name would make LLVM end the process, so another
    process tries it first, and the cache remembers a good one.
    """
    name = os.environ.get("DELLK_CPU", "")
    mark = cache_folder() / f"processor-{os.uname().machine}-{name}"
    if name and not mark.is_file():
        import subprocess

        trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL, name], capture_output=True)
        if trial.returncode or b"not a recognized processor" in trial.stderr:
            raise DellkError(
                f"DELLK_CPU is {name!r}, which is not LLVM's name for a processor of this kind; unset it, or give a "
                "name such as haswell (for AVX2), x86-64 or, on ARM, generic"
            )
        with suppress(OSError):
            mark.touch()
    return name


def _has_avx512() -> bool:
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return bool({"AVX512F", "X86_V4"} & {*extensions.get("baseline", ()), *extensions.get("found", ())})


CHOSEN_CPU = _chosen_cpu()
# Widths affect speed alone: LLVM splits a vector that is wider than the registers.
_WIDE = not CHOSEN_CPU and _has_avx512()
LANES = 16 if _WIDE else 8  # floats in one register
# A tile of TILE_ROWS x TILE_LANES sums fills the register file and leaves room for the operands.
TILE_LANES = 64 if _WIDE else 16
TILE_ROWS = 6
WORD_TILE_LANES = 2 * TILE_LANES  # of int16


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Zeros that start on a cache line: a vector load across two lines costs double."""
    return _aligned(np.zeros(math.prod(shape) + 64, dtype), shape)


def aligned_empty(*shape: int) -> np.ndarray:
    """As `aligned_zeros`, for float32 that a routine writes before it reads."""
    return _aligned(np.empty(math.prod(shape) + 64, np.float32), shape)


def _aligned(buffer: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.ndarray(shape, buffer.dtype, buffer, -buffer.ctypes.data % 64)
