"""A stack of fused layers as one module, which the kernels in `stack` run."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.cpu.schedule import Stage
from accel_pipelines.kernels.cpu.workspace import allocate
from accel_pipelines.kernels.interface import Layer


def _linears(layer: Layer) -> list[Any]:
    return [linear for block in layer for linear in (block.inputs, block.output)]


def _tensors(layer: Layer) -> list[Tensor]:
    """In the order of `stack.Layers`, and last the norms that follow the blocks, if any."""
    names = "weights", "epilogue", "affine"
    norms = [getattr(block.norm_after, "affine", torch.empty(0, 0).float()) for block in layer]
    return [*(getattr(x, name) for name in names for x in _linears(layer)), torch.stack(norms)]


class FusedStack(nn.Module):
    """The twin of `layers.stack.Stack`. It makes one layer at a time, and keeps only its copy."""

    def __init__(self, count: int, make_layer: Callable[[int], Layer], attention: Any) -> None:
        super().__init__()
        first = make_layer(0)
        self.arrays = [allocate(each.dtype, count, *each.shape) for each in _tensors(first)]
        for index in range(count):
            tensors = _tensors(make_layer(index) if index else first)
            for stacked, tensor in zip(self.arrays, tensors, strict=True):
                stacked.numpy()[index] = tensor.numpy()
        self.norms = self.arrays.pop()
        self.shapes = torch.tensor([(x.transform, x.inputs, x.outputs) for x in _linears(first)])
        self.heads: int = attention.heads
        self.bias: Tensor = attention.bias

        blocks, norm_first = len(first), not self.norms.numel()
        any_norm = first[0].inputs if norm_first else first[0].norm_after
        self.norm: int = any_norm.transform
        self.epsilon: float = any_norm.epsilon
        self.schedule = torch.tensor(
            [
                (layer, block, stage)
                for layer in range(count)
                for block in range(blocks)
                for stage in (Stage.INPUTS, Stage.ATTENTION, Stage.OUTPUT, Stage.NORM)
                if not (stage == Stage.ATTENTION and block == blocks - 1)
                if not (stage == Stage.NORM and norm_first)
            ]
        )

    def encode(self, x: Tensor, lengths: Tensor) -> Tensor:
        return self._run(x, [lengths])

    def decode(
        self, x: Tensor, memory: Tensor, spans: Tensor, cache: Tensor, slots: Tensor
    ) -> Tensor:
        return self._run(x, [memory, spans, cache, slots])

    def _run(self, x: Tensor, context: list[Tensor]) -> Tensor:
        return torch.ops.accel_pipelines.layers(
            x, context, self.arrays, self.shapes, self.norms, self.norm, self.epsilon,
            self.heads, self.bias, self.schedule,
        )  # fmt: skip
