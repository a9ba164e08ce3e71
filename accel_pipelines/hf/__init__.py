"""Copying, patching and watching a transformers model."""
