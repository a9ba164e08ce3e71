"""Transformer blocks on any set of kernels, filled from a model's weights."""
