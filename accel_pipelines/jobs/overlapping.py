"""Runs the model in other threads, so that a job reads, checks and writes meanwhile."""

import threading
from contextlib import suppress
from queue import Empty, SimpleQueue

from accel_pipelines.jobs.models import Models
from accel_pipelines.jobs.workers import Done, Pace, Take, timed
from accel_pipelines.parallel.signals import StopSignal
from accel_pipelines.parallel.team import check_stop, stop_signal, stopping_on
from accel_pipelines.translate.requests import Answer, Request

# While one batch is tokenized, drains or is detokenized, the other keeps the cores busy.
_BATCHES_AT_ONCE = 2
_CHECK_EVERY = 0.2  # seconds. Windows delivers Ctrl-C only between waits.

_Outcome = tuple[list[Answer], float] | BaseException


class Overlapping:
    """Implements `Workers`. A model that shares no batches runs in the caller's thread."""

    def __init__(self, models: Models) -> None:
        self._models, self._pace, self._stop = models, Pace(), StopSignal(stop_signal())
        self._running: dict[threading.Thread, list[Request]] = {}
        self._ended: SimpleQueue[tuple[threading.Thread, _Outcome]] = SimpleQueue()
        self._errors: dict[threading.Thread, BaseException] = {}
        self._postponed: list[Request] = []

    def run(self, take: Take) -> Done | None:
        while not (self._postponed or self._errors) and len(self._running) < _BATCHES_AT_ONCE:
            if not (batch := take(self._pace.characters)):
                break
            if self._may_use_a_thread():
                self._start(batch)
            else:
                self._postponed = batch
        if self._running:
            return self._next_done()
        batch, self._postponed = self._postponed, []
        return self._done(batch, timed(self._models, batch)) if batch else None

    def close(self) -> None:
        self._stop.set()
        for thread in filter(threading.Thread.is_alive, self._running):
            thread.join()

    def _may_use_a_thread(self) -> bool:
        """None can start while the interpreter exits."""
        is_exiting = not threading.main_thread().is_alive()
        return not is_exiting and all(model.shares_batches for model in self._models.values())

    def _start(self, batch: list[Request]) -> None:
        def work() -> None:
            try:
                with stopping_on(self._stop):
                    self._ended.put((thread, timed(self._models, batch)))
            except BaseException as error:
                self._ended.put((thread, error))

        thread = threading.Thread(target=work, name="accel_pipelines batch")
        self._running[thread] = batch
        thread.start()

    def _next_done(self) -> Done:
        """An error waits for the batches before its own, so that their work is kept."""
        while (error := self._errors.get(next(iter(self._running)))) is None:
            check_stop()
            with suppress(Empty):
                thread, outcome = self._ended.get(timeout=_CHECK_EVERY)
                if not isinstance(outcome, BaseException):
                    return self._done(self._running.pop(thread), outcome)
                self._errors[thread] = outcome
        raise error

    def _done(self, batch: list[Request], outcome: tuple[list[Answer], float]) -> Done:
        self._pace.note(batch, outcome[1])
        return batch, outcome[0]
