"""Makes a block's modules from its description."""

from collections.abc import Callable, Sequence

import torch
from torch import nn

from accel_pipelines.engine.model.stack import Projections, Stack
from accel_pipelines.engine.model.weights import Weights
from accel_pipelines.engine.specs.schema import BlockSpec, LayerSpec
from accel_pipelines.kernels.interface import Activation, Kernels, Layer, Norm


class LayerBuilder:
    def __init__(self, style: LayerSpec, weights: Weights, kernels: Kernels) -> None:
        self.style = style
        self.weights = weights
        self.kernels = kernels

    def stack(
        self, count: int, make_layer: Callable[[int], Layer], attention: nn.Module
    ) -> nn.Module:
        joined = self.kernels.join(count, make_layer, attention) if count else None
        return Stack(list(map(make_layer, range(count))), attention) if joined is None else joined

    def encoder_layer(
        self, prefix: str, attention: BlockSpec, feed_forward: BlockSpec, heads: int
    ) -> list[Projections]:
        return [self.projections(prefix, attention, heads), self.projections(prefix, feed_forward)]

    def projections(self, prefix: str, block: BlockSpec, heads: int | None = None) -> Projections:
        """`heads` is given for attention, and not for a feed-forward block."""
        style = self.style
        norm = self.norm(prefix, block.norm)
        before, after = (norm, None) if style.norm_first else (None, norm)
        scale = 1.0
        if heads and style.scaled_queries:
            scale = (len(self.weights.take(f"{prefix}{block.inputs[0]}.weight")) // heads) ** -0.5
        return Projections(
            self.linear([prefix + name for name in block.inputs], before, scale),
            self.linear([prefix + block.output], None if heads else style.activation),
            self.norm_layer(after),
        )

    def linear(
        self, names: Sequence[str], before: Norm | Activation | None, first_scale: float = 1.0
    ) -> nn.Module:
        """The named layers as one, with the first one's outputs scaled."""
        weights = [self.weights.take(f"{name}.weight") for name in names]
        biases = [self.weights.take_if_present(f"{name}.bias") for name in names]
        as_it_is = len(weights) == 1 and first_scale == 1.0  # Kernels make their own copy.
        weight = weights[0].float() if as_it_is else torch.cat(weights).float()
        bias = torch.cat(
            [
                part.new_zeros(len(part)) if bias is None else bias
                for part, bias in zip(weights, biases, strict=True)
            ]
        ).float()
        if first_scale != 1.0:
            weight[: len(weights[0])] *= first_scale
            bias[: len(weights[0])] *= first_scale
        return self.kernels.linear(weight, bias if bias.any() else None, before)

    def norm(self, prefix: str, name: str | None) -> Norm | None:
        if name is None:
            return None
        bias = self.weights.take(f"{prefix}{name}.bias") if self.style.centered_norm else None
        return Norm(self.weights.take(f"{prefix}{name}.weight"), bias, self.style.epsilon)

    def norm_layer(self, norm: Norm | None) -> nn.Module:
        return nn.Identity() if norm is None else self.kernels.norm(norm)
