"""The Numba kernels as `torch.ops.accel_pipelines`, which TorchScript modules can call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.kernels import attention, rows, scores
from accel_pipelines.kernels.crew import run_in_parts
from accel_pipelines.kernels.jit import Array
from accel_pipelines.kernels.linear import linear
from accel_pipelines.kernels.memory import reuse

# Library.impl holds the GIL for half as long as torch.library.custom_op does.
_library = torch.library.Library("accel_pipelines", "DEF")
_NO_RESIDUAL = np.empty((0, 0), np.float32)


def _operator(schema: str) -> Callable[[Callable[..., Any]], None]:
    def register(function: Callable[..., Any]) -> None:
        _library.impl(_library.define(schema), function, "CPU")

    return register


def _result(height: int, width: int) -> tuple[Tensor, Array]:
    tensor = torch.empty(height, width, dtype=torch.float32, device="cpu")
    return tensor, tensor.numpy()


@_operator(
    "linear(Tensor x, Tensor? residual, Tensor weights, Tensor columns, Tensor affine,"
    " int transform, float epsilon, int inputs, int outputs, bool logits) -> Tensor"
)
def _linear(
    x: Tensor,
    residual: Tensor | None,
    weights: Tensor,
    columns: Tensor,
    affine: Tensor,
    transform: int,
    epsilon: float,
    inputs: int,
    outputs: int,
    logits: bool,
) -> Tensor:
    source, packed = x.numpy(), weights.numpy()
    if logits:
        result = reuse("logits", torch.float32, len(source), outputs)
        out = result.numpy()
    else:
        result, out = _result(len(source), outputs)
    run_in_parts(
        linear, packed.nbytes * (1 + len(source) // 8),
        source, (transform, inputs, epsilon), affine.numpy(), packed, columns.numpy(),
        _NO_RESIDUAL if residual is None else residual.numpy(), out,
    )  # fmt: skip
    return result


@_operator("transform(Tensor x, Tensor affine, int transform, float epsilon, int width) -> Tensor")
def _transform(x: Tensor, affine: Tensor, transform: int, epsilon: float, width: int) -> Tensor:
    result, out = _result(len(x), width)
    rows.transform_rows(x.numpy(), transform, affine.numpy(), epsilon, out)
    return result


@_operator(
    "embed(Tensor tokens, Tensor places, Tensor table, float scale, Tensor positions) -> Tensor"
)
def _embed(
    tokens: Tensor, places: Tensor, table: Tensor, scale: float, positions: Tensor
) -> Tensor:
    result, out = _result(len(tokens), positions.shape[1])
    rows.embed(tokens.numpy(), places.numpy(), table.numpy(), scale, positions.numpy(), out)
    return result


@_operator("rescore(Tensor(a!) logits, Tensor hidden, Tensor table, Tensor bias, int count) -> ()")
def _rescore(logits: Tensor, hidden: Tensor, table: Tensor, bias: Tensor, count: int) -> None:
    scores.rescore(logits.numpy(), hidden.numpy(), table.numpy(), bias.numpy(), count)


@_operator("attend_within(Tensor qkv, Tensor lengths, int heads, Tensor bias) -> Tensor")
def _attend_within(qkv: Tensor, lengths: Tensor, heads: int, bias: Tensor) -> Tensor:
    source, counts = qkv.numpy(), lengths.numpy()
    result, out = _result(len(source), source.shape[1] // 3)
    work = source.nbytes * int(counts[0]) // 8
    run_in_parts(attention.attend_within, work, source, counts, heads, bias.numpy(), out)
    return result


@_operator(
    "attend_to_past(Tensor qkv, Tensor(a!) cache, Tensor slots, int heads, Tensor bias) -> Tensor"
)
def _attend_to_past(qkv: Tensor, cache: Tensor, slots: Tensor, heads: int, bias: Tensor) -> Tensor:
    result, out = _result(qkv.shape[0], cache.shape[2])
    attention.attend_to_past(qkv.numpy(), cache.numpy(), slots.numpy(), heads, bias.numpy(), out)
    return result


@_operator("attend_to_source(Tensor queries, Tensor memory, Tensor spans, int heads) -> Tensor")
def _attend_to_source(queries: Tensor, memory: Tensor, spans: Tensor, heads: int) -> Tensor:
    result, out = _result(*queries.shape)
    attention.attend_to_source(queries.numpy(), memory.numpy(), spans.numpy(), heads, out)
    return result
