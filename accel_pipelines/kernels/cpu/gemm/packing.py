"""Weight packing into GEMM panels, with symmetric per-output int8 quantisation."""

import torch
from torch import Tensor

from accel_pipelines.kernels.cpu.gemm.microkernel import INT8_PAIRS_CAN_SATURATE
from accel_pipelines.kernels.cpu.gemm.quantization import UNROTATED, rotate_rows
from accel_pipelines.kernels.cpu.workspace import allocate

# NumPy has no bfloat16, so those bits travel as int16.
STORAGE = {"float32": torch.float32, "bfloat16": torch.int16, "int8": torch.int8}
_ROWS_AT_ONCE = 256  # Bounds the temporary copies. A multiple of every panel width.


def quantize(weight: Tensor) -> tuple[Tensor, Tensor]:
    """[outputs, inputs] to whole numbers within 127 of zero, and a scale for each output."""
    scales = (weight.abs().amax(dim=1) / 127).clamp(min=1e-30)
    if INT8_PAIRS_CAN_SATURATE and weight.shape[1] > 1:
        # Rounded, a pair adds up to 129 at most, and 129 times an input's 254 fits in 16 bits.
        pairs = weight[:, :-1:2] + weight[:, 1::2]
        scales = torch.maximum(scales, pairs.abs_().amax(dim=1) / 128)
    return (weight / scales[:, None]).round_(), scales


def pack(
    weight: Tensor, bias: Tensor | None, dtype: torch.dtype, panel_width: int, transform: int = 0
) -> tuple[Tensor, Tensor]:
    """[outputs, inputs] as [panels, depth, panel width, group], and the `epilogue` of `linear`."""
    outputs, inputs = weight.shape
    group = 4 // dtype.itemsize
    panels, depth = -(-outputs // panel_width), -(-inputs // group)
    packed = allocate(dtype, panels, depth, panel_width, group)
    epilogue = torch.zeros(3, panels * panel_width, dtype=torch.float32, device="cpu")
    epilogue[1] = 1.0
    if bias is not None:
        epilogue[0, :outputs] = bias

    for first in range(0, outputs, _ROWS_AT_ONCE):
        rows = weight[first : first + _ROWS_AT_ONCE].to("cpu", torch.float32)
        if dtype == torch.int8:
            if transform != UNROTATED:
                rows = rows.clone(memory_format=torch.contiguous_format)
                rotate_rows(rows.numpy())
            rows, scales = quantize(rows)
            epilogue[1, first : first + len(rows)] = scales
            epilogue[2, first : first + len(rows)] = rows.sum(dim=1)
        elif dtype == torch.int16:
            rows = rows.bfloat16().view(torch.int16)
        padding = (0, -inputs % group, 0, -len(rows) % panel_width)
        if any(padding):
            rows = torch.nn.functional.pad(rows, padding)
        # A group moves as one 32-bit word, which is far quicker than value by value.
        words = rows.to(dtype).contiguous().view(torch.int32).view(-1, panel_width, depth)
        start = first // panel_width
        packed.view(torch.int32)[start : start + len(words), :, :, 0] = words.transpose(1, 2)
    return packed, epilogue
