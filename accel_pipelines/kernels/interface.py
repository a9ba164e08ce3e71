"""The interface of a back end, and the descriptions that its layers are made from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Layer = Sequence[Any]  # its blocks, each a `layers.stack.Projections`


class Prologue(IntEnum):
    """What happens to each row on its way into a linear layer."""

    NONE = 0
    RMS_NORM = 1
    LAYER_NORM = 2
    RELU = 3
    GELU = 4
    GELU_TANH = 5
    SILU = 6


@dataclass(frozen=True)
class Norm:
    """Layer norm, or root-mean-square norm when there is no bias."""

    weight: Tensor
    bias: Tensor | None
    epsilon: float


@dataclass(frozen=True)
class Activation:
    """When gated, a row holds two halves, and the result is function(first) * second."""

    function: Prologue
    gated: bool = False


@dataclass(frozen=True)
class CacheShape:
    layers: int
    heads: int
    head_dim: int


class PrunedArgmax(Protocol):
    """Finds each row's best token in less time than the output layer takes."""

    def prepare(self) -> None:
        """Call it before the others. Only the first call takes time and memory."""

    def approximate_logits(self, hidden: Tensor) -> Tensor: ...

    def best(self, hidden: Tensor, logits: NDArray[Any]) -> NDArray[Any]:
        """The output layer's own choice among the tokens whose `logits` are not -inf."""


class Kernels(Protocol):
    """Makes scriptable layers. Activations are float32 [rows, width] between all of them."""

    device: torch.device
    cache_dtype: torch.dtype

    def norm(self, norm: Norm) -> nn.Module: ...

    def linear(
        self, weight: Tensor, bias: Tensor | None, before: Norm | Activation | None = None
    ) -> nn.Module:
        """A module for `residual + weight @ before(x) + bias`."""

    def embedding(self, table: Tensor, scale: float, positions: Tensor | None) -> nn.Module: ...

    def output(self, weight: Tensor, bias: Tensor | None) -> nn.Module:
        """The vocabulary projection, whose result holds until the thread's next one.

        Make it first, and a tied embedding shares its memory.
        """

    def screen(self, weight: Tensor, bias: Tensor | None) -> PrunedArgmax | None:
        """For the `output` of the same weights, where one pays. Make it before embeddings."""

    def attention(self, heads: int, relative_position_bias: Tensor | None) -> nn.Module:
        """`relative_position_bias` is [heads, 2 * reach + 1], by key minus query position."""

    def join(
        self, count: int, make_layer: Callable[[int], Layer], attention: nn.Module
    ) -> nn.Module | None:
        """A faster twin of `layers.stack.Stack` from the same parts, where there is one."""

    def empty_cache(self, purpose: str, shape: CacheShape, slots: int) -> Tensor:
        """[layers, 2, slots, width]. It may be what this thread last got for the same purpose."""

    def write_cache(self, target: Tensor, shape: CacheShape, start: int, source: Tensor) -> None:
        """Copy [layers, 2, n, heads * head_dim] into `target`, from slot `start` on."""
