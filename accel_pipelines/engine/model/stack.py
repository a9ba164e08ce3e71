"""Layers one after the other, on any set of kernels."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn


class Projections(nn.Module):
    """The two linear layers around an attention or an activation, with the residual and norm."""

    def __init__(self, inputs: nn.Module, output: nn.Module, norm_after: nn.Module) -> None:
        super().__init__()
        self.inputs = inputs
        self.output = output
        self.norm_after = norm_after

    def finish(self, inner: Tensor, x: Tensor) -> Tensor:
        return self.norm_after(self.output(inner, x))

    def forward(self, x: Tensor) -> Tensor:
        return self.finish(self.inputs(x), x)


class _Layer(nn.Module):
    def __init__(self, blocks: Sequence[Projections]) -> None:
        super().__init__()
        self.self_attention, self.feed_forward = blocks[0], blocks[-1]
        if len(blocks) == 3:
            self.cross_attention = blocks[1]


class Stack(nn.Module):
    """An encoder's layers have two blocks, and a decoder's three."""

    def __init__(self, layers: Sequence[Sequence[Projections]], attention: nn.Module) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(map(_Layer, layers))
        self.attention: Any = attention

    def encode(self, x: Tensor, lengths: Tensor) -> Tensor:
        for layer in self.layers:
            attended = self.attention.varlen(layer.self_attention.inputs(x), lengths)
            x = layer.feed_forward(layer.self_attention.finish(attended, x))
        return x

    def decode(
        self, x: Tensor, memory: Tensor, spans: Tensor, cache: Tensor, slots: Tensor
    ) -> Tensor:
        for index, layer in enumerate(self.layers):
            attended = self.attention.decode_self(
                layer.self_attention.inputs(x), cache[index], slots
            )
            x = layer.self_attention.finish(attended, x)
            queries = layer.cross_attention.inputs(x)
            attended = self.attention.decode_cross(queries, memory[index], spans)
            x = layer.feed_forward(layer.cross_attention.finish(attended, x))
        return x
