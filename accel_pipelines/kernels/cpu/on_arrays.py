"""Packed layers, which run on NumPy arrays. A model needs no more, so it runs without torch.

torch's dispatch and conversions would also be much of a step's time under the GIL.
"""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu import rowwise
from accel_pipelines.kernels.cpu.launch import (
    NO_RESIDUAL,
    PackedStack,
    StackLauncher,
    launch_linear,
    logits_buffer,
)
from accel_pipelines.kernels.cpu.schedule import StackArrays
from accel_pipelines.kernels.runtime import Values


class PackedPrologue(NamedTuple):
    kind: int
    epsilon: float
    affine: Array
    halves: int  # 2 for a gated activation

    def __call__(self, x: Array) -> Array:
        """In place, so only for a norm."""
        rowwise.prologue_rows(x, self.kind, self.affine, self.epsilon, x)
        return x


class PackedLinear(NamedTuple):
    weights: Array
    epilogue: Array
    affine: Array
    prologue: int
    epsilon: float
    scheme: int
    inputs: int
    outputs: int

    def __call__(self, x: Array) -> Array:
        """The result lies in a buffer that the thread reuses."""
        out = logits_buffer(len(x), self.outputs)
        prologue = self.prologue, self.inputs, self.epsilon, self.scheme
        launch_linear(x, prologue, self.affine, self.weights, self.epilogue, NO_RESIDUAL, out)
        return out


class PackedEmbedding(NamedTuple):
    table: Array
    scale: float
    by_position: Array  # [positions or 0, width]
    first: int
    unpositioned_token: int


class PackedDecoder(NamedTuple):
    """As the decoding loop takes it."""

    embedding: PackedEmbedding
    first: PackedPrologue
    phases: Array
    stack: StackArrays
    rotaries: Array
    last: PackedPrologue


_NO_NORM = PackedPrologue(0, 0.0, np.empty((0, 0), np.float32), 1)


class PackedTransformer:
    """Implements `Forward`."""

    def __init__(
        self,
        embedding: PackedEmbedding,
        first: PackedPrologue | None,
        stack: PackedStack,
        last: PackedPrologue | PackedLinear | None,
    ) -> None:
        self.embedding, self.first, self.stack, self.last = embedding, first, stack, last
        self.launcher = StackLauncher(stack)

    def for_steps(self) -> PackedDecoder:
        assert not isinstance(self.last, PackedLinear)
        first, last, launcher = self.first or _NO_NORM, self.last or _NO_NORM, self.launcher
        return PackedDecoder(
            self.embedding, first, launcher.phases, launcher.stack, self.stack.rotaries, last
        )

    def __call__(
        self,
        batch: Batch,
        cache: Values = None,
        output_rows: Array | None = None,
        cross_queries: Values = None,
        states: Values = None,
    ) -> Array:
        x = np.empty((len(batch.tokens), self.embedding.by_position.shape[1]), np.float32)
        rowwise.embed(batch.tokens, batch.positions, *self.embedding, x)
        x = self.first(x) if self.first else x
        x = self.launcher.layers(x, batch, output_rows, cross_queries, cache, cache, states)
        return self.last(x) if self.last else x
