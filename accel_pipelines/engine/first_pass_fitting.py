"""Gives a quantised model's output layer a first pass, if a check shows that it holds.

The model makes the hidden states for both, by sampling from random tokens with fixed seeds.

Each kind of CPU draws its own, and t5-small fails the check on about one draw in six, which costs
only speed. Whisper gets none, since its own states are unlike those of speech.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Prompt
from accel_pipelines.engine.search.single import SinglePathSearch
from accel_pipelines.kernels.cpu.gemm.quantization import NIBBLES
from accel_pipelines.kernels.cpu.logits.low_rank import fitted_first_pass
from accel_pipelines.kernels.cpu.on_arrays import PackedTransformer
from accel_pipelines.kernels.cpu.output_layer import CpuOutputLayer
from accel_pipelines.kernels.output import Logits, OutputLayer
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.parallel.pool import parallel_map

_SMALLEST_LAYER, _LEAST_WIDTH = 2**22, 256  # bytes, and inputs
_WIDEST_IN_INT4 = 1024  # That is chosen for its memory, and the fit's grows with the width squared.
_LEAST_SHARE = 1 / 6  # of the bytes that a step reads
_SOURCE_TOKENS, _STEPS = 12, 20
_BATCHES, SEQUENCES = 4, 20  # The last batch is for the check.
_COMMON_TOKENS = 10
_MOST_OPEN = 0.05  # of the rows. Real text may leave several times as many to the whole layer.
_LEAST_VARIETY = 0.03  # of the best tokens
SAMPLING = SearchOptions(start_token=0, max_length=0, do_sample=True, top_k=0)


class RecordingOutputLayer:
    """Implements `OutputLayer` by another, and keeps the hidden states."""

    def __init__(self, output: OutputLayer) -> None:
        self._output, self.table = output, output.table
        self.hidden_states: list[Array] = []

    def prepare_argmax(self) -> None:
        self._output.prepare_argmax()

    def __call__(self, hidden: Values, argmax_only: bool = False) -> Logits:
        self.hidden_states.append(np.array(hidden))
        return self._output(hidden, argmax_only)


def with_first_pass(model: Model, threads: int) -> Model:
    if not would_pay(model):
        return model
    try:
        fitted, holds = fitted_output_layer(model, threads, partial(own_states, model))
    except FloatingPointError:  # Its first use will say so.
        return model
    return replace(model, output_layer=fitted) if holds else model


def fitted_output_layer(
    model: Model, threads: int, states_for: Callable[[int], Array]
) -> tuple[CpuOutputLayer, bool]:
    """With a first pass, and whether that passed the check. `states_for` takes a seed, and
    `threads` change no bit."""
    output = model.output_layer
    assert isinstance(output, CpuOutputLayer)
    layer, table, *_ = output.packed
    *seen, unseen = parallel_map(states_for, range(_BATCHES), threads, 1)
    with torch_threads(1):
        first_pass = fitted_first_pass(table, layer.epilogue[0], np.concatenate(seen))
    fitted = CpuOutputLayer(output.packed._replace(first_pass=first_pass), output.table)
    found, is_open = fitted.first_pass_of(unseen)
    steps = np.array_split(unseen, _STEPS)  # All their scores at once may take 400 MB.
    is_right = found == np.concatenate([output(x).tensor().numpy().argmax(axis=1) for x in steps])
    is_varied = len(set(found)) >= _LEAST_VARIETY * len(found)  # or else it shows nothing
    return fitted, bool(is_varied and is_open.mean() <= _MOST_OPEN and is_right.all())


def would_pay(model: Model) -> bool:
    output, decoder = model.output_layer, model.decoder
    if model.shortlist or model.audio_encoder:
        return False
    if not (isinstance(output, CpuOutputLayer) and isinstance(decoder, PackedTransformer)):
        return False
    layer, table, *_ = output.packed
    size, others = layer.weights.nbytes, decoder.launcher.work_for(0)
    is_large = size >= max(_SMALLEST_LAYER, _LEAST_SHARE * (size + others))
    is_too_wide = layer.scheme == NIBBLES and layer.inputs > _WIDEST_IN_INT4
    return is_large and layer.inputs >= _LEAST_WIDTH and len(table) > 0 and not is_too_wide


def own_states(model: Model, seed: int) -> Array:
    spec, choose, longest = model.spec, np.random.default_rng(seed), model.positions or _STEPS

    def common_tokens(vocabulary: int, count: int) -> Sequence[int]:
        """By Zipf's law, since the lower ids are the more frequent in most vocabularies."""
        ranks = (vocabulary / _COMMON_TOKENS) ** choose.random(min(count, longest))
        return ((ranks - 1) * _COMMON_TOKENS).astype(int).tolist()

    def prompt(index: int) -> Prompt:
        source = common_tokens(spec.encoder.vocabulary, _SOURCE_TOKENS) if spec.encoder else ()
        first = common_tokens(spec.decoder.vocabulary, 1)
        return Prompt(index, source, min(_STEPS, longest) + 1, seed * SEQUENCES + index, first)

    prompts = list(map(prompt, range(SEQUENCES)))
    return sampled_states(model, prompts, SAMPLING, partial(DecodeState, rows=1))


def sampled_states(
    model: Model,
    prompts: Sequence[Prompt],
    options: SearchOptions,
    state_for: Callable[[Model, KVCache], DecodeState],
) -> Array:
    recording, search = RecordingOutputLayer(model.output_layer), SinglePathSearch(options)
    cache = KVCache(model, SEQUENCES * (_SOURCE_TOKENS + _STEPS + 2 * BLOCK))
    state = state_for(replace(model, output_layer=recording), cache)
    search.add(state.add(prompts, search.rows_at_start))
    while search.running:
        search.step(state.forward(search.sequences.tokens[:, -1]))
    return np.concatenate(recording.hidden_states)
