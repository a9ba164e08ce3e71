"""Bans, penalties and forced tokens in operations that XLA compiles. Import TensorFlow first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from accel_pipelines.engine.options import SearchOptions


def applied(options: SearchOptions, sequences: Any, length: Any, scores: Any) -> Any:
    """`scores`, [rows, vocabulary], for what follows the first `length` tokens of `sequences`."""

    def among(tokens: Sequence[int]) -> Any:
        return tf.constant(np.isin(np.arange(scores.shape[1]), tokens))

    written = tf.range(sequences.shape[1]) < length
    if (penalty := options.repetition_penalty) != 1.0:
        lowered = tf.where(scores < 0, scores * penalty, scores / penalty)
        scores = tf.where(_marked(sequences, written[None], scores), lowered, scores)
    if options.no_repeat_ngram_size:
        repeats = _ends_a_repeat(sequences, length, options.no_repeat_ngram_size)
        scores = tf.where(_marked(sequences, repeats & written, scores), -np.inf, scores)
    for word in options.bad_words_ids:
        tail = _last(sequences, length, len(word) - 1)
        begun = tf.reduce_all(tail == tf.constant(word[:-1], tf.int32), axis=1) & (
            length >= len(word)
        )
        scores = tf.where(begun[:, None] & among(word[-1:]), -np.inf, scores)
    if options.min_length:
        too_early = among(options.eos_token_id) & (length < options.min_length)
        scores = tf.where(too_early, -np.inf, scores)
    for forced, at_length in (
        (options.forced_bos_token_id, 1),
        (options.forced_eos_token_id, options.max_length - 1),
    ):
        if forced:
            only = tf.where(among(forced), 0.0, -np.inf)
            scores = tf.where(tf.equal(length, at_length), only, scores)
    if options.suppress_tokens:
        scores = tf.where(among(options.suppress_tokens), -np.inf, scores)
    return tf.nn.log_softmax(scores) if options.renormalize_logits else scores


def _last(sequences: Any, length: Any, count: int) -> Any:
    return tf.gather(sequences, tf.maximum(length - count + tf.range(count), 0), axis=1)


def _ends_a_repeat(sequences: Any, length: Any, size: int) -> Any:
    """Which places follow the same `size - 1` tokens as the next one does."""
    room, tail = sequences.shape[1], _last(sequences, length, size - 1)
    matches = tf.broadcast_to(tf.range(room) >= size - 1, sequences.shape)
    for back in range(1, size):
        matches &= tf.roll(sequences, back, axis=1) == tail[:, size - 1 - back, None]
    return matches


def _marked(sequences: Any, places: Any, scores: Any) -> Any:
    """Which tokens stand at those places, as [rows, vocabulary]."""
    rows = tf.broadcast_to(tf.range(sequences.shape[0])[:, None], sequences.shape)
    marks = tf.cast(tf.broadcast_to(places, sequences.shape), tf.int32)
    return tf.scatter_nd(tf.stack([rows, sequences], axis=2), marks, scores.shape) > 0
