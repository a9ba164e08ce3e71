"""Bans, penalties and forced tokens, applied to one step's scores in `generate`'s order."""

from collections import defaultdict

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from transformers import LogitsProcessorList

from accel_pipelines.compat import BAD_WORDS_SEE_START_TOKEN
from accel_pipelines.kernels.jit import Array
from accel_pipelines.kernels.scores import log_softmax
from accel_pipelines.seq2seq.options import SearchOptions
from accel_pipelines.seq2seq.search.sampling import narrow


class Rules:
    def __init__(self, options: SearchOptions) -> None:
        self._options = options
        by_length = defaultdict(list)
        for word in options.bad_words_ids:
            by_length[len(word)].append(word)
        self._bad_words = [np.array(words) for words in by_length.values()]

    def apply(self, sequences: Array, scores: Array) -> None:
        """Edit `scores`, [rows, vocabulary], for what follows `sequences`, [rows, length]."""
        options, length = self._options, sequences.shape[1]
        if options.repetition_penalty != 1.0:
            _penalize_repeats(sequences, scores, options.repetition_penalty)
        if 0 < options.no_repeat_ngram_size <= length:
            ngrams = sliding_window_view(sequences, options.no_repeat_ngram_size, axis=1)
            _ban_completions(sequences, scores, ngrams)
        for words in self._bad_words:
            if words.shape[1] <= length + BAD_WORDS_SEE_START_TOKEN:
                every_row = np.broadcast_to(words, (len(scores), *words.shape))
                _ban_completions(sequences, scores, every_row)
        if length < options.min_length:
            scores[:, list(options.eos_token_id)] = -np.inf
        for forced, at_length in (
            (options.forced_bos_token_id, 1),
            (options.forced_eos_token_id, options.max_length - 1),
        ):
            if forced and length == at_length:
                scores.fill(-np.inf)
                scores[:, list(forced)] = 0.0
        if options.suppress_tokens:
            scores[:, list(options.suppress_tokens)] = -np.inf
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


def _ban_completions(sequences: Array, scores: Array, phrases: Array) -> None:
    """Ban the last token of each phrase, [rows, count, n], whose other tokens end the row."""
    tails = sequences[:, None, sequences.shape[1] - phrases.shape[2] + 1 :]
    rows, matches = np.nonzero((phrases[:, :, :-1] == tails).all(axis=2))
    scores[rows, phrases[rows, matches, -1]] = -np.inf
