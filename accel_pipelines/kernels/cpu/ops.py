"""The Numba kernels as `torch.ops.accel_pipelines`, which TorchScript modules can call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu import rowwise
from accel_pipelines.kernels.cpu.launch import (
    NO_RESIDUAL,
    PackedStack,
    StackLauncher,
    launch_linear,
)

# Library.impl holds the GIL for half as long as torch.library.custom_op does.
_library = torch.library.Library("accel_pipelines", "DEF")


def _operator(schema: str) -> Callable[[Callable[..., Any]], None]:
    def register(function: Callable[..., Any]) -> None:
        _library.impl(_library.define(schema), function, "CPU")

    return register


def _result(height: int, width: int) -> tuple[Tensor, Array]:
    tensor = torch.empty(height, width, dtype=torch.float32, device="cpu")
    return tensor, tensor.numpy()


def _launcher_of(stack: list[Tensor]) -> StackLauncher:
    return StackLauncher(PackedStack(*map(Tensor.numpy, stack)))


def _optional(tensor: Tensor | None) -> Array | None:
    return None if tensor is None else tensor.numpy()


@_operator(
    "layers(Tensor x, Tensor[] batch, Tensor? output_rows, Tensor(b!)? cross_queries,"
    " Tensor(a!)? self_kv, Tensor? cross_kv, Tensor(c!)? states, Tensor[] stack) -> Tensor"
)
def _layers(x: Tensor, batch: list[Tensor], *others: Any) -> Tensor:
    *given, stack = others
    arrays = x.numpy().copy(), Batch(*map(Tensor.numpy, batch))
    return torch.from_numpy(_launcher_of(stack).layers(*arrays, *map(_optional, given)))


@_operator("mixer(Tensor projected, Tensor[] batch, Tensor(a!)? cache, Tensor[] stack) -> Tensor")
def _mixer(
    projected: Tensor, batch: list[Tensor], cache: Tensor | None, stack: list[Tensor]
) -> Tensor:
    """It may overwrite `projected`."""
    arrays = projected.numpy(), Batch(*map(Tensor.numpy, batch)), _optional(cache)
    return torch.from_numpy(_launcher_of(stack).mixer(*arrays))


@_operator(
    "linear(Tensor x, Tensor? residual, Tensor weights, Tensor epilogue, Tensor affine,"
    " int prologue, float epsilon, int scheme, int inputs, int outputs) -> Tensor"
)
def _linear(
    x: Tensor,
    residual: Tensor | None,
    weights: Tensor,
    epilogue: Tensor,
    affine: Tensor,
    prologue: int,
    epsilon: float,
    scheme: int,
    inputs: int,
    outputs: int,
) -> Tensor:
    result, out = _result(len(x), outputs)
    launch_linear(
        x.numpy(), (prologue, inputs, epsilon, scheme), affine.numpy(), weights.numpy(),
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
