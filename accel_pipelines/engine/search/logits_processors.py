"""Logits processors in `generate`'s order: penalties, bans, forced tokens and Whisper's times."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.audio import TimestampRule
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.search.sequences import Sequences
from accel_pipelines.kernels.output import Edits, Logits, apply_edits, no_edits


def _apply_timestamp_rule(logits: Logits, sequences: Sequences, rule: TimestampRule) -> None:
    tokens, new, first = sequences.tokens, sequences.lengths - sequences.prompt_lengths, rule.first
    is_time = (tokens >= first) & (np.arange(tokens.shape[1], 0, -1) <= new[:, None])
    has_opened = is_time[:, -1] & ((new < 2) | is_time[:, -min(2, tokens.shape[1])])
    has_closed = is_time[:, -1] & ~has_opened  # The next segment may open at that very time.
    earliest = np.where(is_time, tokens, first - 1).max(axis=1) + ~has_closed
    zero, end = np.zeros_like(new), np.full_like(new, logits.width)

    logits.ban_ranges(zero + first - 1, np.where(has_opened, end, earliest))
    logits.ban_ranges(zero, np.where(new == 0, first, has_closed * rule.end_token))
    if rule.latest_start is not None and not new.all():
        logits.ban_ranges(np.where(new == 0, first + rule.latest_start + 1, end), end)
    if rule.prefers_times:
        logits.ban_ranges(zero, first * (logits.log_sum_exp(first) > logits.maximum(first)))


_NO_BANS = np.empty(0, np.int64)


class LogitsProcessors:
    def __init__(self, options: SearchOptions) -> None:
        self._options = options
        words = [word for word in options.bad_words_ids if len(word) > 1]
        never = [*options.suppress_tokens, *(w[0] for w in options.bad_words_ids if len(w) == 1)]
        self._never, self._ends, self._never_first = (
            np.array(tokens, np.int64)
            for tokens in (never, options.eos_token_id, options.begin_suppress_tokens)
        )
        self._forced_last = np.array(options.forced_eos_token_id, np.int64)
        self._phrases = [phrases for phrases, _ in _by_length([(word, 0.0) for word in words])]
        self._biased = _by_length(options.sequence_bias)

    def apply(self, logits: Logits, sequences: Sequences) -> None:
        options = self._options
        apply_edits(logits, self.edits(sequences, logits.width))
        if options.speech and options.speech.timestamps:
            _apply_timestamp_rule(logits, sequences, options.speech.timestamps)
        if options.processors:
            _apply_callers(logits, sequences, options)
        if options.do_sample:
            logits.truncate(options.truncation)
        if options.renormalize_logits:
            logits.log_softmax()

    def edits(self, sequences: Sequences, width: int) -> Edits:
        """Of all the processors that name their tokens."""

        def flat(pairs: Iterable[tuple[Array, Array]]) -> Array:
            return np.concatenate([_NO_BANS, *((r * width + t).ravel() for r, t in pairs)])

        count, penalty = len(sequences.lengths), self._options.repetition_penalty
        (is_forced, forced), biased = self._forced(sequences), list(self._biases(sequences))
        banned, lifted, repeated = (
            flat(self._bans(sequences)),
            flat(b[:2] for b in biased),
            _NO_BANS,
        )
        if penalty != 1.0:
            rows, places = np.nonzero(sequences.tokens >= 0)
            repeated = flat([(rows, sequences.tokens[rows, places])])
        named = np.concatenate([banned, lifted, repeated])
        if not len(named) and not is_forced.any():
            return no_edits(count)
        indices = np.unique(named)
        values = np.concatenate([_NO_BANS, *(own for *_, own in biased)])
        biases = np.bincount(indices.searchsorted(lifted), values, len(indices)).astype(np.float32)
        biases[indices.searchsorted(banned)] = -np.inf
        penalties = np.ones_like(biases)
        penalties[indices.searchsorted(repeated)] = penalty
        if is_forced.any():
            free = ~is_forced[indices // width]
            before, indices = indices[free], np.union1d(indices[free], flat([forced]))
            kept, places = (biases[free], penalties[free]), indices.searchsorted(before)
            biases, penalties = np.ones((2, len(indices)), np.float32)
            biases[places], penalties[places] = kept
        starts = indices.searchsorted(np.arange(count + 1) * width)
        return Edits(starts, indices % width, biases, penalties, is_forced)

    def _forced(self, sequences: Sequences) -> tuple[Array, tuple[Array, Array]]:
        """Whether each row is, and (rows, tokens) of what those may have."""
        first, last, lengths = sequences.forced_first, self._forced_last, sequences.lengths
        is_last = (lengths == sequences.limits - 1) & bool(last.size)
        is_first = (lengths == 1) & bool(first.size) & ~is_last
        if not (is_forced := is_first | is_last).any():
            return is_forced, (_NO_BANS, _NO_BANS)
        tokens = np.hstack(
            [np.where(is_first[:, None], first, -1), np.where(is_last[:, None], last, -1)]
        )
        rows, places = np.nonzero((tokens >= 0) & ~np.isin(tokens, self._options.suppress_tokens))
        return is_forced, (rows, tokens[rows, places])

    def _bans(self, sequences: Sequences) -> Iterator[tuple[Array, Array]]:
        """(rows, tokens), which broadcast."""
        options, (tokens, lengths, _, prompt_lengths, _, sources, *_) = self._options, sequences
        if len(self._never):
            yield np.arange(len(lengths))[:, None], self._never
        if len(self._never_first):
            first = prompt_lengths + ((prompt_lengths == 1) & bool(options.forced_bos_token_id))
            yield np.flatnonzero(lengths == first)[:, None], self._never_first
        if options.min_length > 1 or options.min_new_tokens:
            shortest = np.maximum(options.min_length, prompt_lengths + options.min_new_tokens)
            yield np.flatnonzero(lengths < shortest)[:, None], self._ends
        for phrases in self._phrases:
            rows, matches = _begun_phrases(sequences, phrases, self._options)
            yield rows, phrases[matches, -1]
        for text, size in (
            (tokens, options.no_repeat_ngram_size),
            (sources, options.encoder_no_repeat_ngram_size),
        ):
            if 0 < size <= min(text.shape[1], tokens.shape[1] + 1):
                ngrams = sliding_window_view(text, size, axis=1)
                rows, matches = _completions(tokens, ngrams)
                is_real = ngrams[rows, matches].min(axis=1) >= 0
                yield rows[is_real], ngrams[rows, matches, -1][is_real]

    def _biases(self, sequences: Sequences) -> Iterator[tuple[Array, Array, Array]]:
        """(rows, tokens, values)"""
        for phrases, values in self._biased:
            rows, matches = _begun_phrases(sequences, phrases, self._options)
            yield rows, phrases[matches, -1], values[matches]


def _by_length(phrases: Sequence[tuple[Sequence[int], float]]) -> list[tuple[Array, Array]]:
    """Those of each length as an array, with their values."""
    groups = defaultdict(list)
    for phrase, value in phrases:
        groups[len(phrase)].append((phrase, value))
    return [
        (np.array([p for p, _ in own]), np.array([v for _, v in own])) for own in groups.values()
    ]


def _begun_phrases(
    sequences: Sequences, phrases: Array, options: SearchOptions
) -> tuple[Array, Array]:
    """(rows, indices) of the `phrases`, [count, n], that lack only their last token."""
    tokens, size = sequences.tokens, phrases.shape[1]
    if size > tokens.shape[1] + 1:
        return _NO_BANS, _NO_BANS
    rows, matches = _completions(tokens, phrases[None])
    seen = size <= sequences.lengths[rows] + options.phrases_see_start_token
    return rows[seen], matches[seen]


def _completions(tokens: Array, phrases: Array) -> tuple[Array, ...]:
    """(rows, indices) of the `phrases`, [rows or 1, count, n], whose first tokens end the row."""
    tails = tokens[:, None, tokens.shape[1] - phrases.shape[2] + 1 :]
    return np.nonzero((phrases[:, :, :-1] == tails).all(axis=2))


class AllowedOutputs:
    """A logits processor that allows only these outputs. Their last token, the end, is free."""

    def __init__(self, outputs: Iterable[tuple[int, ...]]) -> None:
        self._outputs = list(outputs)

    def apply(self, logits: Logits, rows: Array) -> None:
        allowed = self._next(rows.tolist())
        indices = np.array([row * logits.width + token for row, token in allowed], np.int64)
        scores = np.where(list(allowed.values()), np.float32(0), logits.take(indices))
        logits.ban_rows(np.arange(len(rows)))
        logits.put(indices, scores)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        """As `generate` calls it."""
        kept = scores.new_full(scores.shape, -np.inf)
        for place, is_last in self._next(input_ids.tolist()).items():
            kept[place] = 0.0 if is_last else scores[place]
        return kept

    def _next(self, rows: list[list[int]]) -> dict[tuple[int, int], bool]:
        """Each row with a token that may follow it, and whether that is the last."""
        return {
            (row, output[len(written)]): len(written) + 1 == len(output)
            for row, (_, *written) in enumerate(rows)
            for output in self._outputs
            if len(written) < len(output) and list(output[: len(written)]) == written
        }


def _apply_callers(logits: Logits, sequences: Sequences, options: SearchOptions) -> None:
    """They meet one prompt at a time, so no row is padded."""
    rows = sequences.tokens[:, -sequences.lengths[0] :]
    match options.processors:
        case [AllowedOutputs() as allowed]:
            return allowed.apply(logits, rows)
    import torch
    from transformers import LogitsProcessorList

    scores = logits.tensor()
    tokens = torch.tensor(rows, device=scores.device)
    scores.copy_(LogitsProcessorList(options.processors)(tokens, scores))
