"""Weight packing into GEMM panels, a few rows at a time."""

import torch
from torch import Tensor

from accel_pipelines.kernels.cpu.gemm.formats import WeightFormat
from accel_pipelines.kernels.cpu.gemm.quantization import rotation_of
from accel_pipelines.kernels.descriptions import Activation, Linear, Norm, Prologue, Weight

_VALUES_AT_ONCE = 2**19  # Bounds the temporary copies.
_ROWS = 64  # a multiple of every panel width


def prologue_code(prologue: Norm | Activation | None) -> tuple[int, float]:
    """As the kernels take it: (`Prologue`, epsilon)."""
    if not isinstance(prologue, Norm):
        return int(prologue.function if prologue else Prologue.NONE), 0.0
    kind = Prologue.RMS_NORM if prologue.bias is None else Prologue.LAYER_NORM
    return int(kind), prologue.epsilon


def affine_of(prologue: Norm | Activation | None) -> Tensor:
    """A norm's [gain, shift], or an empty tensor."""
    if not isinstance(prologue, Norm):
        return torch.empty(0, 0, dtype=torch.float32, device="cpu")
    gain = prologue.weight[:].float()
    shift = torch.zeros_like(gain) if prologue.bias is None else prologue.bias[:].float()
    return torch.stack([gain, shift]).cpu()


def packed_shape(
    weight: Weight, weight_format: WeightFormat, panel_width: int | None = None
) -> tuple[int, int, int, int]:
    """[outputs, inputs] becomes [panels, depth, panel width, group]."""
    (outputs, inputs), group = weight.shape, weight_format.group
    panel_width = panel_width or weight_format.tile.width
    return (
        (outputs + panel_width - 1) // panel_width,
        (inputs + group - 1) // group,
        panel_width,
        group,
    )


def pack(
    linear: Linear, weight_format: WeightFormat, packed: Tensor, epilogue: Tensor | None = None
) -> None:
    """Fill `packed`, and the [3, padded outputs] `epilogue` that `multiply_chunk` describes."""
    (outputs, inputs), (_, depth, panel_width, group) = linear.weight.shape, packed.shape
    if epilogue is not None:
        epilogue.zero_()[1] = 1.0
        if linear.bias is not None:
            epilogue[0, :outputs] = linear.bias[:]

    at_once = max(_VALUES_AT_ONCE // inputs // _ROWS, 1) * _ROWS
    for first in range(0, outputs, at_once):
        rows = linear.weight[first : first + at_once].to("cpu", torch.float32)
        rows, scales = weight_format.encode(rows, rotation_of(linear))
        if epilogue is not None and scales is not None:
            epilogue[1, first : first + len(rows)] = scales
            epilogue[2, first : first + len(rows)] = rows.sum(dim=1)
        padding = (0, -inputs % group, 0, -len(rows) % panel_width)
        if any(padding):
            rows = torch.nn.functional.pad(rows, padding)
        # A group moves as one 32-bit word, which is far quicker than value by value.
        stored = rows.to(torch.int8 if weight_format.quantized else packed.dtype)
        words = stored.contiguous().view(torch.int32).view(-1, panel_width, depth)
        start = first // panel_width
        packed.view(torch.int32)[start : start + len(words), :, :, 0] = words.transpose(1, 2)


def unpacked(panels: Tensor) -> Tensor:
    """The float32 rows of panels that hold float32 or bfloat16, with their padding."""
    values = panels if panels.is_floating_point() else panels.view(torch.bfloat16)
    return values.transpose(1, 2).flatten(2).flatten(0, 1).float()
