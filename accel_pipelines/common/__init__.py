"""Plumbing: imports, arrays, digests, recordings and atomic files."""
