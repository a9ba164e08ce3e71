"""Makes the reference modules from their descriptions."""

import math

import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.descriptions import (
    Activation,
    Attention,
    AttentionKind,
    CacheShape,
    DeltaNet,
    Heads,
    Linear,
    Norm,
    Positions,
    Stack,
    Weight,
)
from accel_pipelines.kernels.reference.attention import (
    CrossAttention,
    HeadTransform,
    PagedAttention,
    VarlenAttention,
)
from accel_pipelines.kernels.reference.delta_net import ReferenceDeltaNet
from accel_pipelines.kernels.reference.layers import (
    ReferenceActivation,
    ReferenceEmbedding,
    ReferenceLinear,
    ReferenceNorm,
)
from accel_pipelines.kernels.reference.logits import ReferenceOutputLayer
from accel_pipelines.kernels.runtime import planes_for
from accel_pipelines.kernels.tensors import on_device
from accel_pipelines.kernels.unfused_stack import UnfusedStack


class ReferenceKernels:
    """Implements `Kernels` and `Runtime` on any device, in any floating-point precision."""

    cautions = ()
    is_cacheable = False

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self._dtype, self.device, self.device_name = dtype, device, str(device)

    @property
    def runtime(self) -> "ReferenceKernels":
        return self

    def norm(self, norm: Norm) -> nn.Module:
        weight, bias = self._copy(norm.weight), self._optional(norm.bias)
        return ReferenceNorm(weight, bias, norm.epsilon, norm.is_centered)

    def activation(self, activation: Activation) -> nn.Module:
        return ReferenceActivation(activation)

    def linear(self, linear: Linear) -> ReferenceLinear:
        dtype = torch.float32 if linear.precision else self._dtype
        prologue: nn.Module = nn.Identity()
        if isinstance(linear.prologue, Norm):
            prologue = self.norm(linear.prologue)
        elif linear.prologue is not None:
            prologue = ReferenceActivation(linear.prologue)
            if dtype == torch.float16:  # T5's feed-forward outputs overflow it.
                dtype = torch.float32
        weight, bias = self._copy(linear.weight, dtype), self._optional(linear.bias, dtype)
        return ReferenceLinear(weight, bias, prologue, linear.scale)

    def table(self, weight: Weight) -> Tensor:
        return self._copy(weight, self._dtype)

    def embedding(
        self, table: Tensor, width: int, scale: float, positions: Positions | None
    ) -> nn.Module:
        if positions is None:
            return ReferenceEmbedding(table, scale, None, 0, -1)
        by_position = self._copy(positions.table)
        return ReferenceEmbedding(
            table, scale, by_position, positions.first, positions.unpositioned_token
        )

    def output_layer(self, linear: Linear) -> ReferenceOutputLayer:
        return ReferenceOutputLayer(self.linear(linear))

    def on_host(self, *modules: nn.Module) -> None:
        return None

    def stack(self, stack: Stack) -> nn.Module:
        return UnfusedStack(stack, self, self.mixer)

    def mixer(self, own: Attention | DeltaNet, stack: Stack) -> nn.Module:
        if isinstance(own, DeltaNet):
            return ReferenceDeltaNet(own, self.norm(own.norm), self.device)
        norms = [*map(self.norm, own.head_norms), *[nn.Identity()] * 3]
        transforms: list[nn.Module] = [
            HeadTransform(own, norm, rotary, self.device)
            for norm, rotary in zip(norms, (own.rotary, own.rotary, None), strict=False)
        ]
        bias = self._optional(stack.relative_position_bias)
        if own.kind == AttentionKind.VARLEN:
            return VarlenAttention(own, bias, transforms, self.device)
        planes = self.planes(stack.cache_shape)[own.layer]
        if own.kind == AttentionKind.CROSS:
            return CrossAttention(own.heads, planes)
        return PagedAttention(own, bias, transforms, planes)

    def slot_bytes(self, shape: CacheShape) -> int:
        return 2 * sum(heads.kv_inner for heads in shape.layers) * self._dtype.itemsize

    def planes(self, shape: CacheShape) -> list[slice]:
        return planes_for([heads.kv_inner for heads in shape.layers])

    def empty_cache(self, shape: CacheShape, slots: int) -> Tensor:
        width = math.gcd(*(heads.kv_inner for heads in shape.layers))
        sizes = self.planes(shape)[-1].stop, 2, slots, width
        return torch.empty(sizes, dtype=self._dtype, device=self.device)

    def write_cache(self, cache: Tensor, heads: Heads, slots: Array, source: Tensor) -> None:
        by_layer = source.unflatten(1, [-1, 2, heads.kv_inner]).permute(1, 2, 0, 3)
        cache.index_copy_(2, on_device(slots, self.device), by_layer.to(cache.dtype))

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def fetch(self, values: Tensor) -> Array:
        return values.cpu().numpy()

    def _copy(self, weight: Weight, dtype: torch.dtype = torch.float32) -> Tensor:
        return weight[:].to(self.device, dtype, copy=True)

    def _optional(self, weight: Weight | None, dtype: torch.dtype = torch.float32) -> Tensor | None:
        return None if weight is None else self._copy(weight, dtype)
