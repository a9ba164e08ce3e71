"""Attention in plain torch, on padded groups. No shape depends on a value on the device."""

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import Attention, Heads


def prompt_of_each_entry(prompt_starts: Tensor, entries: int) -> Tensor:
    indices = torch.arange(entries, device=prompt_starts.device)
    return torch.bucketize(indices, prompt_starts[1:], right=True)


def _by_prompt(x: Tensor, batch: Batch) -> Tensor:
    """[entries, width] as [prompts, most entries, width]."""
    indices = batch.prompt_starts[:-1, None] + batch.ranks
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


class _SplitHeads(nn.Module):
    def __init__(self, heads: Heads, relative_position_bias: Tensor | None) -> None:
        super().__init__()
        self.head_dim, self.group, self.inner = heads.head_dim, heads.group, heads.inner
        self.bias = None if relative_position_bias is None else nn.Buffer(relative_position_bias)
        self.window, self.soft_cap = 0, 0.0

    def _split(self, x: Tensor, group: int) -> Tensor:
        """As [groups, key heads, `group`, n, head_dim]."""
        return x.float().unflatten(2, [-1, group, self.head_dim]).permute(0, 2, 3, 1, 4)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, positions: Tensor
    ) -> Tensor:
        """The first three are [groups, n, width]. The queries' `positions` are [groups or 1, n]."""
        scores = (self._split(queries, self.group) @ self._split(keys, 1).mT).flatten(1, 2)
        key_positions = torch.arange(keys.shape[1], device=keys.device)
        if self.soft_cap > 0:
            scores = (scores / self.soft_cap).tanh() * self.soft_cap
        if self.bias is not None:
            reach = self.bias.shape[1] // 2
            distances = (key_positions - positions[:, :, None]).clamp(-reach, reach)
            scores = scores + self.bias[:, distances + reach].transpose(0, 1)
        unseen = key_positions >= lengths[:, None, None, None]
        if self.window > 0:
            unseen = unseen | (key_positions < lengths[:, None, None, None] - self.window)
        weights = scores.masked_fill(unseen, float("-inf")).softmax(dim=-1)
        mixed = weights.unflatten(1, [-1, self.group]) @ self._split(values, 1)
        return mixed.permute(0, 3, 1, 2, 4).flatten(2)


class VarlenAttention(_SplitHeads):
    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        queries, keys, values = _by_prompt(projected, batch).split(self.inner, dim=2)
        attended = self._attend(
            queries, keys, values, batch.prompt_starts.diff(), batch.ranks[None]
        )
        return _by_entry(attended, batch)


class HeadTransform(nn.Module):
    """What happens to each head of the queries, or of the keys: a norm and a rotation."""

    def __init__(
        self, head_dim: int, attention: Attention, norm: nn.Module, device: torch.device
    ) -> None:
        super().__init__()
        self.head_dim, rotary = head_dim, attention.rotary
        self.before = norm if attention.norms_first else nn.Identity()
        self.after = nn.Identity() if attention.norms_first else norm
        self.frequencies = None if rotary is None else nn.Buffer(rotary.frequencies.to(device))
        self.scale = 1.0 if rotary is None else rotary.scale

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        x = self.before(x.unflatten(1, [-1, self.head_dim]))
        if self.frequencies is not None:
            angles = positions[:, None, None].float() * self.frequencies
            cos, sin = angles.cos() * self.scale, angles.sin() * self.scale
            low, high = x.chunk(2, dim=2)
            x = torch.cat([low * cos - high * sin, high * cos + low * sin], dim=2)
        return self.after(x).flatten(1)


class PagedAttention(_SplitHeads):
    def __init__(
        self, heads: Heads, bias: Tensor | None, attention: Attention, transforms: list[nn.Module]
    ) -> None:
        super().__init__(heads, bias)
        self.widths = [heads.inner, heads.kv_inner, heads.kv_inner]
        self.to_queries, self.to_keys = transforms
        self.query_scale = attention.query_scale
        self.window, self.soft_cap = attention.window, attention.soft_cap

    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        assert cache is not None
        query, key, value = projected.split(self.widths, dim=1)
        query = self.to_queries(query, batch.positions) * self.query_scale
        key = self.to_keys(key, batch.positions)
        cache.index_copy_(1, batch.write_slots, torch.stack([key, value]).to(cache.dtype))
        lengths = batch.positions + 1
        keys, values = _cached(cache, batch.slot_table[batch.sequence_ids], lengths)
        return self._attend(query[:, None], keys, values, lengths, batch.positions[:, None])[:, 0]


class CrossAttention(_SplitHeads):
    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        assert cache is not None
        queries, lengths = _by_prompt(projected, batch), batch.source_lengths
        keys, values = _cached(cache, batch.source_slots, lengths)
        return _by_entry(self._attend(queries, keys, values, lengths, lengths[:, None]), batch)
