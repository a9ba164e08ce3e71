"""Calls the large kernels on NumPy arrays, with their buffers, in the thread's team."""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.blocked import BLOCKED_FROM
from accel_pipelines.kernels.cpu.attention.long_inputs import (
    attend_in_long_prompts,
    attend_in_long_sentences,
)
from accel_pipelines.kernels.cpu.attention.rotary import rotations_for
from accel_pipelines.kernels.cpu.gemm.linear import input_floats, linear
from accel_pipelines.kernels.cpu.schedule import (
    PHASE,
    Activations,
    Operation,
    StackArrays,
    run_stack,
)
from accel_pipelines.kernels.cpu.workspace import reuse_array
from accel_pipelines.parallel.team import run_in_team

NO_RESIDUAL = np.empty((0, 0), np.float32)
_WORK_AT_ONCE = 2 * 10**9  # A fraction of a second, after which Ctrl-C has its turn.


def _work(weight_bytes: int, rows: int) -> int:
    """Multiplying a few rows takes as long as reading the weights."""
    return weight_bytes * (1 + rows // 8)


def logits_buffer(rows: int, width: int) -> Array:
    """It holds until the thread's next one."""
    return reuse_array("logits", rows * width).reshape(rows, width)


def launch_linear(
    x: Array,
    prologue: tuple[int, int, float, int],
    affine: Array,
    weights: Array,
    epilogue: Array,
    residual: Array,
    out: Array,
) -> None:
    buffer = reuse_array("inputs", input_floats(len(x), prologue[1]))
    work = _work(weights.nbytes, len(x))
    run_in_team(linear, work, x, prologue, affine, weights, epilogue, residual, out, buffer)


class StackLauncher:
    def __init__(self, schedule: Array, stack: StackArrays, rotaries: Array) -> None:
        self._phases = phases = schedule.view(PHASE)
        self._stack, self._rotaries, self._layers = stack, rotaries, int(phases["layer"][-1]) + 1
        self._inputs, self._projected = int(phases["inputs"].max()), int(phases["projected"].max())
        self._is_varlen = Operation.VARLEN_ATTENTION in phases["operation"]

    def layers(
        self,
        x: Array,
        batch: Batch,
        output_rows: Array | None,
        cross_queries: Array | None,
        self_kv: Array,
        cross_kv: Array,
    ) -> Array:
        """It overwrites `x`."""
        phases, stack, entries = self._phases, self._stack, len(x)
        own = Activations(
            x,
            reuse_array("inputs", input_floats(entries, self._inputs)),
            reuse_array("projected", entries * self._projected),
            reuse_array("attended", entries * stack.heads.inner).reshape(entries, -1),
            rotations_for(batch.positions, self._rotaries),
        )

        def run(some: Array, own: Activations) -> None:
            work = _work(stack.weights.nbytes, len(own.x))
            at_once = max(len(self._phases) * _WORK_AT_ONCE // work, 1)
            for first in range(0, len(some) if len(own.x) else 0, at_once):
                part = some[first : first + at_once]
                self._run(part, work // self._layers, batch, self_kv, cross_kv, own)

        if cross_queries is not None:
            cuts = np.flatnonzero(phases["operation"] == Operation.CROSS_ATTENTION)
            *parts, phases = np.split(phases, cuts)
            for part, queries in zip(parts, cross_queries, strict=True):
                run(part, own)
                queries[:] = own.projected[: queries.size].reshape(queries.shape)
        if output_rows is not None:  # After the last attention, only those rows need go on.
            cut = np.flatnonzero(phases["operation"] == Operation.PREPARE_ATTENDED)[-1]
            run(phases[:cut], own)
            own = own._replace(x=own.x[output_rows], attended=own.attended[output_rows])
            run(phases[cut:], own)
        else:
            run(phases, own)
        return own.x

    def attention(self, projected: Array, batch: Batch, cache: Array, out: Array) -> None:
        """For a schedule of one mixer. It may overwrite `projected`."""
        phases, source = self._phases, projected.reshape(-1)
        # A decoding step's attention is over before a helper has a core back from torch's threads.
        work = source.nbytes * int(batch.prompt_starts[1]) // 8 if self._is_varlen else 0
        rotations = rotations_for(batch.positions, self._rotaries)
        own = Activations(out, source[:0], source, out, rotations)
        self._run(phases, work, batch, cache, cache, own)

    def _run(
        self,
        phases: Array,
        work: int,
        batch: Batch,
        self_kv: Array,
        cross_kv: Array,
        own: Activations,
    ) -> None:
        stack, first = self._stack, 0
        for last in self._with_long_inputs(phases, batch):
            run_in_team(
                run_stack, work, phases[first : last + 1], stack, batch, self_kv, cross_kv, own
            )
            phase, entries, first = phases[last], len(own.x), last + 1
            projected = own.projected[: entries * phase["projected"]].reshape(entries, -1)
            given, rest = (projected, self_kv[phase["layer"]]), (stack.bias, own.attended)
            if self._is_varlen:
                arguments = *given, batch.prompt_starts, stack.heads, *rest
                run_in_team(attend_in_long_sentences, work, *arguments)
            else:
                run_in_team(
                    attend_in_long_prompts, work, *given, batch, stack.heads, phases[last:], *rest
                )
        if first < len(phases):
            run_in_team(run_stack, work, phases[first:], stack, batch, self_kv, cross_kv, own)

    def _with_long_inputs(self, phases: Array, batch: Batch) -> list[int]:
        """The phases that leave entries to blocked attention."""
        if self._is_varlen:
            operation, reach = Operation.VARLEN_ATTENTION, np.diff(batch.prompt_starts)
        else:
            operation = Operation.PAGED_ATTENTION
            reach = batch.positions[: len(batch.is_prompt)] * batch.is_prompt
        if reach.max(initial=0) < BLOCKED_FROM:
            return []
        return list(np.flatnonzero(phases["operation"] == operation))
