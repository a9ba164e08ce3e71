"""Tunes a model on people's translations."""
