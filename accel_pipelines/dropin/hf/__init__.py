"""Copying, patching, repairing and watching a transformers model."""
