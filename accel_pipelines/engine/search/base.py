"""What every search has: prompts that join and leave between its steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.engine.search.sampler import Sampler
from accel_pipelines.engine.search.sequences import Sequences
from accel_pipelines.kernels.output import Logits


@dataclass(eq=False)
class Running:
    prompt: Prompt
    hypotheses: list[Hypothesis] = field(default_factory=list)  # the finished ones


class Search(ABC):
    """It has a row for each of the model's sequences, and knows nothing of attention."""

    rows_at_start = 1  # of each prompt

    def __init__(self, options: SearchOptions) -> None:
        self.options, self._sampler = options, Sampler(options)
        self._ends = np.array(options.eos_token_id, np.int64)
        self.running: list[Running] = []  # the oldest first
        self.sequences = Sequences()

    def add(self, prompts: Sequence[Prompt]) -> None:
        self.running += map(Running, prompts)
        self.sequences = self.sequences.with_new(prompts, self.rows_at_start, self.options)

    def _would_end(self, parents: Array, tokens: Array) -> Array:
        """Whether these rows end with these further tokens, short of their limits."""
        ended: Array = (tokens[..., None] == self._ends).any(axis=-1)
        if self.options.stop_strings is None:
            return ended
        rows = np.column_stack([self.sequences.tokens[parents.ravel()], tokens.ravel()])
        return ended | self.options.stop_strings.end(rows).reshape(ended.shape)

    @abstractmethod
    def step(self, logits: Logits) -> tuple[Array | None, list[Running]]:
        """The row that each new row continues, unless it is its own, and the prompts that end."""

    @abstractmethod
    def keep(self, going: Array) -> Array:
        """After a step, forget the prompts for which that is false. Returns the rows that stay."""
