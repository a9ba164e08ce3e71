"""Cores, lasting workers and thread teams."""

import os
import threading
import time
import weakref
from concurrent.futures import CancelledError

import pytest
import torch

from accel_pipelines.parallel import workers
from accel_pipelines.parallel.cores import cpu_quotas
from accel_pipelines.parallel.pool import parallel_map
from accel_pipelines.parallel.team import (
    FAILED,
    lend_team_to_torch,
    run_in_team,
    stopping_on,
    team,
    team_size,
)

pytestmark = pytest.mark.version_independent


def threads_of_a_call(count):
    together = threading.Barrier(count)
    return set(
        parallel_map(
            lambda _: (together.wait(60), threading.current_thread())[1], range(count), count
        )
    )


def test_workers_last_from_call_to_call_and_through_an_error():
    first = threads_of_a_call(3)
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda x: 1 / x, [1, 0, 2, 3], 3)
    assert threads_of_a_call(3) == first and len(first) == 3


def test_a_callers_stop_reaches_its_workers_and_their_error_does_not_set_it():
    with stopping_on(stop := threading.Event()):
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda x: 1 / x, [0], 1)
        assert parallel_map(abs, [-1], 1) == [1]
        with pytest.raises(CancelledError):
            parallel_map(lambda _: stop.set(), [0, 1], 1)


def test_an_idle_worker_frees_its_buffers_and_stays(monkeypatch):
    workers.retire_idle_workers()
    monkeypatch.setattr(workers, "_IDLE_SECONDS", 0.001)
    freed = threading.Event()

    def keep_a_buffer(_):
        workers.thread_buffers.own = torch.zeros(1)
        weakref.finalize(workers.thread_buffers.own, freed.set)
        return threading.current_thread()

    [thread] = parallel_map(keep_a_buffer, [0], 1)
    assert freed.wait(60) and threads_of_a_call(1) == {thread}


def test_no_thread_ends_at_a_fork_and_both_sides_go_on(run_python):
    """A thread that ended there left MKL locked in up to a third of the children."""
    code = """
        import os, signal, threading, torch
        from accel_pipelines.parallel.pool import parallel_map
        def products():
            sides = [torch.ones(64, 64)] * 8
            return parallel_map(lambda x: int((x @ x)[0, 0]), sides, 2, 2) == [64] * 8
        torch.set_num_threads(2)
        for _ in range(20):
            products()
            before, child = threading.active_count(), os.fork()
            signal.alarm(100)
            if not child:
                os._exit(not products())
            print(before == threading.active_count() > 1, products(), os.wait()[1])
    """
    assert run_python(code).splitlines() == ["True True 0"] * 20


def test_a_helpers_error_reaches_the_leader():
    def kernel(thread):
        if not thread.is_leader:
            raise MemoryError
        while not thread.sync[FAILED]:
            pass

    with team(lambda: 2, threading.Event()), pytest.raises(MemoryError):
        run_in_team(kernel, 10**9)


@pytest.mark.parametrize("cap", [1, 2])
def test_the_last_batch_lends_idle_cores_to_torch_up_to_its_cap(cap):
    both = threading.Barrier(2)  # Until the second has begun, the first is the last too.

    def run(last):
        both.wait()
        while last and team_size() < 2:
            time.sleep(0.01)
        lend_team_to_torch()
        return torch.get_num_threads()

    before = torch.get_num_threads()
    assert parallel_map(run, [False, True], 2, torch_threads=cap) == [1, cap]
    assert parallel_map(lambda _: torch.get_num_threads(), [0, 1], 2) == [before] * 2
    assert torch.get_num_threads() == before


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [1.5]),
        ("0::/a/b", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "300000 100000\n"}, [3.0]),
        ("3:cpu:/x", {"cpu/cpu.cfs_quota_us": "500", "cpu/cpu.cfs_period_us": "1000"}, [0.5]),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)  # fmt: skip
def test_container_quotas(membership, files, expected, tmp_path):
    for name, content in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(cpu_quotas(tmp_path / "membership", tmp_path)) == expected


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="only Linux has it")
def test_a_lasting_worker_follows_its_callers_affinity():
    cores = os.sched_getaffinity(0)
    try:
        for own in cores, {min(cores)}, cores:
            os.sched_setaffinity(0, own)
            assert parallel_map(os.sched_getaffinity, [0, 0], 2) == [own, own]
    finally:
        os.sched_setaffinity(0, cores)


def test_exiting_stops_busy_workers_and_later_calls_need_none(run_python):
    code = """
        import atexit, threading, torch
        atexit.register(lambda: print(ended, parallel_map(abs, [-1, -2], 2)))
        from accel_pipelines.parallel.pool import parallel_map
        from accel_pipelines.parallel.team import stop_signal
        begun, ended = threading.Event(), []

        def busy(_):
            while not stop_signal().is_set():
                torch.ones(300, 300) @ torch.ones(300, 300)
                begun.set()
            ended.append(True)

        threading.Thread(target=parallel_map, args=(busy, [0], 1), daemon=True).start()
        begun.wait()
    """
    assert run_python(code).splitlines()[0] == "[True] [1, 2]"


def test_workers_need_no_torch(run_python):
    code = """
        import sys
        from accel_pipelines.parallel import awaiting, lockstep, prefetching
        from accel_pipelines.parallel.cores import torch_threads
        from accel_pipelines.parallel.pool import parallel_map
        with torch_threads(2):
            print(parallel_map(abs, [-1, -2, -3], 2, 1), "torch" in sys.modules)
    """
    assert run_python(code).strip() == "[1, 2, 3] False"
