"""Attention in plain torch, on padded groups. No shape depends on a value on the device."""

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import Attention, Distances, Heads, Rotary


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


def _layer_of(cache: Tensor | None, planes: tuple[int, int]) -> Tensor:
    assert cache is not None
    return cache[planes[0] : planes[1]].view(2, cache.shape[2], -1)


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
        self, queries: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, positions: Tensor,
        added: Tensor | None = None,
    ) -> Tensor:  # fmt: skip
        """The first three are [groups, n, width]. The queries' `positions` are [groups or 1, n]."""
        scores = (self._split(queries, self.group) @ self._split(keys, 1).mT).flatten(1, 2)
        key_positions = torch.arange(keys.shape[1], device=keys.device)
        if added is not None:
            scores = scores + added
        if self.soft_cap > 0:
            scores = (scores / self.soft_cap).tanh() * self.soft_cap
        if self.bias is not None:
            reach = self.bias.shape[1] // 2
            distances = (key_positions - positions[:, :, None]).clamp(-reach, reach)
            scores = scores + self.bias[:, distances + reach].transpose(0, 1)
        unseen = key_positions >= lengths[:, None, None, None]
        if self.window > 0:
            unseen = unseen | ((key_positions - positions[:, None, :, None]).abs() >= self.window)
        weights = scores.masked_fill(unseen, float("-inf")).softmax(dim=-1)
        mixed = weights.unflatten(1, [-1, self.group]) @ self._split(values, 1)
        return mixed.permute(0, 3, 1, 2, 4).flatten(2)


class HeadTransform(nn.Module):
    """What happens to each head of the queries, the keys or the values: a norm and a rotation."""

    def __init__(
        self, attention: Attention, norm: nn.Module, rotary: Rotary | None, device: torch.device
    ) -> None:
        super().__init__()
        self.head_dim = attention.heads.head_dim
        self.before = norm if attention.norms_first else nn.Identity()
        self.after = nn.Identity() if attention.norms_first else norm
        self.frequencies = None if rotary is None else nn.Buffer(rotary.frequencies.to(device))
        self.scale = 1.0 if rotary is None else rotary.scale

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        x = self.before(x.unflatten(1, [-1, self.head_dim]))
        if self.frequencies is not None:
            angles, half = (
                positions[:, None, None].float() * self.frequencies,
                len(self.frequencies),
            )
            cos, sin = angles.cos() * self.scale, angles.sin() * self.scale
            low, high, rest = x[:, :, :half], x[:, :, half : 2 * half], x[:, :, 2 * half :]
            x = torch.cat([low * cos - high * sin, high * cos + low * sin, rest], dim=2)
        return self.after(x).flatten(1)


class _SelfAttention(_SplitHeads):
    def __init__(self, own: Attention, bias: Tensor | None, transforms: list[nn.Module]) -> None:
        super().__init__(own.heads, bias)
        self.kv_inner, self.is_gated = own.heads.kv_inner, own.is_gated
        self.to_queries, self.to_keys, self.to_values = transforms
        self.window = own.window
        self.query_scale, (self.growth_rate, self.growth_span) = own.query_scale, own.query_growth

    def _queries(self, projected: Tensor, positions: Tensor) -> Tensor:
        queries = self.to_queries(projected[:, : self.inner], positions) * self.query_scale
        if self.growth_rate != 0.0:
            queries *= 1 + self.growth_rate * (positions[:, None] // self.growth_span).log1p()
        return queries

    def _keys_and_values(self, projected: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = projected[:, self.inner :][:, : 2 * self.kv_inner].chunk(2, dim=1)
        return self.to_keys(keys, positions), self.to_values(values, positions)

    def _gated(self, attended: Tensor, projected: Tensor) -> Tensor:
        return attended * projected[:, -self.inner :].sigmoid() if self.is_gated else attended


class _DistanceTerms(nn.Module):
    def __init__(self, own: Distances, heads: Heads, device: torch.device) -> None:
        super().__init__()
        self.keys, self.queries = (
            nn.Buffer(each.unflatten(1, heads[:2]).permute(1, 2, 0).to(device)) for each in own[:2]
        )
        self.buckets = nn.Buffer(own.buckets.to(device))

    def forward(self, queries: Tensor, keys: Tensor, ranks: Tensor) -> Tensor:
        """From [groups, heads, n, head_dim] each, to [groups, heads, n, n]."""
        reach = len(self.buckets) // 2
        buckets = self.buckets[(ranks - ranks[:, None]).clamp(-reach, reach) + reach]
        by_query = (queries @ self.keys)[:, :, ranks[:, None], buckets]
        return by_query + (keys @ self.queries)[:, :, ranks[None], buckets]


class VarlenAttention(_SelfAttention):
    def __init__(
        self, own: Attention, bias: Tensor | None, transforms: list[nn.Module], device: torch.device
    ) -> None:
        super().__init__(own, bias, transforms)
        self.terms = own.distances and _DistanceTerms(own.distances, own.heads, device)

    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        keys, values = self._keys_and_values(projected, batch.positions)
        queries = _by_prompt(self._queries(projected, batch.positions), batch)
        keys, values = _by_prompt(keys, batch), _by_prompt(values, batch)
        added: Tensor | None = None
        if self.terms is not None:
            added = self.terms(
                self._split(queries, 1)[:, :, 0], self._split(keys, 1)[:, :, 0], batch.ranks
            )
        lengths = batch.prompt_starts.diff()
        attended = self._attend(queries, keys, values, lengths, batch.ranks[None], added)
        return self._gated(_by_entry(attended, batch), projected)


class PagedAttention(_SelfAttention):
    def __init__(
        self, own: Attention, bias: Tensor | None, transforms: list[nn.Module], planes: slice
    ) -> None:
        super().__init__(own, bias, transforms)
        self.planes, self.writes = (planes.start, planes.stop), own.kind.has_keys
        self.soft_cap = own.soft_cap

    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        layer, positions = _layer_of(cache, self.planes), batch.positions
        if self.writes:
            key, value = self._keys_and_values(projected, positions)
            layer.index_copy_(1, batch.write_slots, torch.stack([key, value]).to(layer.dtype))
        query = self._queries(projected, positions)
        keys, values = _cached(layer, batch.slot_table[batch.sequence_ids], positions + 1)
        attended = self._attend(query[:, None], keys, values, positions + 1, positions[:, None])
        return self._gated(attended[:, 0], projected)


class CrossAttention(_SplitHeads):
    def __init__(self, heads: Heads, planes: slice) -> None:
        super().__init__(heads, None)
        self.planes = planes.start, planes.stop

    def forward(self, projected: Tensor, batch: Batch, cache: Tensor | None) -> Tensor:
        queries, lengths = _by_prompt(projected, batch), batch.source_lengths
        keys, values = _cached(_layer_of(cache, self.planes), batch.source_slots, lengths)
        return _by_entry(self._attend(queries, keys, values, lengths, lengths[:, None]), batch)
