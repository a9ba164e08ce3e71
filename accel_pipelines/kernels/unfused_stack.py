"""A stack as one module after another, for the back ends that do not fuse it."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import (
    Attention,
    AttentionKind,
    Block,
    Branch,
    DeltaNet,
    EmbeddingGate,
    LayerEmbeddings,
    Stack,
)
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.kernels.unfused_experts import UnfusedExperts

# It makes a module for (projected, batch, the cache or the states or None).
_MakeMixer = Callable[[Attention | DeltaNet, Stack], nn.Module]


class _UnfusedBlock(nn.Module):
    """In two halves, between which the entries may narrow to those that are wanted."""

    def __init__(
        self, block: Block, stack: Stack, kernels: Kernels, make_mixer: _MakeMixer
    ) -> None:
        super().__init__()
        branch, own = block.branch, block.mixer
        self.inputs: Any = None
        self.output: Any = None
        if isinstance(branch, Branch):
            self.inputs, self.output = kernels.linear(branch.inputs), kernels.linear(branch.output)
        else:
            self.inputs = UnfusedExperts(branch, kernels)
        self.mixer = make_mixer(own, stack) if isinstance(own, Attention | DeltaNet) else None
        self.gate = kernels.activation(own.activation) if isinstance(own, EmbeddingGate) else None
        self.norm_after = kernels.norm(block.norm_after) if block.norm_after else nn.Identity()
        self.output_norm = kernels.norm(block.output_norm) if block.output_norm else None
        self.layer, self.scale_after = own.layer if own else 0, block.scale_after
        self.reads_source = isinstance(own, Attention) and own.kind == AttentionKind.CROSS
        self.is_recurrent = isinstance(own, DeltaNet)
        self.narrows = block is stack.blocks[stack.last_mixing]

    def forward(
        self,
        x: Tensor,
        batch: Batch,
        self_kv: Tensor | None,
        cross_kv: Tensor | None,
        queries: Tensor | None,
        states: Tensor | None,
        embedded: Tensor,
    ) -> Tensor:
        inner = self.inputs(x)
        if self.reads_source and queries is not None:
            queries[self.layer] = inner
        if self.mixer is not None:
            cache = cross_kv if self.reads_source else self_kv
            inner = self.mixer(inner, batch, states if self.is_recurrent else cache)
        if self.gate is not None:
            inner = self.gate(inner) * embedded[:, self.layer]
        return inner

    def finish(self, x: Tensor, inner: Tensor) -> Tensor:
        if self.output_norm is not None:
            if self.output is not None:
                inner = self.output(inner)
            x = x + self.output_norm(inner)
        elif self.output is not None:
            x = self.output(inner, x)
        else:
            x = x + inner
        x = self.norm_after(x)
        return x if self.scale_after == 1.0 else x * self.scale_after


class _UnfusedLayerEmbeddings(nn.Module):
    def __init__(self, own: LayerEmbeddings, kernels: Kernels) -> None:
        super().__init__()
        self.projection, self.norm = kernels.linear(own.projection), kernels.norm(own.norm)
        self.rows = kernels.embedding(kernels.table(own.table), own.table.shape[1], own.scale, None)
        self.width = own.norm.weight.shape[0]

    def forward(self, x: Tensor, batch: Batch) -> Tensor:
        """[entries, layers, width]"""
        rows = self.rows(batch.tokens, batch.positions).unflatten(1, [-1, self.width])
        return rows + self.norm(self.projection(x).reshape(-1, self.width)).view_as(rows)


def _narrowed(batch: Batch, rows: Tensor) -> Batch:
    """For layers that only read the cache. An encoder has none, and its fields may be empty."""
    if len(batch.sequence_ids) == 0:
        return batch
    is_prompt = batch.is_prompt[rows] if len(batch.is_prompt) > 0 else batch.is_prompt
    return Batch(
        batch.tokens[rows], batch.positions[rows], batch.prompt_starts, batch.ranks,
        batch.write_slots, batch.sequence_ids[rows], batch.slot_table, batch.source_slots,
        batch.source_lengths, is_prompt, batch.state_ids,
    )  # fmt: skip


class UnfusedStack(nn.Module):
    def __init__(self, stack: Stack, kernels: Kernels, make_mixer: _MakeMixer) -> None:
        super().__init__()
        self.blocks: Any = nn.ModuleList(
            _UnfusedBlock(block, stack, kernels, make_mixer) for block in stack.blocks
        )
        own = stack.layer_embeddings
        self.layer_embeddings = _UnfusedLayerEmbeddings(own, kernels) if own else None

    def forward(
        self,
        x: Tensor,
        batch: Batch,
        self_kv: Tensor | None = None,
        cross_kv: Tensor | None = None,
        output_rows: Tensor | None = None,
        cross_queries: Tensor | None = None,
        states: Tensor | None = None,
    ) -> Tensor:
        embedded = x[:, :0]
        if self.layer_embeddings is not None:
            embedded = self.layer_embeddings(x, batch)
        for block in self.blocks:
            if x.shape[0] > 0:  # A prefill leaves no rows.
                inner = block(x, batch, self_kv, cross_kv, cross_queries, states, embedded)
                if block.narrows and output_rows is not None:
                    x, inner, embedded = x[output_rows], inner[output_rows], embedded[output_rows]
                    batch = _narrowed(batch, output_rows)
                x = block.finish(x, inner)
        return x
