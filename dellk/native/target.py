"""The vector widths that suit this processor, and arrays laid out for them. Importing it loads no LLVM."""

import math
import os

import numpy as np

# DELLK_CPU names an older processor to compile for, such as haswell for AVX2.
CHOSEN_CPU = os.environ.get("DELLK_CPU", "")


def _has_avx512() -> bool:
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    return bool({"AVX512F", "X86_V4"} & {*extensions.get("baseline", ()), *extensions.get("found", ())})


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
    size = math.prod(shape)
    buffer: np.ndarray = np.zeros(size + 64, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + size].reshape(shape)
