"""Rows in JSON and in JSON lines."""
