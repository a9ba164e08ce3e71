"""What runs the models, in batches that take about as long as may be lost to a crash.

A model that hands its outputs over as they are finished loses only those of the last second.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Protocol

from accel_pipelines.common.wording import thread_for
from accel_pipelines.parallel.signals import StopSignal
from accel_pipelines.parallel.team import check_stop, stop_signal, stopping_on
from accel_pipelines.translate.model import Output, Query, TranslationModel, early_outputs
from accel_pipelines.translate.tasks import Answer, Request

_OnAnswer = Callable[[tuple[Request, Answer]], object]


class Models(dict[str, TranslationModel]):
    """By `Request.pair`."""

    def answers(
        self, requests: Sequence[Request], on_early: _OnAnswer | None = None
    ) -> list[Answer]:
        groups: dict[tuple[str, str], list[Request]] = {}
        for request in requests:
            groups.setdefault((request.pair, request.task), []).append(request)
        answers: dict[Request, Answer] = {}
        for (pair, task), own in groups.items():
            model, found = self[pair], list[Answer]()
            if task == "translate":
                token = early_outputs.set(on_early and partial(_as_answer, on_early, pair))
                try:
                    found += self._outputs(model, [each.query for each in own])
                finally:
                    early_outputs.reset(token)
            else:
                pairs = [(each.query, each.translation) for each in own]
                found += model.score(pairs) if task == "score" else model.align(pairs)
            answers.update(zip(own, found, strict=True))
        return [answers[each] for each in requests]

    def _outputs(self, model: TranslationModel, queries: Sequence[Query]) -> list[Output]:
        return model.translate(queries)


def _as_answer(on_early: _OnAnswer, pair: str, query: Query, output: Output) -> None:
    on_early((Request(pair, "translate", query), output))


_SECONDS = 22
_FIRST_CHARACTERS, _MOST_CHARACTERS, _GROWTH = 3000, 2_000_000, 16

# Gives requests of about that many characters in all, or none.
Take = Callable[[int], list[Request]]
Done = tuple[list[Request], list[Answer]]


class Executor(Protocol):
    machines: int = 1  # that run its batches

    def run(self, take: Take) -> Done | None:
        """Give each idle worker a batch, and wait for answers. None if there are none to come."""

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


def _timed(
    models: Models, batch: list[Request], on_early: _OnAnswer | None = None
) -> tuple[list[Answer], float]:
    start = time.monotonic()
    return models.answers(batch, on_early), time.monotonic() - start


class InlineExecutor(Executor):
    def __init__(self, models: Models) -> None:
        self._models, self._pace = models, BatchSizer()

    def run(self, take: Take) -> Done | None:
        if not (batch := take(self._pace.characters)):
            return None
        answers, seconds = _timed(self._models, batch)
        self._pace.note(batch, seconds)
        return batch, answers


# While one batch is tokenized, drains or is detokenized, the other keeps the cores busy.
_BATCHES_AT_ONCE = 2
CHECK_EVERY = 0.2  # seconds. Windows delivers Ctrl-C only between waits.
_HAND_OVER_EVERY = 0.8

_Outcome = tuple[list[Answer], float] | BaseException


class ThreadedExecutor(Executor):
    """The caller reads and writes meanwhile, unless a model shares no batches."""

    def __init__(self, models: Models) -> None:
        self._models, self._pace, self._stop = models, BatchSizer(), StopSignal(stop_signal())
        self._running: dict[threading.Thread, list[Request]] = {}
        self._ended: SimpleQueue[tuple[threading.Thread, _Outcome]] = SimpleQueue()
        self._errors: dict[threading.Thread, BaseException] = {}
        self._postponed: list[Request] = []
        self._early: deque[tuple[Request, Answer]] = deque()
        self._unanswered: set[Request] = set()

    def run(self, take: Take) -> Done | None:
        while self.room and (batch := take(self.room)):
            self._unanswered.update(batch)
            if self._may_use_a_thread():
                self._start(batch)
            else:
                self._postponed = batch
        if self._running:
            return self._next_done()
        batch, self._postponed = self._postponed, []
        return self._done(batch, _timed(self._models, batch)) if batch else None

    def close(self) -> None:
        self._stop.set()
        for thread in filter(threading.Thread.is_alive, self._running):
            thread.join()

    @property
    def room(self) -> int:
        """The characters of the batch that it would start now."""
        is_full = self._postponed or self._errors or len(self._running) >= _BATCHES_AT_ONCE
        return 0 if is_full else self._pace.characters

    def _may_use_a_thread(self) -> bool:
        """None can start while the interpreter exits."""
        is_exiting = not threading.main_thread().is_alive()
        return not is_exiting and all(model.shares_batches for model in self._models.values())

    def _start(self, batch: list[Request]) -> None:
        def work() -> None:
            try:
                with stopping_on(self._stop):
                    self._ended.put((thread, _timed(self._models, batch, self._early.append)))
            except BaseException as error:
                self._ended.put((thread, error))

        thread = thread_for(work, name="accel_pipelines batch")
        self._running[thread] = batch
        thread.start()

    def _next_done(self) -> Done:
        """An error waits for the answers and the batches before it, so that their work is kept."""
        due = time.monotonic() + _HAND_OVER_EVERY
        while True:
            error = self._errors.get(next(iter(self._running)))
            if self._early and (error is not None or time.monotonic() >= due):
                return self._new_answers()
            if error is not None:
                raise error
            check_stop()
            with suppress(Empty):
                thread, outcome = self._ended.get(timeout=CHECK_EVERY)
                if not isinstance(outcome, BaseException):
                    return self._done(self._running.pop(thread), outcome)
                self._errors[thread] = outcome

    def _done(self, batch: list[Request], outcome: tuple[list[Answer], float]) -> Done:
        self._pace.note(batch, outcome[1])
        return self._new_answers(zip(batch, outcome[0], strict=True))

    def _new_answers(self, of_a_batch: Iterable[tuple[Request, Answer]] = ()) -> Done:
        """With the early ones. Each is given once."""
        found = [*(self._early.popleft() for _ in range(len(self._early))), *of_a_batch]
        new = {request: answer for request, answer in found if request in self._unanswered}
        self._unanswered.difference_update(new)
        return list(new), list(new.values())
