"""Attention in plain torch, on padded groups. No shape depends on a value on the device."""

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import Heads


def prompt_of_each_entry(prompt_starts: Tensor, entries: int) -> Tensor:
    indices = torch.arange(entries, device=prompt_starts.device)
    return torch.bucketize(indices, prompt_starts[1:], right=True)


def _by_prompt(x: Tensor, batch: Batch) -> Tensor:
    """[entries, width] as [prompts, most entries, width]."""
    indices = batch.prompt_starts[:-1, None] + torch.arange(batch.most_entries, device=x.device)
    return x[torch.minimum(indices, batch.prompt_starts[1:, None] - 1)]


def _by_entry(x: Tensor, batch: Batch) -> Tensor:
    prompts = prompt_of_each_entry(batch.prompt_starts, batch.positions.shape[0])
    ranks = torch.arange(prompts.shape[0], device=x.device) - batch.prompt_starts[prompts]
    return x[prompts, ranks]


def _cached(cache: Tensor, slots: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The first slot stands in for padding, since an unwritten one may hold a NaN."""
    real = torch.arange(slots.shape[1], device=slots.device) < lengths[:, None]
    slots = torch.where(real, slots, slots[:, :1])
    return cache[0][slots], cache[1][slots]


class _Attention(nn.Module):
    def __init__(self, heads: Heads, relative_position_bias: Tensor | None) -> None:
        super().__init__()
        self.num_heads, self.inner = heads.num_heads, heads.inner
        self.bias = None if relative_position_bias is None else nn.Buffer(relative_position_bias)

    def _split(self, x: Tensor) -> Tensor:
        return x.float().unflatten(2, [self.num_heads, -1]).transpose(1, 2)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, positions: Tensor
    ) -> Tensor:
        """The first three are [groups, n, inner]. The queries' `positions` are [groups or 1, n]."""
        scores = self._split(queries) @ self._split(keys).transpose(2, 3)
        key_positions = torch.arange(keys.shape[1], device=keys.device)
        if self.bias is not None:
            reach = self.bias.shape[1] // 2
            distances = (key_positions - positions[:, :, None]).clamp(-reach, reach)
            scores = scores + self.bias[:, distances + reach].transpose(0, 1)
        padding = key_positions >= lengths[:, None, None, None]
        weights = scores.masked_fill(padding, float("-inf")).softmax(dim=-1)
        return (weights @ self._split(values)).transpose(1, 2).flatten(2)


class VarlenAttention(_Attention):
    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        queries, keys, values = _by_prompt(projected, batch).split(self.inner, dim=2)
        positions = torch.arange(batch.most_entries, device=projected.device)[None]
        attended = self._attend(queries, keys, values, batch.prompt_starts.diff(), positions)
        return _by_entry(attended, batch)


class PagedAttention(_Attention):
    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        assert cache is not None
        query, key, value = projected.split(self.inner, dim=1)
        cache.index_copy_(1, batch.write_slots, torch.stack([key, value]).to(cache.dtype))
        lengths = batch.positions + 1
        keys, values = _cached(cache, batch.slot_table[batch.sequence_ids], lengths)
        return self._attend(query[:, None], keys, values, lengths, batch.positions[:, None])[:, 0]


class CrossAttention(_Attention):
    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        assert cache is not None
        queries, lengths = _by_prompt(projected, batch), batch.source_lengths
        keys, values = _cached(cache, batch.source_slots, lengths)
        return _by_entry(self._attend(queries, keys, values, lengths, lengths[:, None]), batch)
