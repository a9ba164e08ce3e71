"""The output layer on a CPU."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import BFLOAT16_WEIGHTS, FLOAT32, INT8
from accel_pipelines.kernels.cpu.layers import FusedLinear
from accel_pipelines.kernels.cpu.logits.pruned_argmax import PrunedArgmax
from accel_pipelines.kernels.cpu.logits.scores import CpuLogits, PrunedLogits, work_on_rows
from accel_pipelines.kernels.cpu.logits.top_k import rescore
from accel_pipelines.kernels.cpu.on_arrays import ArrayLinear
from accel_pipelines.kernels.output import Logits, not_finite
from accel_pipelines.parallel.team import run_in_team

# Most of int8's error is in the output layer, so its best candidates are computed again.
_RESCORED_CANDIDATES = 16


class CpuOutputLayer:
    """Implements `OutputLayer`."""

    def __init__(
        self,
        project: Callable[[Array], Array],
        table: Tensor | None,
        pruned: PrunedArgmax | None = None,
    ) -> None:
        self._project, self.table, self._pruned = project, table, pruned

    def prepare_argmax(self) -> None:
        if self._pruned is not None:
            self._pruned.prepare()

    def __call__(self, hidden: Tensor, argmax_only: bool = False) -> Logits:
        rows = hidden.numpy()
        if argmax_only and self._pruned is not None:
            return PrunedLogits(_checked(self._pruned.approximate_logits(rows)), rows, self._pruned)
        return CpuLogits(_checked(self._project(rows)))


def _checked(scores: Array) -> Array:
    if not np.isfinite(scores[:, 0]).all():  # In float32 an overflow reaches every score.
        raise not_finite()
    return scores


def pruned_argmax_of(layer: FusedLinear) -> PrunedArgmax | None:
    """Where one pays."""
    is_unpadded = layer.weights.dtype == BFLOAT16_WEIGHTS.storage and layer.inputs % 2 == 0
    if not (layer.weights.dtype == FLOAT32.storage or is_unpadded) or INT8.tile.emulated:
        return None
    return PrunedArgmax(layer.weights, layer.epilogue[0, : layer.outputs])


def rescoring(layer: FusedLinear, table: Tensor) -> Callable[[Array], Array]:
    rows, bias = torch.flatten(table, 1).numpy(), layer.epilogue[0].numpy()
    product = ArrayLinear(layer)

    def project(hidden: Array) -> Array:
        logits = product(hidden)
        run_in_team(rescore, work_on_rows(logits), logits, hidden, rows, bias, _RESCORED_CANDIDATES)
        return logits

    return project
