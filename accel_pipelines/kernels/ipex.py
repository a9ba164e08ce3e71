"""The fused kernels, with the matrix products and norms on IPEX's operators. Import IPEX first."""

from typing import Any

import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.gemm.formats import FLOAT32
from accel_pipelines.kernels.cpu.gemm.packing import affine_of
from accel_pipelines.kernels.cpu.layers import packed_linear
from accel_pipelines.kernels.cpu.logits.best_tokens import PackedOutput
from accel_pipelines.kernels.cpu.output_layer import CpuOutputLayer, ProjectingOutputLayer
from accel_pipelines.kernels.descriptions import Activation, Linear, Norm, Prologue, Stack
from accel_pipelines.kernels.output import OutputLayer
from accel_pipelines.kernels.unfused_stack import UnfusedStack

_TYPICAL_ROWS = 128  # IPEX lays the weights out for this many.
_MOST_INPUTS = 1024  # It shares a longer float32 sum among threads, which changes its bits.


class _IpexNorm(nn.Module):
    def __init__(self, norm: Norm) -> None:
        super().__init__()
        (self.gain, self.shift), self.epsilon = affine_of(norm), norm.epsilon
        self.centered, self.has_bias = norm.is_centered, norm.bias is not None

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[0] == 0:  # A prefill leaves no rows, and IPEX's layer_norm fails on that.
            return x
        if self.centered:
            return torch.layer_norm(x, [x.shape[1]], self.gain, self.shift, self.epsilon)
        x = torch.ops.torch_ipex.rmsnorm(x, self.gain, self.epsilon)
        return x + self.shift if self.has_bias else x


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


class _IpexLinear(nn.Module):
    """It may overwrite `x` and `residual`, which a stack has no more use for."""

    def __init__(self, linear: Linear, prologue: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.prologue, self.scale = prologue, linear.scale
        weight, bias = linear.weight[:], None if linear.bias is None else linear.bias[:]
        self.width = _MOST_INPUTS if dtype == torch.float32 else weight.shape[1]
        first, *others = weight.split(self.width, dim=1)
        self.first = _Product(first, bias, dtype)
        self.others = nn.ModuleList(_Product(part, None, dtype) for part in others)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        parts = self.prologue(x).split(self.width, dim=1)
        y: Tensor = self.first(parts[0].contiguous(), residual if self.scale == 1.0 else None)
        for index, product in enumerate(self.others):
            y = product(parts[index + 1].contiguous(), y)
        if self.scale == 1.0:
            return y
        return y * self.scale if residual is None else residual.add_(y, alpha=self.scale)


class IpexKernels(CpuKernels):
    """Implements `Kernels` in float32 and bfloat16."""

    is_cacheable = False

    def __init__(self, precision: str) -> None:
        super().__init__(precision)
        self._float_dtype: torch.dtype = getattr(torch, precision)

    def norm(self, norm: Norm) -> nn.Module:
        return _IpexNorm(norm)

    def linear(self, linear: Linear) -> nn.Module:
        prologue: nn.Module = nn.Identity()
        if isinstance(linear.prologue, Norm):
            prologue = self.norm(linear.prologue)
        elif linear.prologue == Activation(Prologue.RELU):
            prologue = nn.ReLU(inplace=True)
        elif linear.prologue is not None:
            prologue = self.activation(linear.prologue)
        return _IpexLinear(
            linear, prologue, torch.float32 if linear.precision else self._float_dtype
        )

    def output_layer(self, linear: Linear) -> OutputLayer:
        module = self.linear(linear)

        def projection(hidden: Array) -> Array:
            return module(torch.from_numpy(hidden)).numpy()

        if self._format is not FLOAT32:
            return ProjectingOutputLayer(projection, None)
        own = packed_linear(linear, FLOAT32)
        return ProjectingOutputLayer(projection, CpuOutputLayer(PackedOutput(own), own.weights))

    def stack(self, stack: Stack) -> nn.Module:
        return UnfusedStack(stack, self, self.mixer)
