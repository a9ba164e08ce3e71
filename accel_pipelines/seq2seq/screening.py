"""Greedy search through a network's screen, which finds the best token but not its score."""

import numpy as np

from accel_pipelines.kernels.jit import Array
from accel_pipelines.kernels.spec import Screen
from accel_pipelines.seq2seq.decoding import Decoding
from accel_pipelines.seq2seq.options import SearchOptions
from accel_pipelines.seq2seq.search.host import HostChooser


def needs_only_the_best(options: SearchOptions) -> bool:
    plain = options.num_beams == 1 and not options.with_scores
    return plain and not options.edits_scores


class ScreenedChooser(HostChooser):
    def __init__(self, decoding: Decoding, options: SearchOptions, screen: Screen) -> None:
        super().__init__(decoding, options, [])
        self._decoding, self._screen = decoding, screen

    def tokens(self, sequences: Array) -> tuple[Array, Array]:
        if not self._rules.only_ban(sequences.shape[1]):
            return super().tokens(sequences)
        hidden, logits = self._decoding.rough_step(sequences[:, -1], self._screen)
        logits.put(self._rules.banned(sequences, logits.shape[1]), -np.inf)
        return self._screen.best(hidden, logits), np.zeros(len(sequences))
