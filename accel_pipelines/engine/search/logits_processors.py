"""Logits processors: penalties, bans and forced tokens, in `generate`'s order."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from transformers import LogitsProcessorList

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.compat import BAD_WORDS_SEE_START_TOKEN
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.search.sequences import Sequences
from accel_pipelines.kernels.output import Logits

_NO_BANS = np.empty(0, np.int64)


class LogitsProcessors:
    def __init__(self, options: SearchOptions) -> None:
        self._options = options
        by_length = defaultdict(list)
        for word in options.bad_words_ids:
            by_length[len(word)].append(word)
        never = [*options.suppress_tokens, *(token for [token] in by_length.pop(1, ()))]
        self._never, self._ends = (
            np.array(never, np.int64),
            np.array(options.eos_token_id, np.int64),
        )
        self._phrases = list(map(np.array, by_length.values()))

    def apply(self, logits: Logits, sequences: Sequences) -> None:
        options = self._options
        if options.repetition_penalty != 1.0:
            _penalize_repeats(logits, sequences, options.repetition_penalty)
        if len(banned := self.force_and_find_bans(logits, sequences)):
            logits.put(banned, -np.inf)
        if options.processors:
            _apply_callers(logits, sequences, options)
        if options.do_sample:
            fewest = options.fewest_to_sample
            logits.truncate(options.temperature, options.top_k, options.top_p, fewest)
        if options.renormalize_logits and not options.argmax_only:
            logits.log_softmax()

    def force_and_find_bans(self, logits: Logits, sequences: Sequences) -> Array:
        """Fill the rows that have a forced token. Returns rising indices of the others' bans."""
        is_forced = self._force(logits, sequences)
        found = [(rows * logits.width + tokens).ravel() for rows, tokens in self._bans(sequences)]
        if not found:
            return _NO_BANS
        banned = np.sort(np.concatenate(found))
        return banned if is_forced is None else banned[~is_forced[banned // logits.width]]

    def _force(self, logits: Logits, sequences: Sequences) -> Array | None:
        options, is_forced = self._options, None
        for forced, length in (
            (options.forced_bos_token_id, 1),
            (options.forced_eos_token_id, sequences.limits - 1),
        ):
            if forced and (due := sequences.lengths == length).any():
                rows = np.flatnonzero(due)
                tokens = np.array([t for t in forced if t not in options.suppress_tokens], np.int64)
                logits.ban_rows(rows)
                logits.put((rows[:, None] * logits.width + tokens).ravel(), 0.0)
                is_forced = due if is_forced is None else is_forced | due
        return is_forced

    def _bans(self, sequences: Sequences) -> Iterator[tuple[Array, Array]]:
        """(rows, tokens), which broadcast."""
        options, (tokens, lengths, _) = self._options, sequences
        if len(self._never):
            yield np.arange(len(lengths))[:, None], self._never
        if options.min_length > 1:
            yield np.flatnonzero(lengths < options.min_length)[:, None], self._ends
        for phrases in self._phrases:
            if (size := phrases.shape[1]) <= tokens.shape[1] + 1:
                rows, last = _completions(
                    tokens, np.broadcast_to(phrases, (len(tokens), *phrases.shape))
                )
                seen = size <= lengths[rows] + BAD_WORDS_SEE_START_TOKEN
                yield rows[seen], last[seen]
        if 0 < (size := options.no_repeat_ngram_size) <= tokens.shape[1]:
            rows, last = _completions(tokens, sliding_window_view(tokens, size, axis=1))
            yield rows[last >= 0], last[last >= 0]


def _completions(tokens: Array, phrases: Array) -> tuple[Array, Array]:
    """(rows, tokens): the last of each phrase, [rows, count, n], whose other tokens end the row."""
    tails = tokens[:, None, tokens.shape[1] - phrases.shape[2] + 1 :]
    rows, matches = np.nonzero((phrases[:, :, :-1] == tails).all(axis=2))
    return rows, phrases[rows, matches, -1]


def _penalize_repeats(logits: Logits, sequences: Sequences, penalty: float) -> None:
    tokens = sequences.tokens
    indices = (np.arange(len(tokens))[:, None] * logits.width + tokens)[tokens >= 0]
    seen = logits.take(indices)
    logits.put(indices, np.where(seen < 0, seen * penalty, seen / penalty))


def _apply_callers(logits: Logits, sequences: Sequences, options: SearchOptions) -> None:
    """They meet one prompt at a time, so no row is padded."""
    scores = logits.tensor()
    tokens = torch.tensor(sequences.tokens, device=scores.device)
    scores.copy_(LogitsProcessorList(options.processors)(tokens, scores))
