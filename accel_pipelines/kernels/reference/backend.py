"""Makes the reference modules from their descriptions."""

import torch
from torch import Tensor, nn

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.descriptions import (
    Activation,
    Block,
    CacheShape,
    Heads,
    Linear,
    Mixer,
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
from accel_pipelines.kernels.reference.layers import (
    ReferenceActivation,
    ReferenceEmbedding,
    ReferenceLinear,
    ReferenceNorm,
)
from accel_pipelines.kernels.reference.logits import ReferenceOutputLayer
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
        return ReferenceNorm(self._copy(norm.weight), self._optional(norm.bias), norm.epsilon)

    def activation(self, activation: Activation) -> nn.Module:
        return ReferenceActivation(activation)

    def linear(self, linear: Linear) -> ReferenceLinear:
        dtype = self._dtype
        prologue: nn.Module = nn.Identity()
        if isinstance(linear.prologue, Norm):
            prologue = self.norm(linear.prologue)
        elif linear.prologue is not None:
            prologue = ReferenceActivation(linear.prologue)
            if dtype == torch.float16:  # T5's feed-forward outputs overflow it.
                dtype = torch.float32
        weight, bias = self._copy(linear.weight, dtype), self._optional(linear.bias, dtype)
        return ReferenceLinear(weight, bias, prologue)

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
        return UnfusedStack(stack, self, self.attention)

    def attention(self, block: Block, stack: Stack) -> nn.Module:
        heads, bias, own = (
            stack.heads,
            self._optional(stack.relative_position_bias),
            block.attention,
        )
        if block.mixer == Mixer.CROSS_ATTENTION:
            return CrossAttention(heads, None)
        if block.mixer == Mixer.VARLEN_ATTENTION:
            return VarlenAttention(heads, bias)
        norms = map(self.norm, own.head_norms) if own.head_norms else [nn.Identity()] * 2
        transforms: list[nn.Module] = [
            HeadTransform(heads.head_dim, own, norm, self.device) for norm in norms
        ]
        return PagedAttention(heads, bias, own, transforms)

    def slot_bytes(self, shape: CacheShape) -> int:
        return shape.layers * 2 * shape.heads.kv_inner * self._dtype.itemsize

    def empty_cache(self, shape: CacheShape, slots: int) -> Tensor:
        sizes = shape.layers, 2, slots, shape.heads.kv_inner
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
