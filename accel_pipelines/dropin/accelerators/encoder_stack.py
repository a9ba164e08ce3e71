"""An encoder's layers on the kernels. Sentences lie end to end, without padding."""

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array, starts_of
from accel_pipelines.dropin.hf.customization import refuse_customized
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.kernels.batch import source_batch
from accel_pipelines.kernels.descriptions import Weight
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.kernels.tensors import device_batch
from accel_pipelines.models.spec import EncoderSpec
from accel_pipelines.models.stack_binding import bind_stack
from accel_pipelines.models.weights import Weights, weights_of
from accel_pipelines.parallel.cores import allowed_torch_threads
from accel_pipelines.parallel.pool import parallel_map
from accel_pipelines.parallel.team import team_size

GROUP_TOKENS = 512  # About this many tokens' activations stay in a CPU's cache.
_FEWEST_TOKENS = 48  # With fewer for each core, reading the weights is the cost, so cores share it.


class EncoderStack:
    def __init__(self, encoder: Any, spec: EncoderSpec, kernels: Kernels) -> None:
        """Copy the encoder's weights, or raise `UnsupportedError`."""
        by_name: dict[str, Weight] = {}
        for name in spec.replaced:
            refuse_customized(encoder, within=name)
            by_name |= weights_of(encoder.get_submodule(name), name).by_name
        if getattr(encoder.config, "pruned_heads", None):
            raise UnsupportedError("the model has pruned heads")
        layers, weights = encoder.get_submodule(spec.layers), Weights(by_name)
        kept = spec.stack.layers[: len(layers)]  # Some may be cut off.
        stack = bind_stack(replace(spec.stack, layers=kept), weights)
        weights.refuse_left_overs(spec.unused)
        self._stack = kernels.stack(stack)

    def __call__(self, x: Tensor, lengths: Array, first_only: bool) -> Tensor:
        """[all tokens, width] to the same, or to each sentence's first row."""

        def run(group: tuple[Tensor, Array]) -> Tensor:
            batch = device_batch(source_batch(group[1]), x.device)
            rows = batch.prompt_starts[:-1] if first_only else None
            return self._stack(group[0], batch, output_rows=rows)

        if not x.is_cpu:
            return run((x, lengths))
        threads = team_size() or allowed_torch_threads(torch.get_num_threads())
        groups = _groups(x, lengths, threads)
        inline = threads == 1 or (len(groups) == 1 and team_size())
        return torch.cat(list(map(run, groups)) if inline else parallel_map(run, groups, threads))


def _groups(x: Tensor, lengths: Array, threads: int) -> list[tuple[Tensor, Array]]:
    """Runs of whole sentences, about equally long, that keep every thread busy."""
    count = max(round(len(x) / GROUP_TOKENS), 1)
    if len(x) >= threads * _FEWEST_TOKENS and len(lengths) >= 2 * threads:
        count = math.ceil(count / threads) * threads
    edges = starts_of(lengths)
    cuts = np.abs(edges - np.linspace(0, len(x), count + 1)[:, None]).argmin(axis=1)
    return [(x[edges[a] : edges[b]], lengths[a:b]) for a, b in pairwise(cuts) if a < b]
