"""The Numba kernels as `torch.ops.accel_pipelines`, which TorchScript modules can call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.kernels.cpu import rowwise
from accel_pipelines.kernels.cpu import schedule as fused
from accel_pipelines.kernels.cpu.attention import paged, varlen
from accel_pipelines.kernels.cpu.gemm.linear import linear
from accel_pipelines.kernels.cpu.jit import Array
from accel_pipelines.kernels.cpu.logits import top_k
from accel_pipelines.kernels.cpu.workspace import reuse, reuse_array
from accel_pipelines.parallel.team import run_in_team

# Library.impl holds the GIL for half as long as torch.library.custom_op does.
_library = torch.library.Library("accel_pipelines", "DEF")
_NO_RESIDUAL = np.empty((0, 0), np.float32)
_WORK_AT_ONCE = 2 * 10**9  # A fraction of a second, after which Ctrl-C has its turn.


def _operator(schema: str) -> Callable[[Callable[..., Any]], None]:
    def register(function: Callable[..., Any]) -> None:
        _library.impl(_library.define(schema), function, "CPU")

    return register


def _result(height: int, width: int) -> tuple[Tensor, Array]:
    tensor = torch.empty(height, width, dtype=torch.float32, device="cpu")
    return tensor, tensor.numpy()


def _work(weight_bytes: int, rows: int) -> int:
    """Multiplying a few rows takes as long as reading the weights."""
    return weight_bytes * (1 + rows // 8)


@_operator(
    "layers(Tensor x, Tensor(a!)[] context, Tensor[] arrays, Tensor shapes, Tensor norms, int norm,"
    " float epsilon, int heads, Tensor bias, Tensor schedule) -> Tensor"
)
def _layers(
    x: Tensor,
    context: list[Tensor],
    arrays: list[Tensor],
    shapes: Tensor,
    norms: Tensor,
    norm: int,
    epsilon: float,
    heads: int,
    bias: Tensor,
    schedule: Tensor,
) -> Tensor:
    sizes, phases, views = shapes.numpy(), schedule.numpy(), tuple(map(Tensor.numpy, arrays))
    count, height = len(sizes), x.shape[0]
    layers = fused.Layers(
        views[:count], views[count:-count], views[-count:], sizes, norms.numpy(), norm, epsilon,
        heads, bias.numpy(),
    )  # fmt: skip
    result, hidden = _result(*x.shape)
    hidden[:] = x.numpy()
    # Only one block's results are alive at a time, so they share their memory.
    widths, inner = sizes[::2, 2].tolist(), int(sizes[1, 1])
    room = reuse_array("projected", height * max(widths))
    projected = tuple(room[: height * width].reshape(height, width) for width in widths)
    attended = reuse_array("attended", height * inner).reshape(height, inner)

    kernel = fused.encode if len(context) == 1 else fused.decode
    arguments = layers, hidden, projected, attended, *map(Tensor.numpy, context)
    work = _work(sum(weights.nbytes for weights in layers.weights), height)
    at_once = max(len(phases) * _WORK_AT_ONCE // work, 1)
    for first in range(0, len(phases), at_once):
        run_in_team(kernel, work // len(views[0]), *arguments, phases[first : first + at_once])
    return result


@_operator(
    "linear(Tensor x, Tensor? residual, Tensor weights, Tensor epilogue, Tensor affine,"
    " int transform, float epsilon, int inputs, int outputs, bool logits) -> Tensor"
)
def _linear(
    x: Tensor,
    residual: Tensor | None,
    weights: Tensor,
    epilogue: Tensor,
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
    run_in_team(
        linear, _work(packed.nbytes, len(source)),
        source, (transform, inputs, epsilon), affine.numpy(), packed, epilogue.numpy(),
        _NO_RESIDUAL if residual is None else residual.numpy(), out,
    )  # fmt: skip
    return result


@_operator("transform(Tensor x, Tensor affine, int transform, float epsilon, int width) -> Tensor")
def _transform(x: Tensor, affine: Tensor, transform: int, epsilon: float, width: int) -> Tensor:
    result, out = _result(len(x), width)
    rowwise.prologue_rows(x.numpy(), transform, affine.numpy(), epsilon, out)
    return result


@_operator(
    "embed(Tensor tokens, Tensor position_ids, Tensor table, float scale, Tensor positions)"
    " -> Tensor"
)
def _embed(
    tokens: Tensor, position_ids: Tensor, table: Tensor, scale: float, positions: Tensor
) -> Tensor:
    result, out = _result(len(tokens), positions.shape[1])
    rowwise.embed(
        tokens.numpy(), position_ids.numpy(), table.numpy(), scale, positions.numpy(), out
    )
    return result


@_operator("rescore(Tensor(a!) logits, Tensor hidden, Tensor table, Tensor bias, int count) -> ()")
def _rescore(logits: Tensor, hidden: Tensor, table: Tensor, bias: Tensor, count: int) -> None:
    top_k.rescore(logits.numpy(), hidden.numpy(), table.numpy(), bias.numpy(), count)


@_operator("varlen_attention(Tensor qkv, Tensor lengths, int heads, Tensor bias) -> Tensor")
def _attend_within(qkv: Tensor, lengths: Tensor, heads: int, bias: Tensor) -> Tensor:
    source, counts = qkv.numpy(), lengths.numpy()
    result, out = _result(len(source), source.shape[1] // 3)
    work = source.nbytes * int(counts[0]) // 8
    run_in_team(varlen.varlen_attention, work, source, counts, heads, bias.numpy(), out)
    return result


@_operator(
    "decode_self_attention(Tensor qkv, Tensor(a!) cache, Tensor slots, int heads, Tensor bias)"
    " -> Tensor"
)
def _attend_to_past(qkv: Tensor, cache: Tensor, slots: Tensor, heads: int, bias: Tensor) -> Tensor:
    result, out = _result(qkv.shape[0], qkv.shape[1] // 3)
    paged.decode_self_attention(qkv.numpy(), cache.numpy(), slots.numpy(), heads, bias.numpy(), out)
    return result


@_operator(
    "decode_cross_attention(Tensor queries, Tensor memory, Tensor spans, int heads) -> Tensor"
)
def _attend_to_source(queries: Tensor, memory: Tensor, spans: Tensor, heads: int) -> Tensor:
    result, out = _result(*queries.shape)
    paged.decode_cross_attention(queries.numpy(), memory.numpy(), spans.numpy(), heads, out)
    return result
