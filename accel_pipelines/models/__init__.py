"""Holding, copying and watching transformers models."""
