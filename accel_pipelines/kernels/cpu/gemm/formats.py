"""Weight formats: one record for each, which the packing and the kernels both read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.typing import signature
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.gemm.instructions import (
    BFLOAT16_TILE,
    BFLOAT16_WEIGHTS_TILE,
    FLOAT32_TILE,
    INT8_TILE,
    INT16_TILE,
    Tile,
)


@dataclass(frozen=True)
class WeightFormat:
    storage: np.dtype[Any]  # of the packed array, by which a kernel knows the format
    input_type: np.dtype[Any]  # what a row becomes before it meets the weights
    tile: Tile
    quantized: bool = False

    @property
    def group(self) -> int:
        """The values in one 32-bit word."""
        return 4 // self.storage.itemsize


_FLOAT, _WORD, _SHORT, _UNSIGNED_SHORT, _BYTE = map(np.dtype, ("f4", "i4", "i2", "u2", "i1"))
FLOAT32 = WeightFormat(_FLOAT, _FLOAT, FLOAT32_TILE)
# NumPy has no bfloat16, so those bits travel as 16-bit integers.
BFLOAT16 = WeightFormat(_SHORT, _SHORT, BFLOAT16_TILE)
# float32's very sums in half the memory, for weights that bfloat16 holds exactly.
BFLOAT16_WEIGHTS = WeightFormat(_UNSIGNED_SHORT, _FLOAT, BFLOAT16_WEIGHTS_TILE)
INT8 = WeightFormat(_BYTE, _BYTE, INT8_TILE, quantized=True)
# For attention, which packs pairs of 16-bit integers itself. Not every CPU has it.
INT16 = FLOAT32
if INT16_TILE is not None:
    INT16 = replace(INT8, storage=_WORD, input_type=_WORD, tile=INT16_TILE)
# int4 lies in int8's panels, as `nibbles.py` describes.
FORMATS = {"float32": FLOAT32, "bfloat16": BFLOAT16, "int8": INT8, "int4": INT8}


def format_of(packed: Any) -> WeightFormat:
    """From the Numba type of a packed array."""
    formats = *FORMATS.values(), BFLOAT16_WEIGHTS, INT16
    return next(each for each in formats if numba.from_dtype(each.storage) == packed.dtype)


def _constant(kind: Any, read: Callable[[WeightFormat], int]) -> Any:
    """A function for kernels, from a packed array to a fact of its format."""

    def fact(typing: Any, packed: Any) -> Any:
        value = read(format_of(packed))
        return kind(packed), lambda context, *_: context.get_constant(kind, value)

    return intrinsic(fact)


tile_rows = _constant(types.intp, lambda each: each.tile.rows)
panel_width_of = _constant(types.intp, lambda each: each.tile.width)
group_of = _constant(types.intp, lambda each: each.group)
input_words_of = _constant(types.intp, lambda each: len(each.tile.parts))  # for each depth
is_quantized = _constant(types.boolean, lambda each: each.quantized)


@intrinsic
def attention_type(typing: Any, cache: Any) -> Any:
    """What blocked attention packs, beside a KV cache of this type."""
    kind = types.DType(
        numba.from_dtype((FLOAT32 if cache.dtype == types.float32 else INT16).storage)
    )
    return signature(kind, cache), lambda context, *_: context.get_dummy_value()


@intrinsic
def input_type(typing: Any, packed: Any) -> Any:
    kind = types.DType(numba.from_dtype(format_of(packed).input_type))
    return signature(kind, packed), lambda context, *_: context.get_dummy_value()
