"""A stack of fused layers as one module, which the kernels in `stack` run."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.memory import allocate
from accel_pipelines.kernels.stack import Stage


def _stacked(modules: Sequence[Any], name: str) -> Tensor:
    """Each module is left with a view, so that the weights never stand in memory twice."""
    first = getattr(modules[0], name)
    stacked = allocate(first.dtype, len(modules), *first.shape)
    for module, place in zip(modules, stacked, strict=True):
        place.numpy()[...] = getattr(module, name).numpy()
        setattr(module, name, place)
    return stacked


class JoinedLayers(nn.Module):
    """The twin of `layers.stack.Stack`, from the same parts."""

    def __init__(self, layers: Sequence[Sequence[Any]], attention: Any) -> None:
        super().__init__()
        blocks = len(layers[0])
        linears = [
            [getattr(layer[block], side) for layer in layers]
            for block in range(blocks)
            for side in ("inputs", "output")
        ]
        self.arrays = [
            _stacked(same, name) for name in ("weights", "columns", "affine") for same in linears
        ]
        self.shapes = torch.tensor([(x.transform, x.inputs, x.outputs) for x, *_ in linears])
        self.heads: int = attention.heads
        self.bias: Tensor = attention.bias

        norms = [block.norm_after for layer in layers for block in layer]
        norm_first = isinstance(norms[0], nn.Identity)
        any_norm = linears[0][0] if norm_first else norms[0]
        self.norm: int = any_norm.transform
        self.epsilon: float = any_norm.epsilon
        self.norms = torch.empty(0, 0, 0, 0, dtype=torch.float32)
        if not norm_first:
            self.norms = _stacked(norms, "affine").unflatten(0, (len(layers), blocks))

        self.schedule = torch.tensor(
            [
                (layer, block, stage)
                for layer in range(len(layers))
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
