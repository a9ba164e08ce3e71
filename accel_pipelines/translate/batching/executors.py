"""What runs the models, in batches that take about as long as may be lost to a crash."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol

from accel_pipelines.parallel.signals import StopSignal
from accel_pipelines.parallel.team import check_stop, stop_signal, stopping_on
from accel_pipelines.translate.model import Output, Query, TranslationModel
from accel_pipelines.translate.tasks import Answer, Request


class Models(dict[str, TranslationModel]):
    """By `Request.pair`."""

    def answers(self, requests: Sequence[Request]) -> list[Answer]:
        groups: dict[tuple[str, str], list[Request]] = {}
        for request in requests:
            groups.setdefault((request.pair, request.task), []).append(request)
        answers: dict[Request, Answer] = {}
        for (pair, task), own in groups.items():
            model, found = self[pair], list[Answer]()
            if task == "translate":
                found += self._outputs(model, [each.query for each in own])
            else:
                pairs = [(each.query, each.translation) for each in own]
                found += model.score(pairs) if task == "score" else model.align(pairs)
            answers.update(zip(own, found, strict=True))
        return [answers[each] for each in requests]

    def _outputs(self, model: TranslationModel, queries: Sequence[Query]) -> list[Output]:
        return model.translate(queries)


_SECONDS = 22
_FIRST_CHARACTERS, _MOST_CHARACTERS, _GROWTH = 3000, 2_000_000, 16

# Gives requests of about that many characters in all, or none.
Take = Callable[[int], list[Request]]
Done = tuple[list[Request], list[Answer]]


class Executor(Protocol):
    def run(self, take: Take) -> Done | None:
        """Give each idle worker a batch, and wait for one. None if there is none to wait for."""

    def close(self) -> None:
        """Stops what still runs."""
        return None


class BatchSizer:
    def __init__(self) -> None:
        self.characters = _FIRST_CHARACTERS

    def note(self, batch: list[Request], seconds: float) -> None:
        size = sum(each.size for each in batch)
        fitting = int(size * _SECONDS / max(seconds, 1e-6))
        if seconds < _SECONDS and size < self.characters:  # A short batch runs at a poor rate.
            fitting = max(fitting, self.characters)
        self.characters = min(fitting, _GROWTH * self.characters, _MOST_CHARACTERS) or 1


def timed(models: Models, batch: list[Request]) -> tuple[list[Answer], float]:
    start = time.monotonic()
    return models.answers(batch), time.monotonic() - start


class InlineExecutor(Executor):
    def __init__(self, models: Models) -> None:
        self._models, self._pace = models, BatchSizer()

    def run(self, take: Take) -> Done | None:
        if not (batch := take(self._pace.characters)):
            return None
        answers, seconds = timed(self._models, batch)
        self._pace.note(batch, seconds)
        return batch, answers


# While one batch is tokenized, drains or is detokenized, the other keeps the cores busy.
_BATCHES_AT_ONCE = 2
_CHECK_EVERY = 0.2  # seconds. Windows delivers Ctrl-C only between waits.

_Outcome = tuple[list[Answer], float] | BaseException


class ThreadedExecutor(Executor):
    """The caller reads and writes meanwhile, unless a model shares no batches."""

    def __init__(self, models: Models) -> None:
        self._models, self._pace, self._stop = models, BatchSizer(), StopSignal(stop_signal())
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
