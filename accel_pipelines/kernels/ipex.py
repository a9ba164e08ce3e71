"""The fused kernels, with the matrix products and norms on IPEX's operators. Import IPEX first."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.kernels.cpu.backend import CpuKernels, describe
from accel_pipelines.kernels.interface import Activation, Layer, Norm, Prologue

_TYPICAL_ROWS = 128  # IPEX lays the weights out for this many.
_MOST_INPUTS = 1024  # It shares a longer float32 sum among threads, which changes its bits.


class FusedActivation(nn.Module):
    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.transform, self.affine, _ = describe(activation)
        self.parts = 2 if activation.gated else 1

    def forward(self, x: Tensor) -> Tensor:
        width = x.shape[1] // self.parts
        return torch.ops.accel_pipelines.transform(x, self.affine, self.transform, 0.0, width)


class IpexNorm(nn.Module):
    def __init__(self, norm: Norm) -> None:
        super().__init__()
        _, (self.gain, self.shift), self.epsilon = describe(norm)
        self.centered = norm.bias is not None

    def forward(self, x: Tensor) -> Tensor:
        if self.centered:
            return torch.layer_norm(x, [x.shape[1]], self.gain, self.shift, self.epsilon)
        return torch.ops.torch_ipex.rmsnorm(x, self.gain, self.epsilon)


class _Product(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.halved = dtype == torch.bfloat16
        weight = weight.to("cpu", dtype, copy=True).contiguous()
        bias = None if bias is None else bias.to("cpu", dtype, copy=True)
        self.packed: Any = torch.ops.ipex_prepack.linear_prepack(weight, bias, _TYPICAL_ROWS)

    def forward(self, x: Tensor, sums: Tensor | None) -> Tensor:
        if self.halved:
            y: Tensor = torch.ops.ipex_prepack.linear_run(x.to(torch.bfloat16), self.packed).float()
            return y if sums is None else y.add_(sums)
        if sums is None:
            return torch.ops.ipex_prepack.linear_run(x, self.packed)
        return torch.ops.ipex_prepack.linear_add_run(x, sums, alpha=1, W_prepack=self.packed)


class IpexLinear(nn.Module):
    """It may overwrite `x` and `residual`, which a stack has no more use for."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, before: nn.Module, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.before = before
        self.width = _MOST_INPUTS if dtype == torch.float32 else weight.shape[1]
        first, *others = weight.split(self.width, dim=1)
        self.first = _Product(first, bias, dtype)
        self.others = nn.ModuleList(_Product(part, None, dtype) for part in others)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        parts = self.before(x).split(self.width, dim=1)
        y: Tensor = self.first(parts[0].contiguous(), residual)
        for index, product in enumerate(self.others):
            y = product(parts[index + 1].contiguous(), y)
        return y


class IpexKernels(CpuKernels):
    """Implements `Kernels` in float32 and bfloat16."""

    def __init__(self, precision: str) -> None:
        super().__init__(precision)
        self._float_dtype: torch.dtype = getattr(torch, precision)

    def norm(self, norm: Norm) -> nn.Module:
        return IpexNorm(norm)

    def linear(
        self, weight: Tensor, bias: Tensor | None, before: Norm | Activation | None = None
    ) -> nn.Module:
        first: nn.Module = nn.Identity()
        if isinstance(before, Norm):
            first = self.norm(before)
        elif before == Activation(Prologue.RELU):
            first = nn.ReLU(inplace=True)
        elif before is not None:
            first = FusedActivation(before)
        return IpexLinear(weight, bias, first, self._float_dtype)

    def output(self, weight: Tensor, bias: Tensor | None) -> nn.Module:
        return self.linear(weight, bias)

    def join(
        self, count: int, make_layer: Callable[[int], Layer], attention: nn.Module
    ) -> nn.Module | None:
        return None
