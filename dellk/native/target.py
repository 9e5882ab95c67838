"""The processor that routines are compiled for, and the vector widths that suit it."""

import math
import os

import llvmlite.binding as llvm
import numpy as np

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

# DELLK_CPU names an older processor to compile for, such as haswell for AVX2.
CPU = os.environ.get("DELLK_CPU") or llvm.get_host_cpu_name()
FEATURES = "" if os.environ.get("DELLK_CPU") else llvm.get_host_cpu_features().flatten()

HAS_AVX512 = "+avx512f" in FEATURES
LANES = 16 if HAS_AVX512 else 8  # floats in one register
# A tile of TILE_ROWS x TILE_LANES sums fills the register file and leaves room for the operands.
TILE_LANES = 64 if HAS_AVX512 else 16
TILE_ROWS = 6


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line: a vector load across two lines costs double."""
    size = math.prod(shape)
    buffer = np.zeros(size + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(shape)
