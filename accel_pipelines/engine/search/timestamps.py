"""Whisper's timestamp rule: a segment lies between two times, and times never go back."""

import numpy as np

from accel_pipelines.engine.audio import TimestampRule
from accel_pipelines.engine.search.sequences import Sequences
from accel_pipelines.kernels.output import Logits


def apply_timestamp_rule(logits: Logits, sequences: Sequences, rule: TimestampRule) -> None:
    tokens, new, first = sequences.tokens, sequences.lengths - sequences.given, rule.first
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
