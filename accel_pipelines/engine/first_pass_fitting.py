"""Gives a quantised model's output layer a first pass, if a check shows that it holds.

The model makes the hidden states for both, by sampling from random tokens with fixed seeds.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.config import DEFAULT_CONFIG
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Prompt
from accel_pipelines.engine.search.single import SinglePathSearch
from accel_pipelines.kernels.cpu.logits.low_rank import fitted_first_pass
from accel_pipelines.kernels.cpu.output_layer import CpuOutputLayer
from accel_pipelines.kernels.output import Logits
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.parallel.pool import parallel_map

_SMALLEST_LAYER = 2**22  # bytes
_LEAST_SHARE = 1 / 8  # of the bytes that a step reads
_SOURCE_TOKENS, _STEPS = 12, 20
_BATCHES, _PROMPTS = 4, 20  # The last batch is for the check.
_COMMON_TOKENS = 10
_MOST_OPEN = 0.1  # of the rows. Real text leaves several times as many to the whole layer.


class _RecordingState(DecodeState):
    hidden_states: list[Array]

    def _logits(self, hidden: Values, sequence_ids: Array, argmax_only: bool) -> Logits:
        self.hidden_states.append(hidden.copy())
        return super()._logits(hidden, sequence_ids, argmax_only)


def with_first_pass(model: Model, threads: int) -> Model:
    """The same for any number of `threads`."""
    output = model.output_layer
    if not isinstance(output, CpuOutputLayer) or not _would_pay(model, output):
        return model
    layer, table, *_ = output.packed
    try:
        *seen, unseen = parallel_map(lambda n: _own_states(model, n), range(_BATCHES), threads, 1)
    except FloatingPointError:  # Its first use will say so.
        return model
    with torch_threads(1):
        first_pass = fitted_first_pass(table, layer.epilogue[0], np.concatenate(seen))
    fitted = CpuOutputLayer(output.packed._replace(first_pass=first_pass), output.table)
    expected, (found, is_open) = output(unseen).argmax(), fitted.first_pass_of(unseen)
    holds = is_open.mean() <= _MOST_OPEN and np.array_equal(found[~is_open], expected[~is_open])
    return replace(model, output_layer=fitted) if holds else model


def _would_pay(model: Model, output: CpuOutputLayer) -> bool:
    """Whisper's own states would need speech."""
    size, decoder = output.packed.layer.weights.nbytes, getattr(model.decoder, "launcher", None)
    if not len(output.packed.table) or model.shortlist or model.audio_encoder or decoder is None:
        return False
    return bool(size >= max(_SMALLEST_LAYER, _LEAST_SHARE * (size + decoder.work_for(0))))


def _own_states(model: Model, seed: int) -> Array:
    spec, choose = model.spec, np.random.default_rng(seed)
    longest = (model.positions or _STEPS + 1) - 1

    def common_tokens(vocabulary: int, count: int) -> Sequence[int]:
        """By Zipf's law, since the lower ids are the more frequent in most vocabularies."""
        ranks = (vocabulary / _COMMON_TOKENS) ** choose.random(count) * _COMMON_TOKENS
        return (ranks - _COMMON_TOKENS).astype(int).tolist()

    prompts = [
        Prompt(
            index,
            common_tokens(spec.encoder.vocabulary, min(_SOURCE_TOKENS, longest))
            if spec.encoder
            else (),
            min(_STEPS, longest) + 1,
            seed * _PROMPTS + index,
            common_tokens(spec.decoder.vocabulary, 1),
        )
        for index in range(_PROMPTS)
    ]
    cache = KVCache(model, _PROMPTS * (_SOURCE_TOKENS + _STEPS + 2 * BLOCK))
    state = _RecordingState(model, cache, 1, DEFAULT_CONFIG)
    state.hidden_states = []
    search = SinglePathSearch(SearchOptions(0, 0, do_sample=True, top_k=0))
    search.add(state.add(prompts))
    while search.running:
        search.step(state.forward(search.sequences.tokens[:, -1]))
    return np.concatenate(state.hidden_states)
