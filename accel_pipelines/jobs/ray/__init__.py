"""A job's sentences on a Ray cluster."""
