"""Weight packing into GEMM panels, a few rows at a time."""

import math

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import FLOAT32, WeightFormat
from accel_pipelines.kernels.cpu.gemm.instructions import (
    BLOCK_DEPTH,
    INT8_PAIRS_CAN_SATURATE,
    WEIGHT_NORM,
)
from accel_pipelines.kernels.cpu.gemm.nibbles import nibbles_depth, quantize_nibbles
from accel_pipelines.kernels.cpu.gemm.quantization import (
    GROUP_VALUES,
    NIBBLES,
    ROUNDING,
    WIDE,
    rotate_weights,
    scheme_of,
)
from accel_pipelines.kernels.cpu.simd.vec4 import SCALED_VEC4, VEC4
from accel_pipelines.kernels.cpu.workspace import allocate
from accel_pipelines.kernels.descriptions import Activation, Linear, Norm, Prologue, Weight

_VALUES_AT_ONCE = 2**19  # Bounds the temporary copies.
_NAN_BITS = 0x7FC00000
_ROWS = 64  # a multiple of every panel width


def prologue_code(prologue: Norm | Activation | None) -> tuple[int, float]:
    """As the kernels take it: (`Prologue`, epsilon)."""
    if not isinstance(prologue, Norm):
        return int(prologue.function if prologue else Prologue.NONE), 0.0
    kind = Prologue.LAYER_NORM if prologue.is_centered else Prologue.RMS_NORM
    return int(kind), prologue.epsilon


def affine_of(prologue: Norm | Activation | None) -> Tensor:
    """A norm's [gain, shift], or an empty tensor."""
    if not isinstance(prologue, Norm):
        return torch.empty(0, 0, dtype=torch.float32, device="cpu")
    gain = prologue.weight[:].float()
    shift = torch.zeros_like(gain) if prologue.bias is None else prologue.bias[:].float()
    return torch.stack([gain, shift]).cpu()


def _is_grouped(linear: Linear, weight_format: WeightFormat) -> bool:
    return weight_format.quantized and scheme_of(linear) == WIDE


def packed_shape(
    linear: Linear, weight_format: WeightFormat, panel_width: int | None = None
) -> tuple[int, int, int, int]:
    """[outputs, inputs] becomes [panels, depth, panel width, the values in a word]."""
    (outputs, inputs), group = linear.weight.shape, weight_format.group
    panel_width = panel_width or weight_format.tile.width
    if scheme_of(linear) == NIBBLES:
        return math.ceil(outputs / panel_width), nibbles_depth(inputs), panel_width, group
    headers = math.ceil(inputs / GROUP_VALUES) if _is_grouped(linear, weight_format) else 0
    return math.ceil(outputs / panel_width), math.ceil(inputs / group) + headers, panel_width, group


def _rotated(rows: Tensor, scheme: int) -> Tensor:
    rows = rows.clone(memory_format=torch.contiguous_format)
    rotate_weights(rows.numpy(), scheme)
    return rows


def _least_scales(rows: Tensor) -> Tensor:
    """Those that bring each row within 127 of zero."""
    scales = (rows.abs().amax(dim=1) / 127).clamp(min=1e-30)
    if INT8_PAIRS_CAN_SATURATE and rows.shape[1] > 1:
        # Rounded, a pair adds up to 129 at most, and 129 times an input's 254 fits in 16 bits.
        pairs = rows[:, :-1:2] + rows[:, 1::2]
        scales = torch.maximum(scales, pairs.abs_().amax(dim=1) / 128)
    return scales


def _quantized(rows: Tensor, scheme: int) -> tuple[Tensor, Tensor]:
    """[outputs, inputs] to whole numbers, and a scale for each output."""
    scales = _least_scales(rows := _rotated(rows, scheme))
    if INT8_PAIRS_CAN_SATURATE:
        squares = torch.nn.functional.pad(rows.square(), (0, -rows.shape[1] % (4 * BLOCK_DEPTH)))
        sums = squares.view(len(rows), -1, BLOCK_DEPTH, 4).sum(dim=2)
        norms = (sums[..., ::2] + sums[..., 1::2]).amax(dim=(1, 2)).sqrt()
        scales = torch.maximum(scales, norms / (WEIGHT_NORM - ROUNDING))
    return rows.div_(scales[:, None]).round_(), scales


def _as_bfloat16(scales: Tensor) -> Tensor:
    """The bits of float32, rounded up."""
    return ((scales.view(torch.int32) + 0xFFFF) & -0x10000).where(scales.isfinite(), _NAN_BITS)


def _in_groups(rows: Tensor, depth: int) -> Tensor:
    """[outputs, inputs] to the bytes of each output's `depth` words, with the groups' headers."""
    padded = torch.nn.functional.pad(_rotated(rows, WIDE), (0, -rows.shape[1] % GROUP_VALUES))
    groups = padded.view(-1, GROUP_VALUES)
    bits = _as_bfloat16(_least_scales(groups))[:, None]
    groups.div_(bits.view(torch.float32)).round_().nan_to_num_()
    headers = bits | (groups.sum(dim=1, keepdim=True).int() & 0xFFFF)
    stored = torch.cat([headers.view(torch.int8), groups.to(torch.int8)], dim=1)
    return stored.view(len(rows), -1)[:, : 4 * depth]


def _in_nibbles(rows: Tensor, depth: int) -> Tensor:
    """The same, in four bits."""
    rows = _rotated(rows, NIBBLES)
    padded = torch.nn.functional.pad(rows.abs(), (0, -rows.shape[1] % GROUP_VALUES))
    bits = _as_bfloat16(padded.view(len(rows), -1, GROUP_VALUES).amax(dim=2) / 127)
    scales = bits.view(torch.float32).nan_to_num(1.0).clamp(min=1e-30)
    stored, sums = bits.new_zeros(len(rows), depth), torch.empty_like(bits)
    arrays = rows.nan_to_num_(0.0, 0.0, 0.0), scales, stored.view(torch.int8), sums
    quantize_nibbles(*(each.numpy() for each in arrays))
    stored[:, :: nibbles_depth(GROUP_VALUES)] = bits | (sums & 0xFFFF)
    return stored.view(torch.int8)


def pack(
    linear: Linear, weight_format: WeightFormat, packed: Array, epilogue: Array | None = None
) -> None:
    """Fill `packed`, and the [3, padded outputs] `epilogue` that `multiply_rows` describes."""
    (outputs, inputs), (_, depth, panel_width, group) = linear.weight.shape, packed.shape
    if epilogue is not None:
        epilogue[:], epilogue[1] = 0.0, 1.0
        if linear.bias is not None:
            epilogue[0, :outputs] = linear.bias[:].to("cpu", torch.float32).numpy()

    at_once = max(_VALUES_AT_ONCE // inputs // _ROWS, 1) * _ROWS
    for first in range(0, outputs, at_once):
        rows = linear.weight[first : first + at_once].to("cpu", torch.float32)
        if scheme_of(linear) == NIBBLES:
            rows = _in_nibbles(rows, depth)
        elif _is_grouped(linear, weight_format):
            rows = _in_groups(rows, depth)
        elif weight_format.quantized:
            rows, scales = _quantized(rows, scheme_of(linear))
            if epilogue is not None:
                epilogue[1:, first : first + len(rows)] = scales.numpy(), rows.sum(dim=1).numpy()
        elif weight_format is not FLOAT32:
            rows = rows.bfloat16().view(torch.int16)
        padding = (0, -rows.shape[1] % group, 0, -len(rows) % panel_width)
        if any(padding):
            rows = torch.nn.functional.pad(rows, padding)
        # A group moves as one 32-bit word, which is far quicker than value by value.
        stored = rows.to(torch.int8) if weight_format.quantized else rows
        words = stored.contiguous().view(torch.int32).view(-1, panel_width, depth)
        start = first // panel_width
        panels = torch.from_numpy(packed[start : start + len(words)])
        panels.view(torch.int32)[..., 0] = words.transpose(1, 2)
    if epilogue is not None:
        epilogue[:2] *= linear.scale


def unpacked(packed: Array) -> Tensor:
    """The float32 rows of panels that hold float32 or bfloat16, with their padding."""
    panels = torch.from_numpy(packed)
    values = panels if panels.is_floating_point() else panels.view(torch.bfloat16)
    return values.transpose(1, 2).flatten(2).flatten(0, 1).float()


def int8_table(weight: Weight) -> Array:
    """As `token_tables.py` describes it, in the shape of panels of one token."""
    (tokens, width), vec4s = weight.shape, math.ceil(weight.shape[1] / VEC4)
    table = allocate(np.int8, tokens, vec4s * SCALED_VEC4 // 4, 1, 4)
    stored, at_once = torch.from_numpy(table).view(tokens, vec4s, -1), _VALUES_AT_ONCE // width + 1
    for first in range(0, tokens, at_once):
        rows = weight[first : first + at_once].to("cpu", torch.float32)
        groups = torch.nn.functional.pad(rows, (0, -width % VEC4)).reshape(len(rows), vec4s, VEC4)
        scales = (groups.abs().amax(dim=2, keepdim=True) / 127).clamp(min=1e-30)
        whole = (groups / scales).round_().nan_to_num_().to(torch.int8)
        stored[first : first + at_once] = torch.cat([whole, scales.view(torch.int8)], dim=2)
    return table


def table_rows(table: Array, width: int) -> Tensor:
    """In float32, from some rows of a table in int8 or bfloat16."""
    rows = torch.from_numpy(np.ascontiguousarray(table))
    if rows.dtype != torch.int8:
        return rows.view(torch.bfloat16)[:, :width].float()
    whole, scales = rows.view(len(rows), -1, SCALED_VEC4).split([VEC4, 4], dim=2)
    return (whole * scales.contiguous().view(torch.float32)).flatten(1)[:, :width]
