"""What runs the model, in batches that take about as long as may be lost to a crash."""

import time
from collections.abc import Callable
from typing import Protocol

from accel_pipelines.jobs.models import Models
from accel_pipelines.translate.requests import Answer, Request

_SECONDS = 22
_FIRST_CHARACTERS, _MOST_CHARACTERS, _GROWTH = 3000, 2_000_000, 16

# Gives requests of about that many characters in all, or none.
Take = Callable[[int], list[Request]]
Done = tuple[list[Request], list[Answer]]


class Workers(Protocol):
    def run(self, take: Take) -> Done | None:
        """Give each idle worker a batch, and wait for one. None if there is none to wait for."""


class Pace:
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


class ThisProcess:
    def __init__(self, models: Models) -> None:
        self._models, self._pace = models, Pace()

    def run(self, take: Take) -> Done | None:
        if not (batch := take(self._pace.characters)):
            return None
        answers, seconds = timed(self._models, batch)
        self._pace.note(batch, seconds)
        return batch, answers
