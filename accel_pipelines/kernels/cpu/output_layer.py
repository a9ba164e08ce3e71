"""The output layer on a CPU."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import BFLOAT16_WEIGHTS, FLOAT32, INT8
from accel_pipelines.kernels.cpu.launch import work_of
from accel_pipelines.kernels.cpu.logits.best_tokens import (
    NO_FIRST_PASS,
    NOT_PRUNED,
    PackedOutput,
    best_tokens,
    room_for,
)
from accel_pipelines.kernels.cpu.logits.pruned_argmax import pruned_argmax_of
from accel_pipelines.kernels.cpu.logits.scores import CpuLogits
from accel_pipelines.kernels.cpu.logits.sweep import BestTokens, SweepRoom
from accel_pipelines.kernels.cpu.logits.top_k import cap_softly, rescore_best
from accel_pipelines.kernels.cpu.logits.whole_layer import rescored_in
from accel_pipelines.kernels.output import Edits, Logits, TokenQuery, no_edits, not_finite
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.parallel.cores import ProcessLock
from accel_pipelines.parallel.team import run_in_team


class CpuOutputLayer:
    """Implements `OutputLayer`."""

    def __init__(self, packed: PackedOutput, table: Array) -> None:
        self.packed, self.table, self._lock = packed, table, ProcessLock()

    def prepare_argmax(self) -> None:
        layer = self.packed.layer
        is_unpadded = layer.weights.dtype == BFLOAT16_WEIGHTS.storage and layer.inputs % 2 == 0
        if not (layer.weights.dtype == FLOAT32.storage or is_unpadded) or INT8.tile.emulated:
            return
        with self._lock:
            if not len(self.packed.pruned.spread):
                self.packed = self.packed._replace(pruned=pruned_argmax_of(layer))
                self(np.zeros((1, layer.inputs), np.float32), True).argmax()  # to load the kernels

    def packed_for(self, argmax_only: bool, is_capped: bool) -> PackedOutput:
        """The first pass knows the mass of its unscored tokens only without a soft cap."""
        if argmax_only:
            return self.packed
        first_pass = NO_FIRST_PASS if is_capped else self.packed.first_pass
        return self.packed._replace(first_pass=first_pass, pruned=NOT_PRUNED)

    def first_pass_of(self, hidden: Array) -> tuple[Array, Array]:
        """Each row's best token, and whether it was left to the whole layer."""
        found, room = _best(self.packed, hidden, TokenQuery(1), no_edits(len(hidden)))
        return found.tokens[:, 0], room.open_rows > 0

    def __call__(self, hidden: Values, argmax_only: bool = False) -> Logits:
        return _LazyLogits(self, np.asarray(hidden), argmax_only)


class ProjectingOutputLayer:
    """Implements `OutputLayer` with another library's product, and our pruned argmax if given."""

    def __init__(self, project: Callable[[Array], Array], own: CpuOutputLayer | None) -> None:
        self._project, self._own = project, None if INT8.tile.emulated else own
        self.table = own.table if own else None

    def prepare_argmax(self) -> None:
        if self._own is not None:
            self._own.prepare_argmax()

    def __call__(self, hidden: Values, argmax_only: bool = False) -> Logits:
        if argmax_only and self._own is not None:
            return self._own(hidden, True)
        return CpuLogits(_checked(self._project(np.asarray(hidden))))


class _LazyLogits(CpuLogits):
    """The scores are written out only for a use that needs them all."""

    def __init__(self, output: CpuOutputLayer, hidden: Array, argmax_only: bool) -> None:
        self._output, self._hidden, self._argmax_only = output, hidden, argmax_only
        self._cap = 0.0

    @cached_property
    def _scores(self) -> Array:  # type: ignore[override]
        layer, table, *_ = self._output.packed
        scores = _checked(layer(self._hidden))
        if len(table):
            best = CpuLogits(scores).top_k(rescored_in(layer))[1]
            rescore_best(scores, self._hidden, table, layer.epilogue[0], best)
        if self._cap:
            cap_softly(scores, self._cap)
        return scores

    @property
    def _is_written(self) -> bool:
        return "_scores" in vars(self)

    @property
    def width(self) -> int:
        return self._output.packed.layer.outputs

    def soft_cap(self, cap: float) -> None:
        if self._is_written or self._cap:
            return super().soft_cap(cap)
        self._cap = float(cap)

    def argmax(self) -> Array:
        if self._is_written:
            return super().argmax()
        return self.best(TokenQuery(1), no_edits(len(self._hidden)))[1][:, 0]

    def best(self, query: TokenQuery, edits: Edits) -> tuple[Array, Array]:
        if self._is_written or (self._cap and query.soft_cap):
            return CpuLogits(self._scores).best(query, edits)
        cap = self._cap or query.soft_cap
        query = query._replace(count=min(query.count, self.width), soft_cap=cap)
        output = self._output.packed_for(self._argmax_only, cap > 0)
        return _best(output, self._hidden, query, edits)[0]


def _best(
    output: PackedOutput, hidden: Array, query: TokenQuery, edits: Edits
) -> tuple[BestTokens, SweepRoom]:
    rows, shape = len(hidden), (len(hidden), query.count)
    found = BestTokens(np.empty(shape, np.float32), np.empty(shape, np.int64))
    room, work = room_for(output, rows, query, len(edits.tokens)), output.layer.weights.nbytes
    run_in_team(best_tokens, work_of(work, rows), output, hidden, query, edits, found, room)
    if np.isnan(found.values[:, 0]).any():
        raise not_finite()
    return found, room


def _checked(scores: Array) -> Array:
    if not np.isfinite(scores[:, 0]).all():  # In float32 an overflow reaches every score.
        raise not_finite()
    return scores
