"""Binds a spec to its weights. The result is what a back end builds from, with no matrix read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import (
    Attention,
    Block,
    Linear,
    Mixer,
    Norm,
    Positions,
    Rotary,
    Stack,
    Weight,
)
from accel_pipelines.models.audio_encoder import BoundAudioEncoder
from accel_pipelines.models.spec import (
    TAPS,
    AttentionSpec,
    AudioEncoderSpec,
    BlockSpec,
    LayerSpec,
    ModelSpec,
    RelativeBiasSpec,
    StackSpec,
    TransformerSpec,
)
from accel_pipelines.models.weights import FirstRow, Joined, Offset, Transposed, Unrolled, Weights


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
    """A module's weights or a checkpoint's, each in its place."""

    spec: ModelSpec
    weights: Weights
    encoder: BoundTransformer | None
    decoder: BoundTransformer
    to_cross_kv: Linear | None  # from the encoder's last block, to every layer's keys and values
    output: Linear
    audio_encoder: BoundAudioEncoder | None

    @property
    def dtype(self) -> torch.dtype:
        return self.decoder.embedding[:1].dtype


def bind_model(spec: ModelSpec, weights: Weights) -> BoundModel:
    """Raises `UnsupportedError` unless the weights are exactly those that the spec names."""
    encoder = _transformer(spec.encoder, weights) if spec.encoder else None
    decoder = _transformer(spec.decoder, weights)
    if (norm := decoder.final_norm) is not None:
        norm = replace(norm, weight=Joined([norm.weight], spec.output_scale))
        decoder = replace(decoder, final_norm=norm)
    to_cross_kv = audio_encoder = None
    if (source := spec.encoder or spec.audio_encoder) is not None:
        layer, name = source.stack.layer, source.final_norm
        to_cross_kv = _to_cross_kv(spec.decoder.stack, layer.width, weights)
        norm = _norm(weights, name, layer) if name else None
        to_cross_kv = replace(to_cross_kv, prologue=norm)
    if spec.audio_encoder is not None:
        audio_encoder = _audio_encoder(spec.audio_encoder, weights)

    vocabulary, width = decoder.embedding.shape
    bias = FirstRow(weights.take(spec.output_bias, 1, vocabulary)) if spec.output_bias else None
    output = Linear(weights.take(spec.output, vocabulary, width), bias)
    output = replace(output, has_massive_inputs=spec.decoder.stack.layer.massive_activations)
    weights.refuse_left_overs([spec.shared_embedding or "", *spec.ignored, *spec.unused])
    return BoundModel(spec, weights, encoder, decoder, to_cross_kv, output, audio_encoder)


def _to_cross_kv(stack: StackSpec, width: int, weights: Weights) -> Linear:
    [cross] = (block for block in stack.layer.blocks if block.mixer == Mixer.CROSS_ATTENTION)
    sizes = {
        stack.prefix.format(index) + name: stack.layer.heads.kv_inner
        for index in range(stack.layers)
        for name in cross.source_inputs
    }
    return _linear(weights, sizes, width, cross.input_bias, unbiased=stack.unbiased)


def _audio_encoder(spec: AudioEncoderSpec, weights: Weights) -> BoundAudioEncoder:
    width = spec.stack.layer.width
    first, second = (
        Linear(
            Unrolled(weights.take(f"{name}.weight", width, channels, TAPS)),
            weights.take(f"{name}.bias", width),
        )
        for name, channels in zip(spec.convolutions, (spec.mel_bins, width), strict=True)
    )
    positions = weights.take(spec.positions.name, spec.positions.rows, width)
    return BoundAudioEncoder((first, second), positions, bind_stack(spec.stack, weights))


def bind_stack(spec: StackSpec, weights: Weights) -> Stack:
    if not spec.layers:
        raise UnsupportedError("the model has a stack without layers")
    attentions = {own: _attention(own, weights) for own in spec.attentions}
    blocks = [
        _block(
            block, spec, index, weights,
            attentions[spec.attentions[index]] if attentions else Attention(),
        )
        for index in range(spec.layers)
        for block in spec.layer.blocks
    ]  # fmt: skip
    if (bias := spec.relative_bias) is None:
        return Stack(blocks, spec.layer.heads)
    by_bucket = weights.take(bias.name, bias.buckets, spec.layer.heads.num_heads)[:]
    return Stack(blocks, spec.layer.heads, by_bucket[_distance_buckets(bias)].T)


def _attention(spec: AttentionSpec, weights: Weights) -> Attention:
    rotary = None
    if (own := spec.rotary) is not None:
        held = weights.take_if_there(own.name, len(own.frequencies))  # Converting may round them.
        values = own.frequencies if held is None else held[:].tolist()
        rotary = Rotary(torch.tensor(values, dtype=torch.float32, device="cpu"), own.scale)
    return Attention(spec.query_scale, rotary, None, spec.norms_first, spec.window, spec.soft_cap)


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


def _block(
    spec: BlockSpec, stack: StackSpec, index: int, weights: Weights, attention: Attention
) -> Block:
    layer, prefix = stack.layer, stack.prefix.format(index)
    attends, norm = spec.mixer != Mixer.FEED_FORWARD, _norm(weights, prefix + spec.norm, layer)
    heads, transposed = layer.heads, layer.transposed
    inner = heads.inner if attends else layer.feed_forward_width
    sizes = [inner] * len(spec.inputs)
    if spec.mixer == Mixer.PAGED_ATTENTION:
        sizes = [inner, heads.kv_inner, heads.kv_inner]
        sizes = sizes if len(spec.inputs) > 1 else [sum(sizes)]
    if spec.head_norms:
        query, key = (_norm(weights, prefix + n, layer, heads.head_dim) for n in spec.head_norms)
        attention = replace(attention, head_norms=(query, key))
    scale = heads.head_dim**-0.5 if attends and layer.scaled_queries else 1.0
    named = {prefix + name: size for name, size in zip(spec.inputs, sizes, strict=True)}
    inputs = _linear(
        weights, named, layer.width, spec.input_bias, transposed, scale, stack.unbiased
    )
    named = {prefix + spec.output: layer.width}
    output = _linear(weights, named, inner, spec.output_bias, transposed)
    inputs, output = (
        replace(own, has_massive_inputs=layer.massive_activations) for own in (inputs, output)
    )
    return Block(
        spec.mixer,
        index,
        replace(inputs, prologue=norm if layer.norm_first else None),
        replace(output, prologue=None if attends else layer.activation),
        None if layer.norm_first else norm,
        _norm(weights, prefix + spec.output_norm, layer) if spec.output_norm else None,
        attention,
    )


def _linear(
    weights: Weights,
    outputs: Mapping[str, int],
    inputs: int,
    biased: bool,
    transposed: bool = False,
    first_scale: float = 1.0,
    unbiased: tuple[str, ...] = (),
) -> Linear:
    """Modules, each with its number of `outputs`, as one layer. The first one's are scaled."""
    matrices = [
        Transposed(weights.take(f"{name}.weight", inputs, size))
        if transposed
        else weights.take(f"{name}.weight", size, inputs)
        for name, size in outputs.items()
    ]
    biases = [
        weights.take_bias(f"{name}.bias", size, biased and not name.endswith(unbiased))
        for name, size in outputs.items()
    ]
    if all(bias is None for bias in biases):
        return Linear(Joined(matrices, first_scale))
    filled = [
        torch.zeros(size, device="cpu") if bias is None else bias
        for bias, size in zip(biases, outputs.values(), strict=True)
    ]
    return Linear(Joined(matrices, first_scale), Joined(filled, first_scale))


def _norm(weights: Weights, module: str, layer: LayerSpec, width: int | None = None) -> Norm:
    gain = weights.take(f"{module}.weight", width or layer.width)
    bias = weights.take(f"{module}.bias", layer.width) if layer.centered_norm else None
    return Norm(Offset(gain, layer.gain_offset) if layer.gain_offset else gain, bias, layer.epsilon)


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
