"""Continuous batching for one worker: prompts join as others end, within a budget."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.engine.search.base import Search
from accel_pipelines.parallel.pool import taking_from

_REFILL_BELOW = 3 / 4  # Prompts join in groups, which the encoder takes more quickly.
_OUTPUT_TO_SOURCE = 1.25


@dataclass(frozen=True)
class Budget:
    """The most that a worker holds at a time. One prompt alone may go beyond it."""

    prompts: int
    source_tokens: float  # its fair share of a small request
    slots: int


def expected_slots(prompt: Prompt, rows: int) -> int:
    """A guess, since an output's length is known only at its end."""
    output = prompt.limit if prompt.was_preempted else _OUTPUT_TO_SOURCE * len(prompt.source)
    return len(prompt.source) + rows * (int(min(output, prompt.limit)) + 2 * BLOCK)


class Scheduler:
    """If the guesses prove too low, the newest prompt gives way, and later starts again.

    That changes no result, since none depends on its batch.
    """

    def __init__(
        self, state: DecodeState, search: Search, waiting: deque[Prompt], budget: Budget
    ) -> None:
        """Other workers take from `waiting` too."""
        self._state, self._search, self._waiting, self._budget = state, search, waiting, budget

    def results(self) -> Iterator[tuple[Prompt, list[Hypothesis]]]:
        state, search, argmax_only = self._state, self._search, self._search.options.argmax_only
        self._admit()
        while search.running:
            self._preempt()
            tokens = search.sequences.tokens[:, -1]
            parents, done = search.step(state.forward(tokens, argmax_only=argmax_only))
            if parents is not None:
                state.select(parents)
            for each in done:
                yield each.prompt, [
                    Hypothesis(state.output_tokens(each.prompt.source, own.tokens), own.score)
                    for own in each.hypotheses
                ]  # fmt: skip
            if done and self._waiting:
                self._admit()

    def _admit(self) -> None:
        budget, rows, new = self._budget, self._search.options.rows, []
        running = [each.prompt for each in self._search.running]
        count, tokens = len(running), sum(len(prompt.source) for prompt in running)
        slots = max(
            sum(expected_slots(each, rows) for each in running), self._state.cache.slots_in_use
        )
        load = max(count / budget.prompts, tokens / budget.source_tokens, slots / budget.slots)
        if load > _REFILL_BELOW:
            return
        for prompt in taking_from(self._waiting):
            count, tokens = count + 1, tokens + len(prompt.source)
            slots += expected_slots(prompt, rows)
            if slots > budget.slots and count > 1:
                self._waiting.appendleft(prompt)
                break
            new.append(prompt)
            if count >= budget.prompts or tokens >= budget.source_tokens:
                break
        if new:
            self._state.add([prompt.source for prompt in new], self._search.rows_at_start)
            self._search.add(new)

    def _preempt(self) -> None:
        """Leave room for each sequence to begin a block."""
        search, cache = self._search, self._state.cache
        while len(search.running) > 1:
            if cache.slots_in_use + len(search.sequences.lengths) * BLOCK <= self._budget.slots:
                return
            self._waiting.appendleft(replace(search.running[-1].prompt, was_preempted=True))
            self._state.select(search.drop_newest())
