"""Usable cores, the worker pool, and the thread team that shares one kernel call."""
