"""Norms, activations, linear layers and embeddings in plain torch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accel_pipelines.kernels.descriptions import Activation, Prologue


class ReferenceNorm(nn.Module):
    def __init__(
        self, weight: Tensor, bias: Tensor | None, epsilon: float, is_centered: bool
    ) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight)
        self.bias = None if bias is None else nn.Buffer(bias)
        self.epsilon, self.is_centered = epsilon, is_centered

    def forward(self, x: Tensor) -> Tensor:
        if self.is_centered:
            return F.layer_norm(x, [x.shape[-1]], self.weight, self.bias, self.epsilon)
        x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.epsilon) * self.weight
        return x if self.bias is None else x + self.bias


class ReferenceActivation(nn.Module):
    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.function = {
            Prologue.RELU: nn.ReLU(),
            Prologue.GELU: nn.GELU(),
            Prologue.GELU_TANH: nn.GELU("tanh"),
            Prologue.SILU: nn.SiLU(),
        }[activation.function]
        self.gated = activation.gated

    def forward(self, x: Tensor) -> Tensor:
        if self.gated:
            gate, value = x.chunk(2, dim=1)
            return self.function(gate) * value
        return self.function(x)


class ReferenceLinear(nn.Module):
    def __init__(
        self, weight: Tensor, bias: Tensor | None, prologue: nn.Module, scale: float
    ) -> None:
        super().__init__()
        self.weight = nn.Buffer(weight)
        self.bias = None if bias is None else nn.Buffer(bias)
        self.prologue, self.scale = prologue, scale

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = F.linear(self.prologue(x).to(self.weight.dtype), self.weight, self.bias).float()
        if self.scale != 1.0:
            y = y * self.scale
        return y if residual is None else residual + y


class ReferenceEmbedding(nn.Module):
    def __init__(
        self, table: Tensor, scale: float, by_position: Tensor | None, first: int, unpositioned: int
    ) -> None:
        super().__init__()
        self.table = nn.Buffer(table)
        self.by_position = None if by_position is None else nn.Buffer(by_position)
        self.scale, self.first, self.unpositioned = scale, first, unpositioned

    def forward(self, tokens: Tensor, positions: Tensor) -> Tensor:
        x = self.table[tokens].float() * self.scale
        if self.by_position is not None:
            rows = torch.where(tokens == self.unpositioned, tokens, positions + self.first)
            x = x + self.by_position[rows]
        return x
