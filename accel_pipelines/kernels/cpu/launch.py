"""Calls the large kernels on NumPy arrays, with their buffers, in the thread's team."""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.blocked import BLOCKED_FROM
from accel_pipelines.kernels.cpu.attention.disentangled import disentangled_attention
from accel_pipelines.kernels.cpu.attention.long_inputs import (
    attend_in_long_prompts,
    attend_in_long_sentences,
)
from accel_pipelines.kernels.cpu.attention.rotary import rotations_for
from accel_pipelines.kernels.cpu.gemm.linear import linear
from accel_pipelines.kernels.cpu.gemm.preparing import input_floats
from accel_pipelines.kernels.cpu.phases import PHASE, Operation, X
from accel_pipelines.kernels.cpu.schedule import Activations, Memories, StackArrays, run_stack
from accel_pipelines.kernels.cpu.workspace import reuse_array
from accel_pipelines.kernels.descriptions import Heads
from accel_pipelines.parallel.team import run_in_team

NO_RESIDUAL = np.empty((0, 0), np.float32)
_NO_STATES = np.empty((0, 0, 0), np.float32)
_READ = "tokens", "positions", "sequence_ids", "is_prompt"  # by layers that write to no cache
_STATE_PER_INPUT = 32  # about how much larger a delta net's state is than an entry's inputs
_FIRST_MIXERS = Operation.VARLEN_ATTENTION, Operation.PAGED_ATTENTION, Operation.DELTA_NET
WORK_AT_ONCE = 2 * 10**9  # A fraction of a second, after which Ctrl-C has its turn.


def work_of(weight_bytes: int, rows: int) -> int:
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
    work = work_of(weights.nbytes, len(x))
    run_in_team(linear, work, x, prologue, affine, weights, epilogue, residual, out, buffer)


class PackedStack(NamedTuple):
    schedule: Array  # the bytes of its phases
    weights: Array
    vectors: Array
    bias: Array
    layer_embeddings: Array
    rotaries: Array
    no_cache: Array  # It stands in for a cache of the same type, so that one kernel serves all.


def _rows_of(own: Activations, at: int, floats: int) -> Array:
    """An operand, as the kernel finds it."""
    entries = len(own.x)
    return own.x if at == X else own.scratch[entries * at :][: entries * floats].reshape(-1, floats)


class StackLauncher:
    def __init__(self, packed: PackedStack) -> None:
        self.phases = phases = packed.schedule.view(PHASE)
        self.stack = StackArrays(
            packed.weights, packed.vectors, packed.bias, packed.layer_embeddings
        )
        self._rotaries, self._no_cache = packed.rotaries, packed.no_cache
        self.floats = int((phases["target_at"] + phases["target_floats"]).max())  # for each entry
        self._bytes = packed.weights.nbytes + packed.vectors.nbytes
        operations = phases["operation"]
        self._is_varlen = Operation.VARLEN_ATTENTION in operations
        self.depth = max(int(np.isin(operations, _FIRST_MIXERS).sum()), 1)

    def work_for(self, entries: int) -> int:
        return work_of(self._bytes, entries)

    def layers(
        self,
        x: Array,
        batch: Batch,
        output_rows: Array | None,
        cross_queries: Array | None,
        self_kv: Array | None,
        cross_kv: Array | None,
        states: Array | None,
    ) -> Array:
        """It overwrites `x`."""
        phases, memories = self.phases, self.memories(self_kv, cross_kv, states)
        scratch = reuse_array("scratch", len(x) * self.floats)
        own = Activations(x, scratch, rotations_for(batch.positions, self._rotaries))

        def run(some: Array, batch: Batch, own: Activations) -> None:
            work = self.work_for(len(own.x))
            at_once = max(len(self.phases) * WORK_AT_ONCE // work, 1)
            for first in range(0, len(some) if len(own.x) else 0, at_once):
                self._run(some[first : first + at_once], work // self.depth, batch, memories, own)

        if cross_queries is not None:
            cuts = np.flatnonzero(phases["operation"] == Operation.CROSS_ATTENTION)
            crosses, (*parts, phases) = phases[cuts], np.split(phases, cuts)
            for part, cross, queries in zip(parts, crosses, cross_queries, strict=True):
                run(part, batch, own)
                queries[:] = _rows_of(own, cross["source_at"], cross["source_floats"])
        if output_rows is not None:
            cut = phases["narrows"].argmax()
            run(phases[:cut], batch, own)
            phases, fields = phases[cut:], batch._asdict().items()
            batch = batch._replace(
                **{name: own[output_rows] for name, own in fields if name in _READ and len(own)}
            )
            own = _narrowed(own, phases, output_rows)
        run(phases, batch, own)
        return own.x

    def mixer(self, projected: Array, batch: Batch, cache: Array | None) -> Array:
        """For a schedule of one mixer. The `cache` may be states. It overwrites `projected`."""
        out = np.empty((len(projected), self.floats), np.float32)
        if self.phases[0]["operation"] == Operation.DELTA_NET:
            memories, work = self.memories(None, None, cache), projected.nbytes * _STATE_PER_INPUT
        else:
            # A decoding step's attention is over before a helper has a core back from torch's.
            memories = self.memories(cache, cache, None)
            work = projected.nbytes * int(batch.prompt_starts[1]) // 8 if self._is_varlen else 0
        own = Activations(
            projected, out.reshape(-1), rotations_for(batch.positions, self._rotaries)
        )
        self._run(self.phases, work, batch, memories, own)
        return out

    def memories(
        self, self_kv: Array | None, cross_kv: Array | None, states: Array | None = None
    ) -> Memories:
        return Memories(
            self._no_cache if self_kv is None else self_kv,
            self._no_cache if cross_kv is None else cross_kv,
            _NO_STATES if states is None else states,
        )

    def _run(
        self, phases: Array, work: int, batch: Batch, memories: Memories, own: Activations
    ) -> None:
        stack, first, kv = self.stack, 0, memories.self_kv
        for last in self._left_to_others(phases, batch):
            run_in_team(run_stack, work, phases[first : last + 1], stack, batch, memories, own)
            phase, first = phases[last], last + 1
            heads = Heads(*(int(phase[name]) for name in Heads._fields))
            planes = kv[phase["layer"] :][: phase["planes"]]
            cache = planes.reshape(2, kv.shape[2], len(planes) * kv.shape[3])
            source = _rows_of(own, phase["source_at"], phase["source_floats"])
            out = _rows_of(own, phase["target_at"], phase["target_floats"])
            starts, rest = batch.prompt_starts, (heads, phases[last:], stack.bias, out)
            if phase["reach"]:
                rest = heads, phases[last:], stack.vectors, out
                run_in_team(disentangled_attention, work, source, starts, *rest)
            elif self._is_varlen:
                run_in_team(attend_in_long_sentences, work, source, cache, starts, *rest)
            else:
                run_in_team(attend_in_long_prompts, work, source, cache, batch, *rest)
        if first < len(phases):
            run_in_team(run_stack, work, phases[first:], stack, batch, memories, own)

    def _left_to_others(self, phases: Array, batch: Batch) -> list[int]:
        """The phases that leave entries to blocked or disentangled attention."""
        if self._is_varlen:
            operation, reach = Operation.VARLEN_ATTENTION, np.diff(batch.prompt_starts)
        else:
            operation = Operation.PAGED_ATTENTION
            reach = batch.positions[: len(batch.is_prompt)] * batch.is_prompt
        if reach.max(initial=0) < BLOCKED_FROM:
            return list(np.flatnonzero(phases["reach"])) if self._is_varlen else []
        return list(np.flatnonzero(phases["operation"] == operation))


def _narrowed(own: Activations, rest: Array, rows: Array) -> Activations:
    """Some rows of all that the `rest` of the phases read."""
    gates = rest[rest["operation"] == Operation.GATE_EMBEDDINGS][:1]
    places = [rest[0][["source_at", "source_floats"]], *gates[["side_at", "side_floats"]]]
    kept = [_rows_of(own, *place)[rows] for place in places]
    own = Activations(own.x[rows], own.scratch, own.rotations.take(rows, axis=1))
    for place, values in zip(places, kept, strict=True):
        _rows_of(own, *place)[:] = values
    return own
