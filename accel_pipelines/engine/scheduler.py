"""Continuous batching for one worker: prompts join as others end, within a budget.

If the cache runs out, the newest prompt is preempted, and later starts again with room for its
limit.
"""

import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Protocol

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.decoding import Decoding, Finished, Pause
from accel_pipelines.engine.kv_cache import BLOCK
from accel_pipelines.engine.request import Prompt

_REFILL_BELOW = 3 / 4  # Prompts join in groups, which are read more quickly.
_MARGIN = 1.25  # of an output's expected length, over its source's or over recent outputs'
_RECENT = 32
# Among so many prompts one ends at most steps, so they leave and join a few steps' worth at once.
_BUSY, _STEPS_WHEN_BUSY = 8, 3


@dataclass(frozen=True)
class Budget:
    """The most that a worker holds at a time. One prompt alone may go beyond it."""

    prompts: int
    slots: int
    # With this many prompts, and this many slots expected too, more would gain little.
    enough: tuple[int, int] | None = None


class PromptSource(Protocol):
    """Other workers take from it too."""

    bell: Array  # It counts up when a request or a worker comes or goes.

    def __bool__(self) -> bool:
        """Whether a prompt is waiting."""

    @property
    def fair_share(self) -> float:
        """One worker's part of the requests' tokens."""

    @property
    def fewest_missing(self) -> int:
        """The least number of prompts that must end for a request to be complete."""

    def take(self) -> Prompt | None: ...

    def put_back(self, prompt: Prompt) -> None: ...

    def abandoned(self) -> set[object]:
        """The requests whose taken prompts nobody waits for any more."""


def expected_slots(prompt: Prompt, rows: int, typical_output: float) -> int:
    """A guess, since an output's length is known only at its end. A shared prefix is left out."""
    most = prompt.limit - len(prompt.prompt_tokens)
    output = most if prompt.was_preempted else _MARGIN * (len(prompt.source) or typical_output)
    return prompt.size - prompt.shared + rows * (int(min(output, most)) + 2 * BLOCK)


class Scheduler:
    """Preempting changes no result, since none depends on its batch."""

    def __init__(
        self, decoding: Decoding, rows: int, waiting: PromptSource, budget: Budget, first_guess: int
    ) -> None:
        """`rows` is the most sequences that a prompt has."""
        self._decoding, self._rows, self._waiting, self._budget = decoding, rows, waiting, budget
        self._recent_outputs = deque([first_guess], _RECENT)
        self._full_batch = budget.prompts

    def results(self) -> Iterator[Finished]:
        decoding, waiting = self._decoding, self._waiting
        rings = int(waiting.bell[0])
        self._admit()
        while decoding.rows:
            finished = decoding.advance(self._pause(rings))
            self._recent_outputs.extend(len(found[0].new_tokens) for _, found in finished)
            yield from finished
            rings = int(waiting.bell[0])
            if abandoned := waiting.abandoned():
                before = decoding.running
                decoding.keep(np.array([each.request not in abandoned for each in before], bool))
                yield from ((prompt, []) for prompt in before if prompt.request in abandoned)
            if not self._preempt() and waiting:
                self._admit()
        decoding.prefixes.forget_latest()

    def _pause(self, rings: int) -> Pause:
        waiting, count = self._waiting, len(self._decoding.running)
        until_refill = count - int(_REFILL_BELOW * self._full_batch) if waiting else count
        ended = max(min(until_refill, waiting.fewest_missing), 1)
        slots = self._budget.slots if count > 1 else sys.maxsize
        fewest_steps = _STEPS_WHEN_BUSY if count >= _BUSY else 1
        return Pause(slots, fewest_steps, ended, waiting.bell, rings)

    def _slots_after_a_step(self) -> int:
        """At most, since each sequence may begin a block."""
        return self._decoding.cache.slots_in_use + self._decoding.rows * BLOCK

    def _admit(self) -> None:
        budget, new, recent = self._budget, [], self._recent_outputs
        if len(running := self._decoding.running) > _REFILL_BELOW * self._full_batch:
            return
        expected = partial(expected_slots, rows=self._rows, typical_output=fmean(recent))
        count, tokens = len(running), sum(prompt.size for prompt in running)
        prefix = max((prompt.shared for prompt in running), default=0)
        slots = max(
            prefix + sum(map(expected, running)), self._slots_after_a_step() if count else 0
        )
        # What all share takes no prompt's place.
        filled = (slots - prefix) / max(budget.slots - prefix, 1)
        if count and (filled > _REFILL_BELOW or tokens >= self._waiting.fair_share):
            return
        self._full_batch = budget.prompts
        for prompt in iter(self._waiting.take, None):
            count, tokens = count + 1, tokens + prompt.size
            slots += expected(prompt) + max(prompt.shared - prefix, 0)
            prefix = max(prefix, prompt.shared)
            if slots > budget.slots and count > 1:
                self._waiting.put_back(prompt)
                break
            new.append(prompt)
            if budget.enough and count >= budget.enough[0] and slots >= budget.enough[1]:
                self._full_batch = min(count, budget.prompts)
            if count >= self._full_batch or tokens >= self._waiting.fair_share:
                break
        if new:
            self._decoding.add(new)

    def _preempt(self) -> bool:
        """Leave room for the next step. Returns whether a prompt had to give way."""
        decoding, gave_way = self._decoding, False
        while self._slots_after_a_step() > self._budget.slots and len(decoding.running) > 1:
            decoding.prefixes.forget_latest()
            if self._slots_after_a_step() > self._budget.slots:
                running, gave_way = decoding.running, True
                self._waiting.put_back(replace(running[-1], was_preempted=True))
                decoding.keep(np.arange(len(running))[::-1] > 0)
        return gave_way
