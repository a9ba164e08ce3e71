"""Logits processors: bans, penalties and forced tokens, in `generate`'s order."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from transformers import LogitsProcessorList

from accel_pipelines.common.compat import BAD_WORDS_SEE_START_TOKEN
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.search.sampling import narrow
from accel_pipelines.kernels.cpu.jit import Array
from accel_pipelines.kernels.cpu.logits.top_k import log_softmax


def words_by_length(words: Sequence[Sequence[int]]) -> list[list[Sequence[int]]]:
    by_length = defaultdict(list)
    for word in words:
        by_length[len(word)].append(word)
    return list(by_length.values())


class LogitsProcessors:
    def __init__(self, options: SearchOptions) -> None:
        self._options = options
        self._bad_words = list(map(np.array, words_by_length(options.bad_words_ids)))

    def only_ban(self, length: int) -> bool:
        """Whether `apply` would only ban at this length, and perhaps renormalize."""
        return not (self._options.edits_scores or self._options.forced_at(length))

    def banned(self, sequences: Array, vocabulary: int) -> Array:
        """Rising indices into the flattened scores."""
        options, length = self._options, sequences.shape[1]
        starts = np.arange(len(sequences)) * vocabulary
        phrases = [
            np.broadcast_to(words, (len(sequences), *words.shape))
            for words in self._bad_words
            if words.shape[1] <= length + BAD_WORDS_SEE_START_TOKEN
        ]
        if 0 < options.no_repeat_ngram_size <= length:
            phrases.append(sliding_window_view(sequences, options.no_repeat_ngram_size, axis=1))
        ends = options.eos_token_id if length < options.min_length else ()
        found = [(starts[:, None] + np.array([*options.suppress_tokens, *ends], np.int64)).ravel()]
        for each in phrases:
            rows, tokens = _completions(sequences, each)
            found.append(starts[rows] + tokens)
        return np.sort(np.concatenate(found))

    def apply(self, sequences: Array, scores: Array) -> None:
        """Edit `scores`, [rows, vocabulary], for what follows `sequences`, [rows, length]."""
        options = self._options
        if options.repetition_penalty != 1.0:
            _penalize_repeats(sequences, scores, options.repetition_penalty)
        if forced := options.forced_at(sequences.shape[1]):
            scores.fill(-np.inf)
            scores[:, [token for token in forced if token not in options.suppress_tokens]] = 0.0
        else:
            scores.put(self.banned(sequences, scores.shape[1]), -np.inf)
        if options.processors:
            processors = LogitsProcessorList(options.processors)
            scores[:] = processors(torch.tensor(sequences), torch.from_numpy(scores)).numpy()
        if options.do_sample:
            narrow(scores, options)
        if options.renormalize_logits:
            log_softmax(scores)


def _penalize_repeats(sequences: Array, scores: Array, penalty: float) -> None:
    seen = np.take_along_axis(scores, sequences, axis=1)
    np.put_along_axis(scores, sequences, np.where(seen < 0, seen * penalty, seen / penalty), axis=1)


def _completions(sequences: Array, phrases: Array) -> tuple[Array, Array]:
    """(rows, tokens): the last of each phrase, [rows, count, n], whose other tokens end the row."""
    tails = sequences[:, None, sequences.shape[1] - phrases.shape[2] + 1 :]
    rows, matches = np.nonzero((phrases[:, :, :-1] == tails).all(axis=2))
    return rows, phrases[rows, matches, -1]
