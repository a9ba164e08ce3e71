"""A stack as one module after another, for the back ends that do not fuse it."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import Block, Mixer, Stack
from accel_pipelines.kernels.interface import Kernels


class _UnfusedBlock(nn.Module):
    def __init__(
        self, block: Block, kernels: Kernels, attention: nn.Module | None, narrows: bool
    ) -> None:
        super().__init__()
        self.inputs, self.output = kernels.linear(block.inputs), kernels.linear(block.output)
        self.norm_after = kernels.norm(block.norm_after) if block.norm_after else nn.Identity()
        self.output_norm = kernels.norm(block.output_norm) if block.output_norm else None
        self.attention = attention
        self.layer, self.narrows = block.layer, narrows
        self.reads_source = block.mixer == Mixer.CROSS_ATTENTION

    def forward(
        self,
        x: Tensor,
        batch: Batch,
        self_kv: Tensor | None,
        cross_kv: Tensor | None,
        rows: Tensor | None,
        queries: Tensor | None,
    ) -> Tensor:
        inner = self.inputs(x)
        if self.reads_source and queries is not None:
            queries[self.layer] = inner
        if self.attention is not None:
            cache = cross_kv if self.reads_source else self_kv
            inner = self.attention(inner, batch, None if cache is None else cache[self.layer])
        if self.narrows and rows is not None:
            x, inner = x[rows], inner[rows]
        if self.output_norm is not None:
            return self.norm_after(x + self.output_norm(self.output(inner)))
        return self.norm_after(self.output(inner, x))


class UnfusedStack(nn.Module):
    def __init__(
        self, stack: Stack, kernels: Kernels, attention: Callable[[Block, Stack], nn.Module]
    ) -> None:
        """`attention` makes a module for (projected, batch, one layer's cache or None)."""
        super().__init__()
        mixers = [
            None if block.mixer == Mixer.FEED_FORWARD else attention(block, stack)
            for block in stack.blocks
        ]
        self.blocks: Any = nn.ModuleList(
            _UnfusedBlock(block, kernels, mixers[index], index == stack.last_attention)
            for index, block in enumerate(stack.blocks)
        )

    def forward(
        self,
        x: Tensor,
        batch: Batch,
        self_kv: Tensor | None = None,
        cross_kv: Tensor | None = None,
        output_rows: Tensor | None = None,
        cross_queries: Tensor | None = None,
    ) -> Tensor:
        for block in self.blocks:
            x = block(x, batch, self_kv, cross_kv, output_rows, cross_queries)
        return x
