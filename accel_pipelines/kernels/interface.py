"""The interface of a back end."""

from typing import Protocol

import torch
from torch import nn

from accel_pipelines.kernels.descriptions import Activation, Linear, Norm, Positions, Stack, Weight
from accel_pipelines.kernels.output import OutputLayer
from accel_pipelines.kernels.runtime import Forward, Runtime, Values


class Kernels(Protocol):
    """Makes scriptable modules, with their own copies of the weights.

    Activations are float32 [entries, width] between all of them.
    """

    device: torch.device
    is_cacheable: bool  # whether all that it makes is arrays and plain values

    @property
    def runtime(self) -> Runtime: ...

    def norm(self, norm: Norm) -> nn.Module: ...

    def activation(self, activation: Activation) -> nn.Module: ...

    def linear(self, linear: Linear) -> nn.Module:
        """(x, residual=None)"""

    def table(self, weight: Weight) -> Values:
        """[tokens, width], in the form that `embedding` reads."""

    def embedding(
        self, table: Values, width: int, scale: float, positions: Positions | None
    ) -> nn.Module:
        """(tokens, positions)"""

    def output_layer(self, linear: Linear) -> OutputLayer: ...

    def stack(self, stack: Stack) -> nn.Module:
        """(x, batch), and optionally (self_kv, cross_kv, output_rows, cross_queries, states).

        `output_rows` are the entries whose results are wanted, if not all. `cross_queries`,
        [layers, entries, inner], is to be filled. `states` is [count, *`Stack.state_shape`].
        """

    def on_host(
        self, embedding: nn.Module, first: nn.Module, stack: nn.Module, last: nn.Module, /
    ) -> Forward | None:
        """These modules in one function without torch, if it has that."""
