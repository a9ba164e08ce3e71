"""Binds a stack's blocks to their weights, with no matrix read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import (
    Attention,
    AttentionKind,
    Block,
    Branch,
    DeltaNet,
    Distances,
    EmbeddingGate,
    Experts,
    LayerEmbeddings,
    Linear,
    Norm,
    Rotary,
    Routing,
    Stack,
    Weight,
)
from accel_pipelines.models.blocks import (
    AttentionSpec,
    BlockSpec,
    DeltaNetSpec,
    DistancesSpec,
    EmbeddingGateSpec,
    ExpertsSpec,
    FeedForwardSpec,
    MatrixSpec,
    NormSpec,
    RotarySpec,
)
from accel_pipelines.models.spec import LayerEmbeddingsSpec, RelativeBiasSpec, StackSpec
from accel_pipelines.models.weights import (
    Gathered,
    Joined,
    Offset,
    Weights,
    one_of_stacked,
    transposed,
)

_Part = tuple[Weight, Weight | None]  # a module's matrix and bias


@dataclass(frozen=True)
class Scope:
    """The weights whose names begin with a prefix."""

    weights: Weights
    prefix: str = ""

    def values(self, name: str, *shape: int) -> Tensor:
        return self.weights.take(self.prefix + name, *shape)[:].to("cpu", torch.float32, copy=True)

    def norm(self, spec: NormSpec, width: int) -> Norm:
        gain: Weight = torch.ones(width, device="cpu")
        if spec.gain is not None:
            gain = self.weights.take(self.prefix + spec.gain, width)
            gain = Offset(gain, spec.gain_offset) if spec.gain_offset else gain
        bias = self.weights.take(self.prefix + spec.bias, width) if spec.bias else None
        return Norm(gain, bias, spec.epsilon, spec.is_centered)

    def optional_norm(self, spec: NormSpec | None, width: int) -> Norm | None:
        return None if spec is None else self.norm(spec, width)

    def parts(self, spec: MatrixSpec, outputs: Sequence[int], inputs: int) -> list[_Part]:
        """One module may have all the `outputs`."""
        parts, take = [], self.weights.take
        sizes = [sum(outputs)] if len(spec.modules) == 1 else outputs
        for module, size in zip(spec.modules, sizes, strict=True):
            name, has_bias = self.prefix + module, spec.has_bias and module not in spec.without_bias
            weight = (
                transposed(take(f"{name}.weight", inputs, size))
                if spec.is_transposed
                else take(f"{name}.weight", size, inputs)
            )
            parts.append((weight, self.weights.take_bias(f"{name}.bias", size, has_bias)))
        return parts

    def linear(self, spec: MatrixSpec, outputs: Sequence[int], inputs: int) -> Linear:
        return joined(spec, self.parts(spec, outputs, inputs))


def joined(spec: MatrixSpec, parts: Sequence[_Part], first_scale: float = 1.0) -> Linear:
    """The first part is scaled."""
    biases = None
    if any(bias is not None for _, bias in parts):
        filled = [torch.zeros(w.shape[0], device="cpu") if b is None else b for w, b in parts]
        biases = Joined(filled, first_scale)
    weight = Joined([weight for weight, _ in parts], first_scale)
    return Linear(weight, biases, None, spec.has_massive_inputs, spec.precision, spec.scale)


def bind_stack(spec: StackSpec, weights: Weights) -> Stack:
    if not spec.attentions:
        raise UnsupportedError("the model has a stack without layers of attention")
    binder, bias = _StackBinder(spec, weights), None
    blocks = [binder.block(own, index) for index, layer in enumerate(spec.layers) for own in layer]
    if (own := spec.relative_bias) is not None:
        by_bucket = weights.take(own.name, own.buckets, spec.attentions[0].heads.num_heads)[:]
        bias = by_bucket[_distance_buckets(own)].T
    if spec.layer_embeddings is None:
        return Stack(blocks, bias)
    return Stack(blocks, bias, _layer_embeddings(spec.layer_embeddings, spec, weights))


class _StackBinder:
    """It gives each layer its place in the KV cache, or in a sequence's state."""

    def __init__(self, spec: StackSpec, weights: Weights) -> None:
        self._prefix, self._width, self._weights = spec.prefix, spec.width, weights
        self._cached: dict[int, Attention] = {}  # by layer
        self._recurrent = 0
        self._rotaries: dict[tuple[float, ...], Rotary] = {}

    def block(self, spec: BlockSpec, index: int) -> Block:
        scope, width = Scope(self._weights, self._prefix.format(index)), self._width
        norm = scope.optional_norm(spec.norm, width)
        first, after = (norm, None) if spec.norm_first else (None, norm)
        branch: Branch | Experts
        if isinstance(spec, ExpertsSpec):
            branch = _experts(spec, scope, width, first)
        else:
            branch = _normed(self._branch(spec, scope, index), first)
        scale = float(scope.values(spec.scale_after, 1)) if spec.scale_after else 1.0
        return Block(branch, after, scope.optional_norm(spec.output_norm, width), scale)

    def _branch(self, spec: BlockSpec, scope: Scope, index: int) -> Branch:
        if isinstance(spec, AttentionSpec):
            return self._attention(spec, scope, index)
        if isinstance(spec, DeltaNetSpec):
            self._recurrent += 1
            return _delta_net(spec, scope, self._width, self._recurrent - 1)
        if isinstance(spec, EmbeddingGateSpec):
            inputs = scope.linear(spec.inputs, [spec.width], self._width)
            output = scope.linear(spec.output, [self._width], spec.width)
            return Branch(inputs, EmbeddingGate(index, spec.activation), output)
        assert isinstance(spec, FeedForwardSpec)
        return _feed_forward(spec, scope, self._width)

    def _attention(self, spec: AttentionSpec, scope: Scope, index: int) -> Branch:
        heads = spec.heads
        if heads.num_heads % heads.group:
            raise UnsupportedError("the heads of keys do not divide those of queries")
        sizes = [heads.inner * (1 + spec.is_gated)] + [heads.kv_inner] * 2 * spec.kind.has_keys
        parts = scope.parts(spec.inputs, sizes, self._width)
        if spec.is_gated:
            rows = np.arange(sizes[0]).reshape(heads.num_heads, 2, -1)
            (weight, bias), halves = parts[0], (rows[:, half].ravel() for half in range(2))
            queries, gates = (
                (Gathered(weight, own), None if bias is None else Gathered(bias, own))
                for own in halves
            )
            parts = [queries, *parts[1:], gates]
        own = Attention(
            spec.kind, heads, len(self._cached), spec.query_scale, spec.query_growth,
            self._rotary(spec.rotary) if spec.rotary else None,
            tuple(scope.norm(each, heads.head_dim) for each in spec.head_norms),
            spec.norms_first, spec.is_gated, spec.window, spec.soft_cap,
            self._distances(spec.distances, spec, scope) if spec.distances else None,
        )  # fmt: skip
        if spec.kind == AttentionKind.PAGED:
            self._cached[index] = own
        elif spec.kind != AttentionKind.VARLEN:
            writer = self._cached[index if spec.keys_from is None else spec.keys_from]
            if writer.heads != heads:
                raise UnsupportedError("layers with other heads share their keys and values")
            own = replace(own, layer=writer.layer)
        inputs = joined(spec.inputs, parts, heads.head_dim**-0.5 if spec.scales_weights else 1.0)
        return Branch(inputs, own, scope.linear(spec.output, [self._width], heads.inner))

    def _rotary(self, spec: RotarySpec) -> Rotary:
        """Converting a module may have rounded the frequencies that it holds."""
        held = self._weights.take_if_there(spec.name, len(spec.frequencies))
        values = spec.frequencies if held is None else held[:].tolist()
        own = Rotary(torch.tensor(values, dtype=torch.float32, device="cpu"), spec.scale)
        return self._rotaries.setdefault((*values, spec.scale), own)

    def _distances(self, spec: DistancesSpec, attention: AttentionSpec, scope: Scope) -> Distances:
        """They depend on weights alone."""
        model, width, inner = Scope(self._weights), self._width, attention.heads.inner
        table = model.values(spec.name, 2 * (spec.buckets or spec.reach), width).flip(0)
        if norm := model.optional_norm(spec.norm, width):
            table = torch.layer_norm(table, [width], *_read(norm), norm.epsilon)
        keys, queries = (
            table.new_zeros(len(table), inner)
            if own is None
            else torch.nn.functional.linear(table, *_read(scope.linear(own, [inner], width)))
            for own in (spec.keys, spec.queries)
        )
        return Distances(keys, queries * attention.query_scale, _log_buckets(spec))


def _read(own: Norm | Linear) -> tuple[Tensor, Tensor | None]:
    bias = None if own.bias is None else own.bias[:].to("cpu", torch.float32)
    return own.weight[:].to("cpu", torch.float32), bias


def _normed(branch: Branch, norm: Norm | None) -> Branch:
    return replace(branch, inputs=replace(branch.inputs, prologue=norm))


def _feed_forward(spec: FeedForwardSpec, scope: Scope, width: int) -> Branch:
    inputs = scope.linear(spec.inputs, [spec.width] * (1 + spec.activation.gated), width)
    output = scope.linear(spec.output, [width], spec.width)
    return Branch(inputs, None, replace(output, prologue=spec.activation))


def _expert(spec: ExpertsSpec, scope: Scope, width: int, number: int) -> Branch:
    if scope.prefix + spec.stacked[0] not in scope.weights.by_name:
        inputs, output = (
            replace(own, modules=tuple(name.format(number) for name in own.modules))
            for own in (spec.inputs, spec.output)
        )
        return _feed_forward(replace(spec, inputs=inputs, output=output), scope, width)
    shapes = (spec.width * (1 + spec.activation.gated), width), (width, spec.width)
    stacked = (
        scope.weights.take(scope.prefix + name, spec.count, *shape)
        for name, shape in zip(spec.stacked, shapes, strict=True)
    )
    first, second = (
        joined(own, [(one_of_stacked(weight, number), None)])
        for own, weight in zip((spec.inputs, spec.output), stacked, strict=True)
    )
    return Branch(first, None, replace(second, prologue=spec.activation))


def _experts(spec: ExpertsSpec, scope: Scope, width: int, norm: Norm | None) -> Experts:
    if not 0 < spec.per_entry <= spec.count:
        raise UnsupportedError(f"a token cannot take {spec.per_entry} of {spec.count} experts")
    router = scope.linear(spec.router, [spec.count, 1][: len(spec.router.modules)], width)
    scales = (
        scope.values(spec.scales, spec.count)
        if spec.scales
        else torch.ones(spec.count, device="cpu")
    )
    biases = scope.values(spec.sigmoid_biases, spec.count) if spec.sigmoid_biases else None
    shared = None
    if (own := spec.shared) is not None:
        shared = _normed(_feed_forward(own, scope, width), scope.optional_norm(own.norm, width))
    return Experts(
        replace(router, prologue=scope.optional_norm(spec.router_norm, width) or norm),
        Routing(spec.per_entry, scales * spec.scale, biases, spec.renormalizes),
        [_normed(_expert(spec, scope, width, number), norm) for number in range(spec.count)],
        shared,
        spec.norms and (scope.norm(spec.norms[0], width), scope.norm(spec.norms[1], width)),
    )


def _delta_net(spec: DeltaNetSpec, scope: Scope, width: int, place: int) -> Branch:
    sizes, heads = spec.sizes, spec.sizes.value_heads
    if heads % sizes.key_heads:
        raise UnsupportedError("the delta net's heads of keys do not divide those of values")
    own = DeltaNet(
        sizes,
        place,
        scope.values(spec.convolution, sizes.channels, 1, sizes.taps)[:, 0].T,
        spec.activation,
        scope.values(spec.log_rates, heads).exp(),
        scope.values(spec.step_biases, heads),
        scope.norm(spec.head_norm, sizes.value_dim),
    )
    inputs = scope.linear(spec.inputs, [sizes.channels, sizes.inner, heads, heads], width)
    return Branch(inputs, own, scope.linear(spec.output, [width], sizes.inner))


def _layer_embeddings(
    spec: LayerEmbeddingsSpec, stack: StackSpec, weights: Weights
) -> LayerEmbeddings:
    scope, total = Scope(weights), len(stack.layers) * spec.width
    norm = scope.norm(spec.norm, spec.width)
    return LayerEmbeddings(
        scope.linear(spec.projection, [total], stack.width),
        replace(norm, weight=Joined([norm.weight], spec.scale)),
        weights.take(spec.table, spec.tokens, total),
        spec.table_scale * spec.scale,
    )


def _log_buckets(spec: DistancesSpec) -> Tensor:
    """DeBERTa's row for each key position minus query position, counted from the table's end."""
    distances, span = torch.arange(-spec.reach, spec.reach + 1, device="cpu"), spec.reach
    if spec.buckets:
        sizes, exact, span = distances.abs(), spec.buckets // 2, spec.buckets
        whole = torch.tensor((spec.reach - 1) / exact, dtype=torch.float32, device="cpu").log()
        growth = (sizes.clamp(min=exact).float() / exact).log() / whole
        distances = distances.sign() * (sizes.clamp(max=exact) + (growth * (exact - 1)).ceil())
    return (distances.long() + span - 1).clamp(0, 2 * span - 1)


def _distance_buckets(spec: RelativeBiasSpec) -> Tensor:
    """T5's bucket for each key position minus query position, from -reach to reach."""
    reach, both_ways = spec.max_distance, spec.bidirectional
    distances = torch.arange(-reach, reach + 1, device="cpu")
    per_side = spec.buckets // 2 if both_ways else spec.buckets
    sizes = distances.abs() if both_ways else (-distances).clamp(min=0)
    exact = per_side // 2
    growth = torch.log(sizes.clamp(min=exact) / exact) / math.log(reach / exact)
    coarse = (exact + (growth * (per_side - exact)).long()).clamp(max=per_side - 1)
    return torch.where(sizes < exact, sizes, coarse) + per_side * (both_ways & (distances > 0))
