"""The output layer on a CPU."""

from collections.abc import Callable

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import BFLOAT16_WEIGHTS, FLOAT32, INT8
from accel_pipelines.kernels.cpu.logits.pruned_argmax import PrunedArgmax
from accel_pipelines.kernels.cpu.logits.scores import CpuLogits, PrunedLogits
from accel_pipelines.kernels.cpu.logits.top_k import Rescoring
from accel_pipelines.kernels.cpu.on_arrays import PackedLinear
from accel_pipelines.kernels.output import Logits, not_finite
from accel_pipelines.kernels.runtime import Values

# Most of int8's error is in the output layer, so its best candidates are computed again.
_RESCORED_CANDIDATES = 16


class CpuOutputLayer:
    """Implements `OutputLayer`."""

    def __init__(
        self,
        project: Callable[[Array], Array] | PackedLinear,
        table: Array | None,
        pruned: PrunedArgmax | None = None,
    ) -> None:
        self._project, self.table, self._pruned = project, table, pruned

    def prepare_argmax(self) -> None:
        if self._pruned is not None:
            self._pruned.prepare()

    def __call__(self, hidden: Values, argmax_only: bool = False) -> Logits:
        rows = np.asarray(hidden)
        if argmax_only and self._pruned is not None:
            return PrunedLogits(_checked(self._pruned.approximate_logits(rows)), rows, self._pruned)
        return CpuLogits(_checked(self._project(rows)))


class Int8OutputLayer:
    """Implements `OutputLayer`."""

    def __init__(self, layer: PackedLinear, table: Array) -> None:
        self._project, self.table = layer, table
        self._rows, self._bias = table.reshape(len(table), -1), layer.epilogue[0]

    def prepare_argmax(self) -> None:
        pass

    def __call__(self, hidden: Values, argmax_only: bool = False) -> Logits:
        rescoring = Rescoring(np.asarray(hidden), self._rows, self._bias, _RESCORED_CANDIDATES)
        return CpuLogits(_checked(self._project(rescoring.hidden)), rescoring)


def _checked(scores: Array) -> Array:
    if not np.isfinite(scores[:, 0]).all():  # In float32 an overflow reaches every score.
        raise not_finite()
    return scores


def pruned_argmax_of(layer: PackedLinear) -> PrunedArgmax | None:
    """Where one pays."""
    is_unpadded = layer.weights.dtype == BFLOAT16_WEIGHTS.storage and layer.inputs % 2 == 0
    if not (layer.weights.dtype == FLOAT32.storage or is_unpadded) or INT8.tile.emulated:
        return None
    return PrunedArgmax(layer.weights, layer.epilogue[0, : layer.outputs])
