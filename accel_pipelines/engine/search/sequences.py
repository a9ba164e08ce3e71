"""The tokens so far, of sequences that may differ in their lengths and limits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array, with_rows
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Hypothesis, Prompt

_NO_ROWS = np.empty(0, np.int64)


class Sequences(NamedTuple):
    tokens: Array = np.empty((0, 1), np.int64)  # [rows, longest], padded on the left with -1
    lengths: Array = _NO_ROWS
    limits: Array = _NO_ROWS
    prompt_lengths: Array = _NO_ROWS  # the lengths before the first new token
    seeds: Array = np.empty(0, np.uint64)
    sources: Array = np.empty((0, 0), np.int64)  # padded with -1, and only if an option reads them
    allowed_mass: Array = np.empty(0, np.float32)  # `Sampler`'s, summed over the steps
    forced_first: Array = np.empty((0, 0), np.int64)

    def with_new(
        self, prompts: Sequence[Prompt], copies: int, options: SearchOptions
    ) -> "Sequences":
        own = [prompt for prompt in prompts for _ in range(copies)]
        starts = [prompt.prompt_tokens or [options.start_token] for prompt in own]
        backwards = self.tokens[:, ::-1][:, : self.lengths.max(initial=1)]
        lengths, is_read = [len(start) for start in starts], options.encoder_no_repeat_ngram_size
        seeds = _hashed(np.array([prompt.seed for prompt in own], np.uint64))
        forced = [prompt.forced_first or options.forced_bos_token_id for prompt in own]
        return Sequences(
            with_rows(backwards, [start[::-1] for start in starts], -1)[:, ::-1].copy(),
            np.concatenate([self.lengths, lengths]),
            np.concatenate([self.limits, [prompt.limit for prompt in own]]),
            np.concatenate([self.prompt_lengths, lengths]),
            np.concatenate([self.seeds, _hashed(seeds + np.arange(len(own), dtype="u8") % copies)]),
            with_rows(
                self.sources, [p.source or p.prompt_tokens if is_read else () for p in own], -1
            ),
            np.concatenate([self.allowed_mass, np.zeros(len(own), np.float32)]),
            with_rows(self.forced_first, forced, -1),
        )

    def rows(self, rows: Array) -> "Sequences":
        return Sequences(*[column[rows] for column in self])

    def continued(self, tokens: Array) -> "Sequences":
        longer = np.concatenate([self.tokens, tokens[:, None]], axis=1)
        return Sequences(longer, self.lengths + 1, *self[2:])

    def hypothesis(self, row: int, score: float, *further: int) -> Hypothesis:
        tokens = self.tokens[row, -self.lengths[row] :].tolist()
        return Hypothesis([*tokens, *further], score, int(self.prompt_lengths[row]))

    def uniforms(self, count: int) -> Array:
        """[rows, count] numbers from 0 to below 1, which follow from a row's seed and length."""
        step = _hashed(self.seeds + self.lengths.astype(np.uint64))
        return (_hashed(step[:, None] + np.arange(count, dtype=np.uint64)) >> 11) / 2.0**53


def _hashed(numbers: Array) -> Array:
    """SplitMix64, by Steele, Lea and Flood."""
    numbers = (numbers + 1) * 0x9E3779B97F4A7C15
    numbers = (numbers ^ (numbers >> 30)) * 0xBF58476D1CE4E5B9
    numbers = (numbers ^ (numbers >> 27)) * 0x94D049BB133111EB
    return numbers ^ (numbers >> 31)
