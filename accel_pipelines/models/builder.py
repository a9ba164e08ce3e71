"""Builds a bound model's modules on a back end."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.descriptions import Norm, Weight
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.kernels.output import OutputLayer
from accel_pipelines.kernels.runtime import Forward, Values
from accel_pipelines.kernels.tensors import ModuleForward
from accel_pipelines.models.audio_encoder import AudioEncoder
from accel_pipelines.models.binding import BoundModel, BoundTransformer
from accel_pipelines.models.model import ListedTokens, Model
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
        states: Tensor | None = None,
    ) -> Tensor:
        x = self.embedding_norm(self.embedding(batch.tokens, batch.positions))
        return self.head(
            self.stack(x, batch, self_kv, cross_kv, output_rows, cross_queries, states)
        )


def scripted(model: Model) -> Model:
    """On TorchScript modules, over the same weights."""

    def script(forward: Forward) -> Forward:
        if not isinstance(forward, ModuleForward):
            from accel_pipelines.kernels.cpu.backend import modules_of  # It imports Numba.

            forward = ModuleForward(Transformer(*modules_of(forward)), torch.device("cpu"))
        return replace(forward, module=torch.jit.script(forward.module))

    with torchscript_quietly():
        return replace(
            model,
            encoder=model.encoder and script(model.encoder),
            decoder=script(model.decoder),
            audio_encoder=model.audio_encoder and torch.jit.script(model.audio_encoder),
        )


@contextmanager
def torchscript_quietly() -> Iterator[None]:
    """That TorchScript is deprecated is our concern, and nothing a user can act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=r".*torch\.jit\.")
        yield


def build_model(bound: BoundModel, kernels: Kernels, shortlist: Sequence[int] = ()) -> Model:
    """The modules get their own copies of the weights, and tied ones share a table."""
    tables: dict[int, Values] = {}  # by the weight's identity

    def table(weight: Weight) -> Values:
        if id(weight) not in tables:
            tables[id(weight)] = kernels.table(weight)
        return tables[id(weight)]

    def norm(description: Norm | None) -> nn.Module:
        return nn.Identity() if description is None else kernels.norm(description)

    def transformer(side: BoundTransformer, head: nn.Module) -> Forward:
        width, scale = side.embedding.shape[1], side.embedding_scale
        embedding = kernels.embedding(table(side.embedding), width, scale, side.positions)
        parts = embedding, norm(side.embedding_norm), kernels.stack(side.stack), head
        return kernels.on_host(*parts) or ModuleForward(Transformer(*parts), kernels.device)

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

    encoder = audio_encoder = to_cross_kv = None
    if bound.encoder and bound.to_cross_kv:
        encoder = transformer(bound.encoder, kernels.linear(bound.to_cross_kv))
    if bound.audio_encoder and bound.to_cross_kv:
        audio_encoder = AudioEncoder(bound.audio_encoder, kernels)
        to_cross_kv = kernels.linear(bound.to_cross_kv)
    decoder = transformer(bound.decoder, norm(bound.decoder.final_norm))
    sides = [side for side in (bound.encoder, bound.decoder) if side]
    positions = [side.positions for side in sides if side.positions]
    return Model(
        bound.spec,
        kernels.runtime,
        encoder,
        decoder,
        output_layer,
        bound.decoder.stack.cache_shape,
        bound.decoder.stack.state_shape,
        min((each.table.shape[0] - each.first for each in positions), default=None),
        listed,
        audio_encoder,
        to_cross_kv,
    )
