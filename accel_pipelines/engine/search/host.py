"""Chooses tokens from scores in the CPU's memory."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from accel_pipelines.common.compat import SORTS_SAMPLED_BEAMS
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.search.logits_processors import LogitsProcessors
from accel_pipelines.engine.search.protocols import Candidates, Steppable
from accel_pipelines.engine.search.sampling import draw
from accel_pipelines.kernels.cpu.jit import Array
from accel_pipelines.kernels.cpu.logits.top_k import log_softmax, top_k, top_log_probabilities


class HostSampler:
    """Implements `Sampler`. `streams` has a random stream for each sentence when sampling."""

    def __init__(
        self, stepper: Steppable, options: SearchOptions, streams: Sequence[Generator]
    ) -> None:
        self._stepper, self._options, self._streams = stepper, options, streams
        self._rules = LogitsProcessors(options)
        self._alike = options.num_beams  # At first one row stands for all of a sentence's beams.

    def tokens(self, sequences: Array) -> tuple[Array, Array]:
        scores = self._stepper.step(sequences[:, -1])
        self._rules.apply(sequences, scores)
        if self._options.do_sample:
            rows = zip(scores, self._streams, strict=True)
            tokens = np.concatenate([draw(row, 1, stream) for row, stream in rows])
        else:
            tokens = top_k(scores, 1)[1][:, 0]
        if self._options.with_scores:
            log_softmax(scores)
        return tokens, scores[np.arange(len(tokens)), tokens]

    def candidates(self, sequences: Array, totals: Array) -> Candidates:
        options, rules, alike = self._options, self._rules, self._alike
        scores = self._stepper.step(sequences[::alike, -1])
        if rules.only_ban(sequences.shape[1]):
            banned = rules.banned(sequences[::alike], scores.shape[1])
            values, tokens = top_log_probabilities(
                scores, options.candidates, banned, bool(options.renormalize_logits)
            )
            return self._best(values.repeat(alike, axis=0), tokens.repeat(alike, axis=0), totals)
        log_softmax(scores)
        scores = scores.repeat(alike, axis=0) if alike > 1 else scores
        rules.apply(sequences, scores)
        if options.do_sample:
            return self._drawn(scores, totals)
        return self._best(*top_k(scores, options.candidates), totals)

    def select(self, parents: Array, survivors: Array) -> None:
        self._stepper.select(parents // self._alike, survivors)
        self._alike = 1
        if self._streams:
            self._streams = [self._streams[survivor] for survivor in survivors]

    def _best(self, values: Array, tokens: Array, totals: Array) -> Candidates:
        """From each beam's best values and tokens."""
        joint = (values + totals.reshape(-1, 1)).reshape(len(totals), -1)
        best, picks = top_k(joint, self._options.candidates)
        sentences = np.arange(len(totals))[:, None]
        return best, picks // values.shape[1], tokens.reshape(len(totals), -1)[sentences, picks]

    def _drawn(self, scores: Array, totals: Array) -> Candidates:
        joint = (scores + totals.reshape(-1, 1)).reshape(len(totals), -1)
        count = min(self._options.candidates, joint.shape[1])
        rows = zip(joint, self._streams, strict=True)
        picks = np.stack([draw(row, count, stream) for row, stream in rows])
        if SORTS_SAMPLED_BEAMS:
            order = np.argsort(-np.take_along_axis(joint, picks, axis=1), axis=1, kind="stable")
            picks = np.take_along_axis(picks, order, axis=1)
        parents, tokens = np.divmod(picks, scores.shape[1])
        return np.take_along_axis(joint, picks, axis=1), parents, tokens
