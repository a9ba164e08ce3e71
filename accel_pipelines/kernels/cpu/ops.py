"""The Numba kernels as `torch.ops.accel_pipelines`, which TorchScript modules can call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu import rowwise
from accel_pipelines.kernels.cpu.attention.paged import BatchArrays
from accel_pipelines.kernels.cpu.attention.rotary import rotations_for
from accel_pipelines.kernels.cpu.gemm.linear import input_floats, linear
from accel_pipelines.kernels.cpu.schedule import (
    PHASE,
    Activations,
    Operation,
    StackArrays,
    run_stack,
)
from accel_pipelines.kernels.cpu.workspace import reuse, reuse_array
from accel_pipelines.kernels.descriptions import Heads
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


_STACK = (
    "Tensor schedule, Tensor weights, Tensor vectors, int[] heads, Tensor bias, Tensor rotaries"
)


def _stack_arrays(
    batch: list[Tensor],
    schedule: Tensor,
    weights: Tensor,
    vectors: Tensor,
    heads: list[int],
    bias: Tensor,
    rotaries: Tensor,
) -> tuple[Array, StackArrays, BatchArrays, Array]:
    """The phases, the stack, the batch and its rotations."""
    arrays = BatchArrays(*map(Tensor.numpy, batch))
    stack = StackArrays(weights.numpy(), vectors.numpy(), Heads(*heads), bias.numpy())
    rotations = rotations_for(arrays.positions, rotaries.numpy())
    return schedule.numpy().view(PHASE), stack, arrays, rotations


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
    phases, stack, arrays, rotations = _stack_arrays(batch, *described)
    context = stack, arrays, self_kv.numpy(), cross_kv.numpy()
    entries, layers = len(x), int(phases["layer"][-1]) + 1
    own = Activations(
        x.numpy().copy(),
        reuse_array("inputs", input_floats(entries, int(phases["inputs"].max()))),
        reuse_array("projected", entries * int(phases["projected"].max())),
        reuse_array("attended", entries * stack.heads.inner).reshape(entries, -1),
        rotations,
    )

    def run(some: Array, own: Activations) -> None:
        work = _work(stack.weights.nbytes, len(own.x))
        at_once = max(len(phases) * _WORK_AT_ONCE // work, 1)
        for first in range(0, len(some) if len(own.x) else 0, at_once):
            run_in_team(run_stack, work // layers, some[first : first + at_once], *context, own)

    if cross_queries is not None:
        cuts = np.flatnonzero(phases["operation"] == Operation.CROSS_ATTENTION)
        *parts, phases = np.split(phases, cuts)
        for part, queries in zip(parts, cross_queries.numpy(), strict=True):
            run(part, own)
            queries[:] = own.projected[: queries.size].reshape(queries.shape)
    if output_rows is not None:  # After the last attention, only those rows need go on.
        cut = np.flatnonzero(phases["operation"] == Operation.PREPARE_ATTENDED)[-1]
        run(phases[:cut], own)
        rows, rest = output_rows.numpy(), phases[cut:]
        run(rest, own := own._replace(x=own.x[rows], attended=own.attended[rows]))
    else:
        run(phases, own)
    return torch.from_numpy(own.x)


@_operator(f"attention(Tensor projected, Tensor[] batch, Tensor(a!) cache, {_STACK}) -> Tensor")
def _attention(projected: Tensor, batch: list[Tensor], cache: Tensor, *described: Any) -> Tensor:
    """It may overwrite `projected`."""
    phases, stack, arrays, rotations = _stack_arrays(batch, *described)
    source, layer = projected.numpy().reshape(-1), cache.numpy()
    result, out = _result(len(projected), stack.heads.inner)
    # A decoding step's attention is over before a helper has a core back from torch's threads.
    is_varlen = phases["operation"][0] == Operation.VARLEN_ATTENTION
    work = source.nbytes * int(arrays.prompt_starts[1]) // 8 if is_varlen else 0
    own = Activations(out, source[:0], source, out, rotations)
    run_in_team(run_stack, work, phases, stack, arrays, layer, layer, own)
    return result


@_operator(
    "linear(Tensor x, Tensor? residual, Tensor weights, Tensor epilogue, Tensor affine,"
    " int prologue, float epsilon, int rotation, int inputs, int outputs, bool logits) -> Tensor"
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
        source, (prologue, inputs, epsilon, rotation), affine.numpy(), packed, epilogue.numpy(),
        _NO_RESIDUAL if residual is None else residual.numpy(), out,
        reuse_array("inputs", input_floats(len(source), inputs)),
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
