"""Compares models on the user's own reference translations."""
