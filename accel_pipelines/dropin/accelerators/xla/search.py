"""Greedy and beam search as one XLA program, with `generate`'s results. Import TensorFlow first."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from accel_pipelines.engine.options import SearchOptions


def _applied(options: SearchOptions, sequences: Any, length: Any, scores: Any) -> Any:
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


_DEAD = -1e9  # `generate`'s score for a beam that only fills a place
_CACHE = ("past_key_values", "decoder_attention_mask")
_State = dict[str, Any]


def search(model: Any, options: SearchOptions, room: int, inputs: Mapping[str, Any]) -> _State:
    """Each sentence's `sequences`, `lengths` and `scores`, unless it is still `going` at `room`."""
    sentences, beams = inputs["input_ids"].shape[0], options.num_beams
    encoded = model.get_encoder()(**inputs, return_dict=True, training=False)
    source = {
        "encoder_outputs": type(encoded)(tf.repeat(encoded.last_hidden_state, beams, axis=0)),
        "attention_mask": tf.repeat(inputs["attention_mask"], beams, axis=0),
    }

    def step(length: Any, cache: _State, state: _State) -> tuple[Any, _State, _State]:
        running = tf.reshape(state["running"], [-1, room])
        newest = tf.gather(running, length - 1, axis=1)[:, None]
        arguments = model.prepare_inputs_for_generation(newest, use_cache=True, **source, **cache)
        outputs = model(**arguments, return_dict=True, training=False)
        cache = model._update_model_kwargs_for_xla_generation(
            outputs, dict(cache), length + 1, room, sentences * beams, is_encoder_decoder=True
        )
        cache, logits = {name: cache[name] for name in _CACHE}, outputs.logits[:, -1]
        if beams == 1:
            return length + 1, cache, _greedy(options, length, state, running, logits)
        state, parents = _beam(options, length, state, running, logits)
        # The beams of a sentence share their cross-attention keys and values.
        cache["past_key_values"] = tuple(
            (*(tf.gather(each, parents) for each in layer[:2]), *layer[2:])
            for layer in cache["past_key_values"]
        )
        return length + 1, cache, state

    first = tf.fill([sentences, beams, room], options.start_token)
    state = {
        "running": first,
        "totals": tf.tile([[0.0] + [_DEAD] * (beams - 1)], [sentences, 1]),
        "going": tf.ones([sentences], tf.bool),
        "sequences": first,
        "lengths": tf.ones([sentences, beams], tf.int32),
        "scores": tf.fill([sentences, beams], _DEAD),
    }
    _, cache, state = step(1, {}, state)  # The first step makes the cache.
    _, _, state = tf.while_loop(
        lambda length, _, state: (length < room) & tf.reduce_any(state["going"]),
        step,
        (tf.constant(2), cache, state),
    )
    return {name: state[name] for name in ("going", "sequences", "lengths", "scores")}


def _extended(sequences: Any, length: Any, tokens: Any) -> Any:
    return tf.where(tf.range(sequences.shape[-1]) == length, tokens[..., None], sequences)


def _ends(options: SearchOptions, length: Any, tokens: Any) -> Any:
    is_end = tf.reduce_any(tokens[..., None] == tf.constant(options.eos_token_id, tf.int32), -1)
    return is_end | (length + 1 >= options.max_length)


def _greedy(
    options: SearchOptions, length: Any, state: _State, running: Any, logits: Any
) -> _State:
    scores = _applied(options, running, length, logits)
    tokens, going = tf.argmax(scores, 1, tf.int32)[:, None], state["going"][:, None]
    sequences = _extended(state["running"], length, tokens)
    totals = state["totals"]
    if options.with_scores:
        totals += tf.where(going, tf.reduce_max(tf.nn.log_softmax(scores), 1, keepdims=True), 0.0)
    lengths = state["lengths"] + tf.cast(going, tf.int32)
    return {
        "running": sequences,
        "totals": totals,
        "going": (going & ~_ends(options, length, tokens))[:, 0],
        "sequences": sequences,
        "lengths": lengths,
        "scores": totals / tf.cast(lengths - 1, tf.float32),
    }


def _beam(
    options: SearchOptions, length: Any, state: _State, running: Any, logits: Any
) -> tuple[_State, Any]:
    """The new state, and the row that each row continues."""
    sentences, beams = state["totals"].shape
    scores = _applied(options, running, length, tf.nn.log_softmax(logits))
    joint = tf.reshape(scores + tf.reshape(state["totals"], [-1, 1]), [sentences, -1])
    values, picks = tf.math.top_k(joint, max(2, 1 + len(options.eos_token_id)) * beams)
    parents, tokens = picks // scores.shape[1], picks % scores.shape[1]
    paths = _extended(_rows(state["running"], parents), length, tokens)
    ended, divisor = (
        _ends(options, length, tokens),
        tf.cast(length, tf.float32) ** options.length_penalty,
    )

    counts = ended[:, :beams] & state["going"][:, None]
    offered = tf.where(counts, tf.maximum(values[:, :beams] / divisor, _DEAD), 2 * _DEAD)
    best, kept = tf.math.top_k(tf.concat([state["scores"], offered], 1), beams)
    lengths = tf.concat([state["lengths"], tf.fill([sentences, beams], length + 1)], 1)

    totals, ranks = tf.math.top_k(values + tf.where(ended, _DEAD, 0.0), beams)
    if options.early_stopping == "never" and options.length_penalty > 0:
        divisor = (options.max_length - 1) ** options.length_penalty
    hopeful = (totals[:, 0] / divisor > best[:, -1]) & (totals[:, 0] > _DEAD)
    if options.early_stopping is True:
        hopeful &= best[:, -1] <= _DEAD
    return {
        "running": _rows(paths, ranks),
        "totals": totals,
        "going": state["going"] & hopeful & (length + 1 < options.max_length),
        "sequences": _rows(tf.concat([state["sequences"], paths[:, :beams]], 1), kept),
        "lengths": _rows(lengths, kept),
        "scores": best,
    }, tf.reshape(_rows(parents, ranks) + beams * tf.range(sentences)[:, None], [-1])


def _rows(values: Any, indices: Any) -> Any:
    return tf.gather(values, indices, batch_dims=1)
