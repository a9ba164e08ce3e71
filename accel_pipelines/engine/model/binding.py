"""Binds a spec to its weights. The result is what a back end builds from, with no matrix read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.engine.model.weights import FirstRow, Joined, Weights, weights_of
from accel_pipelines.engine.specs.registry import model_spec
from accel_pipelines.engine.specs.schema import (
    BlockSpec,
    LayerSpec,
    ModelSpec,
    RelativeBiasSpec,
    StackSpec,
    TransformerSpec,
)
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.hf.customization import refuse_customized
from accel_pipelines.kernels.descriptions import (
    Block,
    Linear,
    Mixer,
    Norm,
    Positions,
    Stack,
    Weight,
)


@dataclass(frozen=True)
class BoundTransformer:
    embedding: Weight
    embedding_scale: float
    positions: Positions | None
    embedding_norm: Norm | None
    stack: Stack
    final_norm: Norm | None


@dataclass(frozen=True)
class BoundModel:
    spec: ModelSpec
    encoder: BoundTransformer
    decoder: BoundTransformer
    to_cross_kv: Linear  # from the encoder's last block, to every layer's keys and values
    output: Linear


def bind_module(model: Any) -> BoundModel:
    """For a transformers model. It raises `UnsupportedError` as `bind_model` does."""
    spec = model_spec(type(model), model.config)
    refuse_customized(model)
    return bind_model(spec, weights_of(model))


def bind_model(spec: ModelSpec, weights: Weights) -> BoundModel:
    """Raises `UnsupportedError` unless the weights are exactly those that the spec names."""
    encoder, decoder = (_transformer(side, weights) for side in (spec.encoder, spec.decoder))
    if (norm := decoder.final_norm) is not None:
        norm = replace(norm, weight=Joined([norm.weight], spec.output_scale))
        decoder = replace(decoder, final_norm=norm)

    stack, vocabulary = spec.decoder.stack, spec.decoder.vocabulary
    [cross] = (block for block in stack.layer.blocks if block.mixer == Mixer.CROSS_ATTENTION)
    names = [
        stack.prefix.format(i) + name for i in range(stack.layers) for name in cross.source_inputs
    ]
    shape = stack.layer.heads.inner, spec.encoder.stack.layer.width
    to_cross_kv = replace(
        _linear(weights, names, shape, cross.input_bias), prologue=encoder.final_norm
    )

    bias = FirstRow(weights.take(spec.output_bias, 1, vocabulary)) if spec.output_bias else None
    output = Linear(weights.take(spec.output, vocabulary, stack.layer.width), bias)
    weights.refuse_left_overs([spec.shared_embedding])
    return BoundModel(spec, encoder, decoder, to_cross_kv, output)


def bind_stack(spec: StackSpec, weights: Weights) -> Stack:
    if not spec.layers:
        raise UnsupportedError("the model has a stack without layers")
    blocks = [
        _block(block, spec.layer, index, spec.prefix.format(index), weights)
        for index in range(spec.layers)
        for block in spec.layer.blocks
    ]
    if (bias := spec.relative_bias) is None:
        return Stack(blocks, spec.layer.heads)
    by_bucket = weights.take(bias.name, bias.buckets, spec.layer.heads.num_heads)[:]
    return Stack(blocks, spec.layer.heads, by_bucket[_distance_buckets(bias)].T)


def _transformer(spec: TransformerSpec, weights: Weights) -> BoundTransformer:
    layer, positions = spec.stack.layer, None
    if (own := spec.positions) is not None:
        table = weights.take(own.name, own.rows if own.is_state else None, layer.width)
        positions = Positions(table, own.first, own.unpositioned_token)
    return BoundTransformer(
        weights.take(spec.embedding, spec.vocabulary, layer.width),
        spec.embedding_scale,
        positions,
        _norm(weights, spec.embedding_norm, layer) if spec.embedding_norm else None,
        bind_stack(spec.stack, weights),
        _norm(weights, spec.final_norm, layer) if spec.final_norm else None,
    )


def _block(spec: BlockSpec, layer: LayerSpec, index: int, prefix: str, weights: Weights) -> Block:
    attends, norm = spec.mixer != Mixer.FEED_FORWARD, _norm(weights, prefix + spec.norm, layer)
    inner = layer.heads.inner if attends else layer.feed_forward_width
    scale = layer.heads.head_dim**-0.5 if attends and layer.scaled_queries else 1.0
    names = [prefix + name for name in spec.inputs]
    inputs = _linear(weights, names, (inner, layer.width), spec.input_bias, scale)
    output = _linear(weights, [prefix + spec.output], (layer.width, inner), spec.output_bias)
    return Block(
        spec.mixer,
        index,
        replace(inputs, prologue=norm if layer.norm_first else None),
        replace(output, prologue=None if attends else layer.activation),
        norm_after=None if layer.norm_first else norm,
    )


def _linear(
    weights: Weights,
    modules: Sequence[str],
    shape: tuple[int, int],
    biased: bool,
    first_scale: float = 1.0,
) -> Linear:
    """Modules of one shape as one layer, with the first one's outputs scaled."""
    weight = Joined([weights.take(f"{name}.weight", *shape) for name in modules], first_scale)
    biases = [weights.take_bias(f"{name}.bias", shape[0], biased) for name in modules]
    if all(bias is None for bias in biases):
        return Linear(weight)
    zeros = torch.zeros(shape[0], device="cpu")
    return Linear(weight, Joined([zeros if bias is None else bias for bias in biases], first_scale))


def _norm(weights: Weights, module: str, layer: LayerSpec) -> Norm:
    bias = weights.take(f"{module}.bias", layer.width) if layer.centered_norm else None
    return Norm(weights.take(f"{module}.weight", layer.width), bias, layer.epsilon)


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
