"""The Numba kernels as `torch.ops.accel_pipelines`, which TorchScript modules can call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu import rowwise
from accel_pipelines.kernels.cpu.attention.paged import BatchArrays
from accel_pipelines.kernels.cpu.gemm.linear import linear
from accel_pipelines.kernels.cpu.schedule import (
    MIXER_OPERATIONS,
    PHASE,
    Operation,
    StackArrays,
    run_attention,
    run_stack,
)
from accel_pipelines.kernels.cpu.workspace import reuse, reuse_array
from accel_pipelines.kernels.descriptions import Heads, Mixer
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
    "layers(Tensor x, Tensor[] batch, Tensor? output_rows, Tensor(a!) self_kv, Tensor cross_kv,"
    " Tensor schedule, Tensor weights, Tensor vectors, int[] heads, Tensor bias) -> Tensor"
)
def _layers(
    x: Tensor,
    batch: list[Tensor],
    output_rows: Tensor | None,
    self_kv: Tensor,
    cross_kv: Tensor,
    schedule: Tensor,
    weights: Tensor,
    vectors: Tensor,
    heads: list[int],
    bias: Tensor,
) -> Tensor:
    phases, hidden = schedule.numpy().view(PHASE), x.numpy().copy()
    stack = StackArrays(weights.numpy(), vectors.numpy(), Heads(*heads), bias.numpy())
    context = stack, BatchArrays(*map(Tensor.numpy, batch)), self_kv.numpy(), cross_kv.numpy()
    entries, layers = len(hidden), int(phases["layer"][-1]) + 1
    projected = reuse_array("projected", entries * int(phases["projected"].max()))
    attended = reuse_array("attended", entries * stack.heads.inner).reshape(entries, -1)

    def run(some: Array, hidden: Array, attended: Array) -> None:
        work = _work(stack.weights.nbytes, len(hidden))
        at_once = max(len(phases) * _WORK_AT_ONCE // work, 1)
        for first in range(0, len(some), at_once):
            own = some[first : first + at_once]
            run_in_team(run_stack, work // layers, own, *context, hidden, projected, attended)

    if output_rows is not None:  # After the last attention, only those rows need go on.
        cut = np.flatnonzero(phases["operation"] == Operation.ADD_ATTENDED)[-1]
        run(phases[:cut], hidden, attended)
        hidden, attended = hidden[output_rows.numpy()], attended[output_rows.numpy()]
        run(phases[cut:], hidden, attended)
    else:
        run(phases, hidden, attended)
    return torch.from_numpy(hidden)


@_operator(
    "attention(int mixer, Tensor projected, Tensor[] batch, Tensor(a!) cache, int[] heads,"
    " Tensor bias) -> Tensor"
)
def _attention(
    mixer: int,
    projected: Tensor,
    batch: list[Tensor],
    cache: Tensor,
    heads: list[int],
    bias: Tensor,
) -> Tensor:
    source, arrays, shape = projected.numpy(), BatchArrays(*map(Tensor.numpy, batch)), Heads(*heads)
    result, out = _result(len(source), shape.inner)
    # A decoding step's attention is over before a helper has a core back from torch's threads.
    work = (
        source.nbytes * int(arrays.prompt_starts[1]) // 8 if mixer == Mixer.VARLEN_ATTENTION else 0
    )
    operations = np.array(MIXER_OPERATIONS[Mixer(mixer)], np.int64)
    run_in_team(
        run_attention, work, operations, source, arrays, cache.numpy(), shape, bias.numpy(), out
    )
    return result


@_operator(
    "linear(Tensor x, Tensor? residual, Tensor weights, Tensor epilogue, Tensor affine,"
    " int prologue, float epsilon, int inputs, int outputs, bool logits) -> Tensor"
)
def _linear(
    x: Tensor,
    residual: Tensor | None,
    weights: Tensor,
    epilogue: Tensor,
    affine: Tensor,
    prologue: int,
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
        source, (prologue, inputs, epsilon), affine.numpy(), packed, epilogue.numpy(),
        _NO_RESIDUAL if residual is None else residual.numpy(), out,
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
