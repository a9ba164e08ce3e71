"""The engine's modules, built from a spec and weights on any set of kernels."""
