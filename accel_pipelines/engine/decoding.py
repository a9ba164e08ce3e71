"""A worker's running prompts, as its scheduler sees them, and the search that Python steps."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import KVCache
from accel_pipelines.engine.prefix_cache import PrefixCache
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.engine.search.base import Search

Finished = tuple[Prompt, list[Hypothesis]]  # An abandoned prompt has no hypotheses.


class Pause(NamedTuple):
    """When the scheduler next has something to do."""

    slots: int  # once a further step might bring more into use
    fewest_steps: int  # before the next two count
    ended: int  # once this many prompts have
    bell: Array
    rings: int  # once the bell's count is another


class Decoding(Protocol):
    cache: KVCache
    prefixes: PrefixCache

    @property
    def running(self) -> list[Prompt]:
        """The oldest first."""

    @property
    def rows(self) -> int:
        """In the next step."""

    def add(self, prompts: Sequence[Prompt]) -> None: ...

    def advance(self, pause: Pause) -> list[Finished]:
        """One step, or more up to the `pause`."""

    def keep(self, going: Array) -> None:
        """Forget the running prompts for which that is false."""


class StepwiseDecoding:
    """Implements `Decoding` for every back end and option."""

    def __init__(self, state: DecodeState, search: Search) -> None:
        self._state, self._search = state, search
        self.cache, self.prefixes = state.cache, state.prefixes

    @property
    def running(self) -> list[Prompt]:
        return [each.prompt for each in self._search.running]

    @property
    def rows(self) -> int:
        return len(self._search.sequences.lengths)

    def add(self, prompts: Sequence[Prompt]) -> None:
        self._search.add(self._state.add(prompts, self._search.rows_at_start))

    def advance(self, pause: Pause) -> list[Finished]:
        state, search = self._state, self._search
        tokens = search.sequences.tokens[:, -1]
        parents, done = search.step(state.forward(tokens, argmax_only=search.options.argmax_only))
        finished = [
            (each.prompt, [state.completed(each.prompt, own) for own in each.hypotheses])
            for each in done
        ]
        if parents is not None:
            state.select(parents)
        return finished

    def keep(self, going: Array) -> None:
        self._state.select(self._search.keep(going))
