"""What this process has used, and how often it collects garbage."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def peak_megabytes() -> float | None:
    if sys.platform == "win32":
        return None
    if sys.platform == "linux":  # There, getrusage starts from the parent's memory.
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Only for a process of our own. A job's open tasks hold many objects, and few are in cycles,
    so looking for those would take a fifth of its time on texts."""
    before = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*before)
