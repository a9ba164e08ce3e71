"""Fused modules as functions of NumPy arrays, for encoding and for the steps of decoding.

torch's dispatch and conversions would be much of their time under the GIL.
"""

import numpy as np
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu import rowwise
from accel_pipelines.kernels.cpu.fused_stack import FusedStack
from accel_pipelines.kernels.cpu.launch import NO_RESIDUAL, launch_linear, logits_buffer
from accel_pipelines.kernels.cpu.layers import FusedEmbedding, FusedLinear, FusedPrologue
from accel_pipelines.kernels.cpu.ops import launcher_of


class _ArrayNorm:
    """In place. Any other module stands for no norm."""

    def __init__(self, norm: nn.Module) -> None:
        self._arguments = None
        if isinstance(norm, FusedPrologue):
            self._arguments = norm.kind, norm.affine.numpy(), norm.epsilon

    def __call__(self, x: Array) -> Array:
        if self._arguments:
            rowwise.prologue_rows(x, *self._arguments, x)
        return x


class ArrayTransformer:
    """Implements `HostTransformer`."""

    def __init__(
        self, embedding: FusedEmbedding, first: nn.Module, stack: FusedStack, last: nn.Module
    ) -> None:
        """`first` is a norm, and `last` a norm or a linear layer."""
        self._embedding = (
            embedding.table.numpy(), embedding.scale, embedding.by_position.numpy(),
            embedding.first, embedding.unpositioned_token,
        )  # fmt: skip
        self._width = embedding.by_position.shape[1]
        self._first, self._no_cache = _ArrayNorm(first), stack.no_cache.numpy()
        self._last = ArrayLinear(last) if isinstance(last, FusedLinear) else _ArrayNorm(last)
        self._stack = launcher_of(
            stack.schedule, stack.weights, stack.vectors, stack.heads, stack.bias, stack.rotaries
        )

    def __call__(
        self,
        batch: Batch,
        cache: Tensor | None = None,
        output_rows: Array | None = None,
        cross_queries: Tensor | None = None,
    ) -> Array:
        x = np.empty((len(batch.tokens), self._width), np.float32)
        kv = self._no_cache if cache is None else cache.numpy()
        rowwise.embed(batch.tokens, batch.positions, *self._embedding, x)
        queries = None if cross_queries is None else cross_queries.numpy()
        return self._last(self._stack.layers(self._first(x), batch, output_rows, queries, kv, kv))


class ArrayLinear:
    """A `FusedLinear`, whose result lies in a buffer that the thread reuses."""

    def __init__(self, layer: FusedLinear) -> None:
        prologue = layer.prologue, layer.inputs, layer.epsilon, layer.rotation
        arrays = layer.affine.numpy(), layer.weights.numpy(), layer.epilogue.numpy()
        self._outputs, self._arguments = layer.outputs, (prologue, *arrays)

    def __call__(self, hidden: Array) -> Array:
        out = logits_buffer(len(hidden), self._outputs)
        launch_linear(hidden, *self._arguments, NO_RESIDUAL, out)
        return out
