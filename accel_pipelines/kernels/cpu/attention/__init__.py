"""Varlen attention, and paged attention over the KV cache."""
