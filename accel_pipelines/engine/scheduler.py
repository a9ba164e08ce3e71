"""Continuous batching for one worker: prompts join as others end, within a budget."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Protocol

import numpy as np

from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.engine.search.base import Search

_REFILL_BELOW = 3 / 4  # Prompts join in groups, which are read more quickly.
_MARGIN = 1.25  # of an output's expected length, over its source's or over recent outputs'
_RECENT = 32


@dataclass(frozen=True)
class Budget:
    """The most that a worker holds at a time. One prompt alone may go beyond it."""

    prompts: int
    slots: int
    # With this many prompts, and this many slots expected too, more would gain little.
    enough: tuple[int, int] | None = None


Finished = tuple[Prompt, list[Hypothesis]]  # An abandoned prompt has no hypotheses.


class PromptSource(Protocol):
    """Other workers take from it too."""

    def __bool__(self) -> bool:
        """Whether a prompt is waiting."""

    @property
    def fair_share(self) -> float:
        """One worker's part of the requests' tokens."""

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
    """If the guesses prove too low, the newest prompt gives way, and later starts again.

    That changes no result, since none depends on its batch.
    """

    def __init__(
        self,
        state: DecodeState,
        search: Search,
        waiting: PromptSource,
        budget: Budget,
        first_guess: int,
    ) -> None:
        self._state, self._search, self._waiting, self._budget = state, search, waiting, budget
        self._recent_outputs = deque([first_guess], _RECENT)
        self._full_batch = budget.prompts

    def results(self) -> Iterator[Finished]:
        state, search, argmax_only = self._state, self._search, self._search.options.argmax_only
        self._admit()
        while search.running:
            tokens = search.sequences.tokens[:, -1]
            parents, done = search.step(state.forward(tokens, argmax_only=argmax_only))
            finished = [
                (each.prompt, [state.completed(each.prompt, own) for own in each.hypotheses])
                for each in done
            ]
            if parents is not None:
                state.select(parents)
            self._recent_outputs.extend(len(found[0].new_tokens) for _, found in finished)
            yield from finished
            if abandoned := self._waiting.abandoned():
                before = [each.prompt for each in search.running]
                state.select(
                    search.keep(np.array([p.request not in abandoned for p in before], bool))
                )
                yield from ((prompt, []) for prompt in before if prompt.request in abandoned)
            if not self._preempt() and self._waiting:
                self._admit()
        state.prefixes.forget_latest()

    def _slots_after_a_step(self) -> int:
        """At most, since each sequence may begin a block."""
        return self._state.cache.slots_in_use + len(self._search.sequences.lengths) * BLOCK

    def _admit(self) -> None:
        budget, new, recent = self._budget, [], self._recent_outputs
        if len(self._search.running) > _REFILL_BELOW * self._full_batch:
            return
        expected = partial(
            expected_slots, rows=self._search.options.rows, typical_output=fmean(recent)
        )
        running = [each.prompt for each in self._search.running]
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
            self._search.add(self._state.add(new, self._search.rows_at_start))

    def _preempt(self) -> bool:
        """Leave room for the next step. Returns whether a prompt had to give way."""
        search, count = self._search, len(self._search.running)
        while len(search.running) > 1 and self._slots_after_a_step() > self._budget.slots:
            self._state.prefixes.forget_latest()
            if self._slots_after_a_step() > self._budget.slots:
                self._waiting.put_back(replace(search.running[-1].prompt, was_preempted=True))
                self._state.select(search.keep(np.arange(len(search.running))[::-1] > 0))
        return len(search.running) < count
