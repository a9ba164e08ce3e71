"""Binds a spec to its weights. The result is what a back end builds from, with no matrix read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.descriptions import (
    Linear,
    Norm,
    Positions,
    Stack,
    Weight,
)
from accel_pipelines.models.audio_encoder import BoundAudioEncoder
from accel_pipelines.models.blocks import AttentionSpec, DeltaNetSpec, ExpertsSpec
from accel_pipelines.models.spec import (
    TAPS,
    AudioEncoderSpec,
    ModelSpec,
    StackSpec,
    TransformerSpec,
)
from accel_pipelines.models.stack_binding import Scope, bind_stack, joined
from accel_pipelines.models.weights import FirstRow, Joined, Unrolled, Weights, matches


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

    @property
    def is_bfloat16(self) -> bool:
        """Whether packing its matrices in bfloat16 loses nothing. A checkpoint's have one dtype."""
        if self.weights.stamps:
            return self.dtype == torch.bfloat16
        matrices = packed_matrices(self.spec, self.weights.by_name).values()
        return all(each[:1].dtype == torch.bfloat16 for each in matrices)


def packed_matrices(spec: ModelSpec, by_name: Mapping[str, Weight]) -> dict[str, Weight]:
    """The weights that take the model's precision. The kernels keep the others in float32."""
    small = set()
    for prefix, own in spec.blocks:
        if isinstance(own, ExpertsSpec):
            small |= {f"{prefix}{module}.weight" for module in own.router.modules}
        elif isinstance(own, DeltaNetSpec):
            small.add(prefix + own.convolution)
    return {
        name: weight
        for name, weight in by_name.items()
        if len(weight.shape) > 1
        and name not in small
        and not matches(name, spec.ignored + spec.unused)
    }


def bind_model(spec: ModelSpec, weights: Weights) -> BoundModel:
    """Raises `UnsupportedError` unless the weights are exactly those that the spec names."""
    encoder = _transformer(spec.encoder, weights) if spec.encoder else None
    decoder = _transformer(spec.decoder, weights)
    if (norm := decoder.final_norm) is not None:
        norm = replace(norm, weight=Joined([norm.weight], spec.output_scale))
        decoder = replace(decoder, final_norm=norm)
    to_cross_kv = audio_encoder = None
    if (source := spec.encoder or spec.audio_encoder) is not None:
        to_cross_kv = _to_cross_kv(spec.decoder.stack, source.stack.width, weights)
        norm = Scope(weights).optional_norm(source.final_norm, source.stack.width)
        to_cross_kv = replace(to_cross_kv, prologue=norm)
    if spec.audio_encoder is not None:
        audio_encoder = _audio_encoder(spec.audio_encoder, weights)

    vocabulary, width = decoder.embedding.shape
    bias = FirstRow(weights.take(spec.output_bias, 1, vocabulary)) if spec.output_bias else None
    output = Linear(weights.take(spec.output, vocabulary, width), bias)
    output = replace(output, has_massive_inputs=decoder.stack.cache_shape.has_outliers)
    weights.refuse_left_overs([spec.shared_embedding or "", *spec.ignored, *spec.unused])
    return BoundModel(spec, weights, encoder, decoder, to_cross_kv, output, audio_encoder)


def _to_cross_kv(stack: StackSpec, width: int, weights: Weights) -> Linear:
    parts = []
    for index, layer in enumerate(stack.layers):
        for own in layer:
            if isinstance(own, AttentionSpec) and own.source_inputs is not None:
                scope, spec = Scope(weights, stack.prefix.format(index)), own.source_inputs
                parts += scope.parts(spec, [own.heads.kv_inner] * 2, width)
    return joined(spec, parts)


def _audio_encoder(spec: AudioEncoderSpec, weights: Weights) -> BoundAudioEncoder:
    width = spec.stack.width
    first, second = (
        Linear(
            Unrolled(weights.take(f"{name}.weight", width, channels, TAPS)),
            weights.take(f"{name}.bias", width),
        )
        for name, channels in zip(spec.convolutions, (spec.mel_bins, width), strict=True)
    )
    positions = weights.take(spec.positions.name, spec.positions.rows, width)
    return BoundAudioEncoder((first, second), positions, bind_stack(spec.stack, weights))


def _transformer(spec: TransformerSpec, weights: Weights) -> BoundTransformer:
    width, scope, positions = spec.stack.width, Scope(weights), None
    if (own := spec.positions) is not None:
        table = weights.take(own.name, own.rows if own.is_state else None, width)
        positions = Positions(table, own.first, own.unpositioned_token)
    if (by_layer := spec.stack.layer_embeddings) and by_layer.tokens < spec.vocabulary:
        raise UnsupportedError("some tokens have no embeddings for each layer")
    return BoundTransformer(
        weights.take(spec.embedding, spec.vocabulary, width),
        spec.embedding_scale,
        positions,
        scope.optional_norm(spec.embedding_norm, width),
        bind_stack(spec.stack, weights),
        scope.optional_norm(spec.final_norm, width),
    )
