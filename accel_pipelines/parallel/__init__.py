"""Usable cores, lasting workers, and the thread team that shares one kernel call."""
