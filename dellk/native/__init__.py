"""Numba routines as cached machine code, and the SIMD operations that they are written in."""
