"""Greedy search through a network's screen, which finds the best token but not its score."""

import numpy as np

from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.search.host import HostSampler
from accel_pipelines.kernels.cpu.jit import Array
from accel_pipelines.kernels.interface import PrunedArgmax


def needs_only_the_best(options: SearchOptions) -> bool:
    plain = options.num_beams == 1 and not options.with_scores
    return plain and not options.edits_scores


class PrunedSampler(HostSampler):
    def __init__(self, decoding: DecodeState, options: SearchOptions, screen: PrunedArgmax) -> None:
        super().__init__(decoding, options, [])
        self._decoding, self._screen = decoding, screen

    def tokens(self, sequences: Array) -> tuple[Array, Array]:
        if not self._rules.only_ban(sequences.shape[1]):
            return super().tokens(sequences)
        hidden, logits = self._decoding.approximate_step(sequences[:, -1], self._screen)
        logits.put(self._rules.banned(sequences, logits.shape[1]), -np.inf)
        return self._screen.best(hidden, logits), np.zeros(len(sequences))
