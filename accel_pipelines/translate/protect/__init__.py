"""Finds what must come out as it went in."""
