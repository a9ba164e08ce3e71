"""Runs many translation tasks side by side, so that their sentences share batches."""
