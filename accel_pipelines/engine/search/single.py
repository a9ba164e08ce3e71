"""Search along one path for each output: greedy, or sampled."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.engine.search.base import Running, Search
from accel_pipelines.kernels.output import Logits


class SinglePathSearch(Search):
    def __init__(self, options: SearchOptions) -> None:
        super().__init__(options)
        self.rows_at_start = options.num_return_sequences
        self._outputs: list[tuple[Running, int]] = []  # what each row will become
        self._totals: Array = np.empty(0)

    def add(self, prompts: Sequence[Prompt]) -> None:
        super().add(prompts)
        copies = range(self.rows_at_start)
        for running in self.running[-len(prompts) :]:
            running.hypotheses = [Hypothesis([], 0.0) for _ in copies]
            self._outputs += [(running, copy) for copy in copies]
        self._totals = np.concatenate([self._totals, np.zeros(len(prompts) * len(copies))])
        if self.options.streamer is not None:  # It meets one sequence at a time.
            self._stream(self.sequences.tokens[:, -self.sequences.prompt_lengths[0] :])

    def step(self, logits: Logits) -> tuple[Array | None, list[Running]]:
        tokens, scores = self._sampler.tokens(logits, self.sequences)
        self._totals += scores
        ended = self._would_end(np.arange(len(tokens)), tokens)
        self.sequences = sequences = self.sequences.continued(tokens)
        ended |= sequences.lengths >= sequences.limits
        if (streamer := self.options.streamer) is not None:
            self._stream(tokens)
            if ended.all():
                streamer.end()
        if not ended.any():
            return None, []
        for row in np.flatnonzero(ended).tolist():
            running, copy = self._outputs[row]
            new = sequences.lengths[row] - sequences.prompt_lengths[row]
            mean = float(self._totals[row] / new)
            running.hypotheses[copy] = replace(sequences.hypothesis(row, mean), confidence=mean)
        before, going = self.running, self._keep_rows(np.flatnonzero(~ended))
        still = set(self.running)
        return going, [each for each in before if each not in still]

    def keep(self, going: Array) -> Array:
        kept = set(compress(self.running, going))
        return self._keep_rows(np.flatnonzero([own in kept for own, _ in self._outputs]))

    def _stream(self, tokens: Array) -> None:
        import torch

        self.options.streamer.put(torch.tensor(tokens))

    def _keep_rows(self, rows: Array) -> Array:
        self.sequences, self._totals = self.sequences.rows(rows), self._totals[rows]
        self._outputs = [self._outputs[row] for row in rows.tolist()]
        self.running = list(dict.fromkeys(running for running, _ in self._outputs))
        return rows
