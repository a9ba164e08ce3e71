"""Teacher forcing: how likely the model finds given outputs, and what it attends to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array, starts_of
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.request import Prompt
from accel_pipelines.models.builder import Model


class Scores(NamedTuple):
    log_probabilities: Array  # [output tokens]
    # Cross-attention: [layers, heads, output tokens, source tokens]
    attention: Array | None = None


_Result = TypeVar("_Result")
Reduce = Callable[[int, Scores], _Result]  # from an output's index and scores


class ScoringState(DecodeState):
    """For one batch. Each one's `prompt_tokens` come before its output."""

    def __init__(
        self, model: Model, prompts: Sequence[Prompt], outputs: Sequence[Sequence[int]]
    ) -> None:
        slots = sum(p.size + len(o) + 3 * BLOCK for p, o in zip(prompts, outputs, strict=True))
        super().__init__(model, KVCache(model, slots), 1)
        self._sources: list[Tensor] = []
        self._own_prompts, self._outputs = prompts, outputs

    def scores(self) -> Iterator[Scores]:
        prompts, outputs, stack = self._own_prompts, self._outputs, self._model.spec.decoder.stack
        self.add(prompts)
        pairs = zip(prompts, outputs, strict=True)
        read = np.concatenate(
            [[prompt.prompt_tokens[-1], *output[:-1]] for prompt, output in pairs]
        )
        counts = np.array(list(map(len, outputs)))
        if self._sources:
            self._prefill()
            shape = stack.layers, len(read), stack.layer.heads.inner
            self._cross_queries = torch.empty(shape, dtype=torch.float32, device=self._device)
        logits = self.forward(read.astype(np.int64), counts)
        chosen = logits.take(np.arange(len(read)) * logits.width + np.concatenate(outputs))
        each = np.split(chosen - logits.log_sum_exp(), starts_of(counts)[1:-1])
        return map(Scores, each, self._attention(counts.tolist()))

    def _write_source(self, slots: Tensor, source: Tensor) -> None:
        self._sources.append(source.clone())
        super()._write_source(slots, source)

    def _attention(self, counts: list[int]) -> Iterable[Array | None]:
        if self._cross_queries is None:
            return [None] * len(counts)
        stack, lengths = self._model.spec.decoder.stack, [len(p.source) for p in self._own_prompts]
        heads = stack.layer.heads[:2]
        keys = torch.cat(
            [own.unflatten(1, [stack.layers, 2, *heads])[:, :, 0] for own in self._sources]
        )
        queries = self._cross_queries.unflatten(2, heads)
        return (
            torch.einsum("lohd,slhd->lhos", *pair).softmax(3).cpu().numpy()
            for pair in zip(queries.split(counts, 1), keys.split(lengths), strict=True)
        )
