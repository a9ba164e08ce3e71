"""The Numba kernels as `torch.ops.accel_pipelines`, which TorchScript modules can call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu import rowwise
from accel_pipelines.kernels.cpu.launch import NO_RESIDUAL, StackLauncher, launch_linear
from accel_pipelines.kernels.cpu.schedule import StackArrays
from accel_pipelines.kernels.descriptions import Heads

# Library.impl holds the GIL for half as long as torch.library.custom_op does.
_library = torch.library.Library("accel_pipelines", "DEF")


def _operator(schema: str) -> Callable[[Callable[..., Any]], None]:
    def register(function: Callable[..., Any]) -> None:
        _library.impl(_library.define(schema), function, "CPU")

    return register


def _result(height: int, width: int) -> tuple[Tensor, Array]:
    tensor = torch.empty(height, width, dtype=torch.float32, device="cpu")
    return tensor, tensor.numpy()


_STACK = (
    "Tensor schedule, Tensor weights, Tensor vectors, int[] heads, Tensor bias, Tensor rotaries"
)


def _launcher_of(
    schedule: Tensor,
    weights: Tensor,
    vectors: Tensor,
    heads: list[int],
    bias: Tensor,
    rotaries: Tensor,
) -> StackLauncher:
    stack = StackArrays(weights.numpy(), vectors.numpy(), Heads(*heads), bias.numpy())
    return StackLauncher(schedule.numpy(), stack, rotaries.numpy())


@_operator(
    "layers(Tensor x, Tensor[] batch, Tensor? output_rows, Tensor(b!)? cross_queries,"
    f" Tensor(a!) self_kv, Tensor cross_kv, {_STACK}) -> Tensor"
)
def _layers(
    x: Tensor,
    batch: list[Tensor],
    output_rows: Tensor | None,
    cross_queries: Tensor | None,
    self_kv: Tensor,
    cross_kv: Tensor,
    *described: Any,
) -> Tensor:
    arrays = Batch(*map(Tensor.numpy, batch))
    rows, queries = (
        None if each is None else each.numpy() for each in (output_rows, cross_queries)
    )
    arguments = x.numpy().copy(), arrays, rows, queries, self_kv.numpy(), cross_kv.numpy()
    return torch.from_numpy(_launcher_of(*described).layers(*arguments))


@_operator(f"attention(Tensor projected, Tensor[] batch, Tensor(a!) cache, {_STACK}) -> Tensor")
def _attention(projected: Tensor, batch: list[Tensor], cache: Tensor, *described: Any) -> Tensor:
    """It may overwrite `projected`."""
    result, out = _result(len(projected), Heads(*described[3]).inner)
    arrays = Batch(*map(Tensor.numpy, batch))
    _launcher_of(*described).attention(projected.numpy(), arrays, cache.numpy(), out)
    return result


@_operator(
    "linear(Tensor x, Tensor? residual, Tensor weights, Tensor epilogue, Tensor affine,"
    " int prologue, float epsilon, int rotation, int inputs, int outputs) -> Tensor"
)
def _linear(
    x: Tensor,
    residual: Tensor | None,
    weights: Tensor,
    epilogue: Tensor,
    affine: Tensor,
    prologue: int,
    epsilon: float,
    rotation: int,
    inputs: int,
    outputs: int,
) -> Tensor:
    result, out = _result(len(x), outputs)
    launch_linear(
        x.numpy(), (prologue, inputs, epsilon, rotation), affine.numpy(), weights.numpy(),
        epilogue.numpy(), NO_RESIDUAL if residual is None else residual.numpy(), out,
    )  # fmt: skip
    return result


@_operator("prologue(Tensor x, Tensor affine, int kind, float epsilon, int width) -> Tensor")
def _prologue(x: Tensor, affine: Tensor, kind: int, epsilon: float, width: int) -> Tensor:
    result, out = _result(len(x), width)
    rowwise.prologue_rows(x.numpy(), kind, affine.numpy(), epsilon, out)
    return result


@_operator(
    "embed(Tensor tokens, Tensor positions, Tensor table, float scale, Tensor by_position,"
    " int first_position, int unpositioned_token) -> Tensor"
)
def _embed(
    tokens: Tensor,
    positions: Tensor,
    table: Tensor,
    scale: float,
    by_position: Tensor,
    first_position: int,
    unpositioned_token: int,
) -> Tensor:
    result, out = _result(len(tokens), by_position.shape[1])
    rowwise.embed(
        tokens.numpy(), positions.numpy(), table.numpy(), scale, by_position.numpy(),
        first_position, unpositioned_token, out,
    )  # fmt: skip
    return result
