"""The fused CPU kernels, written in Numba."""
