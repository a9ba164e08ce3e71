"""What every search has: prompts that join and leave between its steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.engine.search.sampler import Sampler
from accel_pipelines.engine.search.sequences import Sequences
from accel_pipelines.kernels.output import Logits


@dataclass(eq=False)
class Running:
    prompt: Prompt
    stream: Generator | None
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
        for prompt in prompts:
            stream = None if prompt.seed is None else np.random.default_rng(prompt.seed)
            self.running.append(Running(prompt, stream))
        limits = [prompt.limit for prompt in prompts for _ in range(self.rows_at_start)]
        self.sequences = self.sequences.with_new(self.options.start_token, limits)

    @abstractmethod
    def step(self, logits: Logits) -> tuple[Array | None, list[Running]]:
        """The row that each new row continues, unless it is its own, and the prompts that end."""

    @abstractmethod
    def drop_newest(self) -> Array:
        """Forget the last prompt. Returns the rows that stay."""
