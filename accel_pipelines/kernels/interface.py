"""The interface of a back end."""

from typing import Protocol

import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import (
    Activation,
    CacheShape,
    Heads,
    Linear,
    Norm,
    Positions,
    Stack,
    Weight,
)
from accel_pipelines.kernels.output import OutputLayer


class HostTransformer(Protocol):
    def __call__(
        self,
        batch: Batch,
        cache: Tensor | None = None,
        output_rows: Array | None = None,
        cross_queries: Tensor | None = None,
    ) -> Array:
        """The last module's result. A linear layer's holds until the thread's next logits."""


class Kernels(Protocol):
    """Makes scriptable modules, with their own copies of the weights.

    Activations are float32 [entries, width] between all of them.
    """

    device: torch.device

    def norm(self, norm: Norm) -> nn.Module: ...

    def activation(self, activation: Activation) -> nn.Module: ...

    def linear(self, linear: Linear) -> nn.Module:
        """(x, residual=None)"""

    def table(self, weight: Weight) -> Tensor:
        """[tokens, width], in the form that `embedding` reads."""

    def embedding(
        self, table: Tensor, width: int, scale: float, positions: Positions | None
    ) -> nn.Module:
        """(tokens, positions)"""

    def output_layer(self, linear: Linear) -> OutputLayer: ...

    def stack(self, stack: Stack) -> nn.Module:
        """(x, batch, self_kv, cross_kv, output_rows, cross_queries), the last four optional.

        `output_rows` are the entries whose results are wanted, if not all. `cross_queries`,
        [layers, entries, inner], is to be filled.
        """

    def on_host(
        self, embedding: nn.Module, first: nn.Module, stack: nn.Module, last: nn.Module, /
    ) -> HostTransformer | None:
        """These modules in one function without torch, if it has that."""

    def slot_bytes(self, shape: CacheShape) -> int: ...

    def empty_cache(self, shape: CacheShape, slots: int) -> Tensor:
        """[layers, 2, `slots` or more, width]: keys, and then values."""

    def write_cache(self, cache: Tensor, heads: Heads, slots: Tensor, source: Tensor) -> None:
        """`source` is [entries, layers * 2 * kv_inner], and `slots` has each entry's."""
