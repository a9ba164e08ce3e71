"""An encoder's layers on the kernels. Sentences lie end to end, without padding."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.engine.model.layers import LayerBuilder
from accel_pipelines.engine.model.stack import Projections
from accel_pipelines.engine.model.weights import Weights
from accel_pipelines.engine.specs.encoders import EncoderSpec
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.hf.customization import refuse_customized
from accel_pipelines.kernels.interface import Kernels
from accel_pipelines.parallel.cores import allowed_torch_threads
from accel_pipelines.parallel.pool import parallel_map
from accel_pipelines.parallel.team import team_size

GROUP_TOKENS = 512  # About this many tokens' activations stay in a CPU's cache.
_FEWEST_TOKENS = 48  # With fewer for each core, reading the weights is the cost, so cores share it.


class EncoderStack:
    def __init__(self, encoder: Any, family: EncoderSpec, kernels: Kernels) -> None:
        """Copy the encoder's weights, or raise `UnsupportedError`."""
        refuse_customized(encoder, within=family.layers.partition(".")[0])
        if getattr(encoder.config, "pruned_heads", None):
            raise UnsupportedError("the model has pruned heads")
        layers = encoder.get_submodule(family.layers)
        builder = LayerBuilder(family.style, Weights(layers), kernels)

        def layer(index: int) -> list[Projections]:
            prefix = f"{index}."
            return builder.encoder_layer(
                prefix, family.attention, family.feed_forward, family.heads
            )

        self._attention: Any = kernels.attention(family.heads, None)
        self._body: Any = builder.stack(len(layers) - 1, layer, self._attention)
        self._last = layer(len(layers) - 1)  # Apart, since some heads need only its first row.
        builder.weights.refuse_left_overs(())

    def __call__(self, x: Tensor, lengths: Tensor, first_only: bool) -> Tensor:
        """[all tokens, width] to the same, or to each sentence's first row."""
        if not x.is_cpu:
            return self._run(x, lengths, first_only)
        threads = team_size() or allowed_torch_threads(torch.get_num_threads())
        groups = _groups(x, lengths, threads)

        def run(group: tuple[Tensor, Tensor]) -> Tensor:
            return self._run(*group, first_only)

        inline = threads == 1 or (len(groups) == 1 and team_size())
        return torch.cat(list(map(run, groups)) if inline else parallel_map(run, groups, threads))

    def _run(self, x: Tensor, lengths: Tensor, first_only: bool) -> Tensor:
        attention, feed_forward = self._last
        x = self._body.encode(x, lengths)
        attended = self._attention.varlen(attention.inputs(x), lengths)
        if first_only:
            starts = lengths.cumsum(0) - lengths
            attended, x = attended[starts], x[starts]
        return feed_forward(attention.finish(attended, x))


def _groups(x: Tensor, lengths: Tensor, threads: int) -> list[tuple[Tensor, Tensor]]:
    """Runs of whole sentences, about equally long, that keep every thread busy."""
    count = max(round(len(x) / GROUP_TOKENS), 1)
    if len(x) >= threads * _FEWEST_TOKENS and len(lengths) >= 2 * threads:
        count = -(-count // threads) * threads
    edges = np.concatenate([[0], lengths.numpy().cumsum()])
    cuts = np.abs(edges - np.linspace(0, len(x), count + 1)[:, None]).argmin(axis=1)
    return [(x[edges[a] : edges[b]], lengths[a:b]) for a, b in pairwise(cuts) if a < b]
