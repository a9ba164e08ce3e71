"""The model families as typed specs, and their binding to weights and kernels."""
