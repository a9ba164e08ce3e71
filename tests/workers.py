"""Text workers from a job's first record on."""

from concurrent.futures import Future, wait

from accel_pipelines.jobs import chunks
from accel_pipelines.jobs.workers import pool
from accel_pipelines.jobs.workers.hosts import LocalHosts
from accel_pipelines.jobs.workers.worker import TextWorker


class InlineChannel:
    """The messages are real, and a test's patches hold."""

    def __init__(self):
        self._worker = TextWorker()

    def ask(self, message):
        (step := Future()).set_result(self._worker.answer(message))
        return step

    def close(self):
        pass


def start_at_once(monkeypatch, records=7):
    """Two of them, with about that many records in a chunk."""
    adjust = pool.WorkerPool.adjust

    def adjust_and_wait(own, *arguments):
        adjust(own, *arguments)
        wait([each.started for each in own._starting])
        own._welcome()

    monkeypatch.setattr(pool.WorkerPool, "adjust", adjust_and_wait)
    monkeypatch.setattr(pool, "_SECONDS_TO_JUDGE", 1e-9)
    monkeypatch.setattr(LocalHosts, "limits", lambda *_: (2, 2))
    monkeypatch.setattr(chunks, "_WORKERS_CHUNK", records * chunks.TASK_SIZE)
    monkeypatch.setattr(chunks, "_OWN_CHUNK", 0)


def run_in_this_process(monkeypatch, records=7):
    start_at_once(monkeypatch, records)
    monkeypatch.setattr(LocalHosts, "start", lambda _: InlineChannel())
