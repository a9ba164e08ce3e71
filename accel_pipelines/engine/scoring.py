"""Teacher forcing: how likely the model finds given outputs, and what it attends to.

The kernels keep no attention weights, so each layer's cross-attention queries are copied out.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from accel_pipelines.common.arrays import Array, starts_of
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.request import Prompt
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model


class Scores(NamedTuple):
    log_probabilities: Array  # [output tokens]
    # Cross-attention: [layers, heads, output tokens, source tokens]
    attention: Array | None = None


_Result = TypeVar("_Result")
Reduce = Callable[[int, Scores], _Result]  # from an output's index and scores


class ScoringState(DecodeState):
    """For one batch. Each one's `prompt_tokens` come before its output."""

    def __init__(
        self,
        model: Model,
        prompts: Sequence[Prompt],
        outputs: Sequence[Sequence[int]],
        config: EngineConfig,
    ) -> None:
        slots = sum(p.size + len(o) + 3 * BLOCK for p, o in zip(prompts, outputs, strict=True))
        super().__init__(model, KVCache(model, slots), 1, config)
        self._source_keys: list[Array] = []
        self._own_prompts, self._outputs = prompts, outputs

    def scores(self) -> Iterator[Scores]:
        prompts, outputs = self._own_prompts, self._outputs
        self.add(prompts)
        pairs = zip(prompts, outputs, strict=True)
        read = np.concatenate(
            [[prompt.prompt_tokens[-1], *output[:-1]] for prompt, output in pairs]
        )
        counts = np.array(list(map(len, outputs)))
        if self._source_keys:
            self._prefill()
            layers, heads = self._model.cross_attention
            self._cross_queries = self._model.runtime.empty(layers, len(read), heads.inner)
        logits = self.forward(read.astype(np.int64), counts)
        chosen = logits.take(np.arange(len(read)) * logits.width + np.concatenate(outputs))
        each = np.split(chosen - logits.log_sum_exp(), starts_of(counts)[1:-1])
        return map(Scores, each, self._attention(counts))

    def _write_source(self, slots: Array, source: Values) -> None:
        layers, heads = self._model.cross_attention
        by_head = source.reshape(len(slots), layers, 2, *heads[:2])
        self._source_keys.append(self._model.runtime.fetch(by_head[:, :, 0]).copy())
        super()._write_source(slots, source)

    def _attention(self, counts: Array) -> Iterable[Array | None]:
        if self._cross_queries is None:
            return [None] * len(counts)
        queries = self._model.runtime.fetch(self._cross_queries)
        heads = self._model.cross_attention[1][:2]
        queries = queries.reshape(*queries.shape[:2], *heads).transpose(0, 2, 1, 3)
        keys = np.concatenate(self._source_keys).transpose(1, 2, 3, 0)
        lengths = [len(prompt.source) for prompt in self._own_prompts]
        own_queries = np.split(queries, np.cumsum(counts)[:-1], axis=2)
        return map(_attention_weights, own_queries, np.split(keys, np.cumsum(lengths)[:-1], axis=3))


def _attention_weights(queries: Array, keys: Array) -> Array:
    """From [layers, heads, output tokens, head size] and [layers, heads, head size, source]."""
    scores = queries @ keys
    weights = np.exp(scores - scores.max(axis=3, keepdims=True))
    return weights / weights.sum(axis=3, keepdims=True)
