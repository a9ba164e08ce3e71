"""Puts a source's tags and protected spans into its translation."""
