"""How many threads to use, and keeping torch to that number if it is in use."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from accel_pipelines.common.imports import IMPORTING_PROCESS, in_use


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = cpu_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min([cores, *map(math.ceil, quotas)])


def cpu_quotas(membership: Path, root: Path) -> Iterator[float]:
    """The quotas, in cores, of this process's control groups and of those above them."""
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / controllers / level
            files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
            fields = " ".join(_read(folder / name) for name in files).split()
            if len(fields) == 2 and fields[0].isdigit():  # "max" and -1 mean no quota.
                yield int(fields[0]) / int(fields[1])


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


class ProcessLock:
    """A reentrant lock that is free again after a fork or a pickle, whoever held it."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    # `with` gets the lock's own methods. Ctrl-C in a Python one would leave it held.
    @property
    def __enter__(self) -> Callable[[], object]:
        return self._by_process.setdefault(os.getpid(), threading.RLock()).__enter__

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._by_process[os.getpid()].__exit__

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return ProcessLock, ()


def allowed_torch_threads(count: int) -> int:
    """After a fork torch gets one, since OpenMP would hang."""
    return count if os.getpid() == IMPORTING_PROCESS else 1


def torch_thread_count() -> int:
    torch = in_use("torch")
    return torch.get_num_threads() if torch else 1


def set_torch_threads(count: int) -> None:
    if torch := in_use("torch"):
        torch.set_num_threads(count)


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Hold torch to `count` threads, or to those that it has."""
    before = torch_thread_count()
    count = allowed_torch_threads(count or before)
    if count == before or not in_use("torch"):
        yield
        return
    set_torch_threads(count)
    try:
        yield
    finally:
        set_torch_threads(before)
