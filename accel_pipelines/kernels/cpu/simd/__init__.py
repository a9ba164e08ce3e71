"""SIMD vectors as Numba values."""
