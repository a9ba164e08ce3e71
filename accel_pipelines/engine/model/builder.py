"""Fills the encoder and the decoder from a transformers model."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.engine.model.layers import LayerBuilder
from accel_pipelines.engine.model.modules import Decoder, Embedder, Encoder
from accel_pipelines.engine.model.weights import Weights
from accel_pipelines.engine.specs.seq2seq import ModelSpec, StackSpec, family_of
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.hf.customization import refuse_customized
from accel_pipelines.kernels.interface import CacheShape, Kernels, Layer, PrunedArgmax


@dataclass(frozen=True)
class ShortHead:
    """The output layer for a shortlist, and what scores any other token."""

    tokens: np.ndarray
    columns: dict[int, int]  # by token
    output: nn.Module
    vectors: nn.Module  # an embedding of the whole output layer
    bias: np.ndarray


@dataclass(frozen=True)
class Model:
    """The modules, and the sizes that their inputs must keep to: kernels check no bounds."""

    encoder: nn.Module
    decoder: Any
    kernels: Kernels
    cache_shape: CacheShape
    source_vocabulary: int
    target_vocabulary: int
    positions: int | None
    head: ShortHead | None  # With one, the decoder gives hidden states.
    screen: PrunedArgmax | None

    def scripted(self) -> "Model":
        with torchscript_quietly():
            encoder, decoder = torch.jit.script(self.encoder), torch.jit.script(self.decoder)
        return replace(self, encoder=encoder, decoder=decoder)


@contextmanager
def torchscript_quietly() -> Iterator[None]:
    """That TorchScript is deprecated is our concern, and nothing a user can act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
        yield


def build_model(model: Any, kernels: Kernels, shortlist: Sequence[int] = ()) -> Model:
    """Copy the model's weights into new modules, or raise `UnsupportedError`."""
    family = family_of(model)
    refuse_customized(model)
    return _Builder(family, Weights(model), kernels).network(shortlist)


def _distance_buckets(reach: int, buckets: int, both_ways: bool) -> Tensor:
    """T5's bucket for each key position minus query position, from -reach to reach."""
    distances = torch.arange(-reach, reach + 1)
    per_side = buckets // 2 if both_ways else buckets
    sizes = distances.abs() if both_ways else (-distances).clamp(min=0)
    exact = per_side // 2
    growth = torch.log(sizes.clamp(min=exact) / exact) / math.log(reach / exact)
    coarse = (exact + (growth * (per_side - exact)).long()).clamp(max=per_side - 1)
    return torch.where(sizes < exact, sizes, coarse) + per_side * (both_ways & (distances > 0))


class _Builder(LayerBuilder):
    def __init__(self, family: ModelSpec, weights: Weights, kernels: Kernels) -> None:
        super().__init__(family.style, weights, kernels)
        self.family = family

    def network(self, shortlist: Sequence[int]) -> Model:
        family, take = self.family, self.weights.take
        head = take("lm_head.weight")
        target_vocabulary = len(take(f"{family.decoder.prefix}embed_tokens.weight"))
        if len(head) != target_vocabulary:
            raise UnsupportedError("the output layer and the embeddings differ in size")
        bias = take(family.output_bias).flatten() if family.output_bias else None
        short_head = self.short_head(head, bias, shortlist) if shortlist else None
        output = nn.Identity() if short_head else self.kernels.output(head, bias)
        screen = None if short_head else self.kernels.screen(head, bias)
        decoder, encoder = self.decoder(output), self.encoder()
        self.weights.refuse_left_overs(family.unused)

        first_layer = family.decoder.prefix + family.decoder.layer.format(0)
        queries = f"{first_layer}{family.decoder.self_attention.inputs[0]}.weight"
        heads = family.decoder.heads
        positions = [
            len(take(stack.prefix + stack.positions)) - family.first_position
            for stack in (family.encoder, family.decoder)
            if stack.positions
        ]
        return Model(
            encoder,
            decoder,
            self.kernels,
            CacheShape(family.decoder.layers, heads, len(take(queries)) // heads),
            source_vocabulary=len(take(f"{family.encoder.prefix}embed_tokens.weight")),
            target_vocabulary=target_vocabulary,
            positions=min(positions, default=None),
            head=short_head,
            screen=screen,
        )

    def short_head(self, head: Tensor, bias: Tensor | None, shortlist: Sequence[int]) -> ShortHead:
        tokens = [token for token in shortlist if token < len(head)]
        self._rows = head[tokens]  # Kernels know a table by its address, which must not be reused.
        return ShortHead(
            np.array(tokens),
            {token: column for column, token in enumerate(tokens)},
            self.kernels.output(self._rows, None if bias is None else bias[tokens]),
            self.kernels.embedding(head, 1.0, None),
            np.zeros(len(head)) if bias is None else bias.float().cpu().numpy().copy(),
        )

    def encoder(self) -> Encoder:
        stack, decoder = self.family.encoder, self.family.decoder

        def layer(index: int) -> Layer:
            prefix = _layer_prefixes(stack)[index]
            return self.encoder_layer(prefix, stack.self_attention, stack.feed_forward, stack.heads)

        assert decoder.cross_attention is not None
        keys_and_values = [
            prefix + name
            for prefix in _layer_prefixes(decoder)
            for name in decoder.cross_attention.inputs[1:]
        ]
        to_memory = self.linear(keys_and_values, self.norm(stack.prefix, stack.final_norm))
        joined = self.stack(stack.layers, layer, self.attention(stack, both_ways=True))
        return Encoder(self.embedder(stack), joined, to_memory, decoder.layers)

    def decoder(self, output: nn.Module) -> Decoder:
        family, stack = self.family, self.family.decoder
        assert stack.cross_attention is not None
        queries_only = replace(stack.cross_attention, inputs=stack.cross_attention.inputs[:1])

        def layer(index: int) -> Layer:
            prefix = _layer_prefixes(stack)[index]
            return (
                self.projections(prefix, stack.self_attention, stack.heads),
                self.projections(prefix, queries_only, stack.heads),
                self.projections(prefix, stack.feed_forward),
            )

        norm = self.norm(stack.prefix, stack.final_norm)
        if norm is not None:
            norm = replace(norm, weight=norm.weight.float() * family.output_scale)
        joined = self.stack(stack.layers, layer, self.attention(stack, both_ways=False))
        return Decoder(self.embedder(stack), joined, self.norm_layer(norm), output)

    def embedder(self, stack: StackSpec) -> Embedder:
        family = self.family
        embedding = self.kernels.embedding(
            self.weights.take(f"{stack.prefix}embed_tokens.weight"),
            family.embedding_scale,
            self.weights.take(stack.prefix + stack.positions) if stack.positions else None,
        )
        norm = self.norm_layer(self.norm(stack.prefix, stack.embedding_norm))
        return Embedder(embedding, norm, family.first_position, family.unpositioned_token)

    def attention(self, stack: StackSpec, both_ways: bool) -> nn.Module:
        if stack.relative_position_bias is None:
            return self.kernels.attention(stack.heads, None)
        by_bucket = self.weights.take(
            stack.prefix + stack.relative_position_bias
        )  # [buckets, heads]
        buckets = _distance_buckets(self.family.max_distance, len(by_bucket), both_ways)
        return self.kernels.attention(stack.heads, by_bucket[buckets].T)


def _layer_prefixes(stack: StackSpec) -> list[str]:
    return [stack.prefix + stack.layer.format(index) for index in range(stack.layers)]
