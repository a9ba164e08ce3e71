"""Builds a bound model's modules on a back end."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import Norm, Weight
from accel_pipelines.kernels.interface import HostTransformer, Kernels
from accel_pipelines.kernels.output import OutputLayer
from accel_pipelines.models.audio_encoder import AudioEncoder
from accel_pipelines.models.binding import BoundModel, BoundTransformer
from accel_pipelines.models.spec import ModelSpec
from accel_pipelines.models.weights import Finite, Gathered


class Transformer(nn.Module):
    """Every family's encoder and decoder. It runs scripted or as it is."""

    def __init__(
        self, embedding: nn.Module, embedding_norm: nn.Module, stack: nn.Module, head: nn.Module
    ) -> None:
        super().__init__()
        self.embedding, self.embedding_norm = embedding, embedding_norm
        self.stack, self.head = stack, head

    def forward(
        self,
        batch: Batch,
        self_kv: Tensor | None = None,
        cross_kv: Tensor | None = None,
        output_rows: Tensor | None = None,
        cross_queries: Tensor | None = None,
    ) -> Tensor:
        x = self.embedding_norm(self.embedding(batch.tokens, batch.positions))
        return self.head(self.stack(x, batch, self_kv, cross_kv, output_rows, cross_queries))


@dataclass(frozen=True)
class ListedTokens:
    """The tokens of a shortlist's output layer, and what scores any other."""

    tokens: Array
    columns: dict[int, int]  # by token
    whole_table: Tensor
    whole_bias: Array


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    kernels: Kernels
    encoder: nn.Module | None  # to cross-attention's keys and values, [entries, layers * 2 * inner]
    decoder: nn.Module  # to the hidden states
    output_layer: OutputLayer
    positions: int | None  # the most that it has
    shortlist: ListedTokens | None
    to_cross_kv: nn.Module | None  # after an `AudioEncoder`, which stops short of it
    host_encoder: HostTransformer | None  # in `encoder`'s place
    host_decoder: HostTransformer | None

    def scripted(self) -> "Model":
        with torchscript_quietly():
            encoder = self.encoder and torch.jit.script(self.encoder)
            decoder = torch.jit.script(self.decoder)
            return replace(
                self, encoder=encoder, decoder=decoder, host_encoder=None, host_decoder=None
            )


@contextmanager
def torchscript_quietly() -> Iterator[None]:
    """That TorchScript is deprecated is our concern, and nothing a user can act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
        yield


def build_model(bound: BoundModel, kernels: Kernels, shortlist: Sequence[int] = ()) -> Model:
    """The modules get their own copies of the weights, and tied ones share a table."""
    tables: dict[int, Tensor] = {}  # by the weight's identity

    def table(weight: Weight) -> Tensor:
        if id(weight) not in tables:
            tables[id(weight)] = kernels.table(weight)
        return tables[id(weight)]

    def norm(description: Norm | None) -> nn.Module:
        return nn.Identity() if description is None else kernels.norm(description)

    def transformer(side: BoundTransformer, head: nn.Module) -> Transformer:
        width, scale = side.embedding.shape[1], side.embedding_scale
        embedding = kernels.embedding(table(side.embedding), width, scale, side.positions)
        return Transformer(embedding, norm(side.embedding_norm), kernels.stack(side.stack), head)

    def on_host(own: nn.Module | None) -> HostTransformer | None:
        if not isinstance(own, Transformer):
            return None
        return kernels.on_host(own.embedding, own.embedding_norm, own.stack, own.head)

    def output(weight: Weight, bias: Weight | None) -> OutputLayer:
        checked = None if bias is None else Finite(bias, True)
        return kernels.output_layer(replace(bound.output, weight=Finite(weight), bias=checked))

    weight, bias, listed = bound.output.weight, bound.output.bias, None
    if shortlist:
        tokens = np.array([token for token in shortlist if token < weight.shape[0]])
        columns = {token: column for column, token in enumerate(tokens.tolist())}
        biases = np.zeros(weight.shape[0]) if bias is None else bias[:].float().cpu().numpy().copy()
        listed = ListedTokens(tokens, columns, table(weight), biases)
        listed_bias = None if bias is None else torch.from_numpy(biases[tokens])
        output_layer = output(Gathered(weight, tokens), listed_bias)
    else:
        output_layer = output(weight, bias)
        if output_layer.table is not None:
            tables[id(weight)] = output_layer.table

    encoder: nn.Module | None = None
    to_cross_kv = None
    if bound.encoder and bound.to_cross_kv:
        encoder = transformer(bound.encoder, kernels.linear(bound.to_cross_kv))
    if bound.audio_encoder and bound.to_cross_kv:
        encoder = AudioEncoder(bound.audio_encoder, kernels)
        to_cross_kv = kernels.linear(bound.to_cross_kv)
    decoder = transformer(bound.decoder, norm(bound.decoder.final_norm))
    sides = [side for side in (bound.encoder, bound.decoder) if side]
    positions = [side.positions for side in sides if side.positions]
    return Model(
        bound.spec,
        kernels,
        encoder,
        decoder,
        output_layer,
        min((each.table.shape[0] - each.first for each in positions), default=None),
        listed,
        to_cross_kv,
        on_host(encoder),
        on_host(decoder),
    )
