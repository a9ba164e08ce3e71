"""int4: int8 in groups, stored in four bits for each weight.

Each block of 32 weights has a grid, on which a nibble stands for the int8 weight

    lowest + step * nibble.

One byte names the grid, with the step in its low three bits. In a panel, a group is its int8
header, two words of grids, and four words for each block. A block's first 16 weights are the low
nibbles. That makes 4.375 bits for a weight, and the same sums however a panel is unpacked.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import INT8, format_of
from accel_pipelines.kernels.cpu.gemm.microkernel import (
    add_depth,
    emit_grouped_tile,
    for_any_height,
    for_each_group,
    tile_operands,
)
from accel_pipelines.kernels.cpu.gemm.operands import (
    INDEX,
    WORD,
    NextPanel,
    WordView,
    panel_of,
    words_of,
)
from accel_pipelines.kernels.cpu.gemm.quantization import (
    GROUP_DEPTH,
    GROUP_VALUES,
    NIBBLE_INPUTS_ZERO,
)
from accel_pipelines.kernels.cpu.jit import helper, kernel
from accel_pipelines.kernels.cpu.simd.vec import (
    LANES,
    ROUNDER,
    Vec,
    broadcast,
    load,
    maximum,
    minimum,
    multiply_add,
    reduce_max,
    reduce_sum,
    splat,
    store,
)

FUSED_ROWS = 2  # Up to this many unpack in registers. More share a panel that is unpacked once.
_BLOCK, _BLOCK_WORDS, _LEADING_WORDS = 32, 4, 3
_GROUP_WORDS = _LEADING_WORDS + GROUP_VALUES // _BLOCK * _BLOCK_WORDS
_LEAST_STEP, _STEPS, _LOWEST_APART, _LOWESTS = 8, 8, 4, 32
_TRIED = 4  # steps, and lowest weights for each


def nibbles_depth(inputs: int) -> int:
    groups, blocks = math.ceil(inputs / GROUP_VALUES), math.ceil(inputs / _BLOCK)
    return groups * _LEADING_WORDS + blocks * _BLOCK_WORDS


@helper
def unpacked_depth(inputs: int) -> int:
    groups, blocks = (inputs + GROUP_VALUES - 1) // GROUP_VALUES, (inputs + _BLOCK - 1) // _BLOCK
    return groups + blocks * 2 * _BLOCK_WORDS


@helper
def _grid(code: int) -> tuple[int, int]:
    return _LEAST_STEP + code % _STEPS, code // _STEPS * _LOWEST_APART - 128


@helper
def _nearest(values: Vec, code: int) -> tuple[Vec, Vec]:
    """The nibbles, and the weights that they stand for."""
    step, lowest = _grid(code)
    nibbles = ((values - lowest) * (1.0 / step) + ROUNDER) - ROUNDER
    nibbles = minimum(maximum(nibbles, 0.0), 15.0)
    return nibbles, multiply_add(nibbles, step, lowest)


@helper
def _best_grid(first: Vec, second: Vec) -> int:
    """Among those that about span the values."""
    high, low = reduce_max(maximum(first, second)), -reduce_max(0.0 - minimum(first, second))
    finest = min(max(int((high - low) / 15 - 1.1) - _LEAST_STEP, 0), _STEPS - _TRIED)
    best, least = 0, np.float32(np.inf)
    for step in range(finest, finest + _TRIED):
        span = 15 * (_LEAST_STEP + step)
        centred = int(((high + low - span) / 2 + 128) / _LOWEST_APART) - _TRIED // 2 + 1
        fitting = min((255 - span) // _LOWEST_APART + 1, _LOWESTS)  # The others pass 127.
        start = max(min(centred, fitting - _TRIED), 0)
        for lowest in range(start, start + _TRIED):
            code = lowest * _STEPS + step
            one, other = _nearest(first, code)[1] - first, _nearest(second, code)[1] - second
            error = reduce_sum(multiply_add(one, one, other * other))
            if error < least:
                best, least = code, error
    return best


@helper
def _quantize_group(values: Array, scale: float, stored: Array) -> int:
    """Returns the sum of its weights."""
    sums, inverse = splat(0.0), 1.0 / scale
    for block in range((len(values) + _BLOCK - 1) // _BLOCK):
        first = load(values, block * _BLOCK, len(values)) * inverse
        second = load(values, block * _BLOCK + LANES, len(values)) * inverse
        code = stored[4 + block] = _best_grid(first, second)
        (low, one), (high, other) = _nearest(first, code), _nearest(second, code)
        at = 4 * (_LEADING_WORDS + block * _BLOCK_WORDS)
        store(stored, at, at + LANES, multiply_add(high, 16.0, low))
        sums = sums + (one + other)
    return int(reduce_sum(sums))


@kernel
def quantize_nibbles(rows: Array, scales: Array, stored: Array, sums: Array) -> None:
    """Finite rotated rows to the bytes of their words, but for the headers.

    `scales` and `sums` are [rows, groups].
    """
    for row in range(len(rows)):
        for group in range(scales.shape[1]):
            values = rows[row, group * GROUP_VALUES : (group + 1) * GROUP_VALUES]
            own = stored[row, 4 * group * _GROUP_WORDS :]
            sums[row, group] = _quantize_group(values, scales[row, group], own)


def _unpack_group(
    panel: WordView, header: Any, stop: Any, upcoming: NextPanel | None, use: Callable[..., None]
) -> None:
    """`use` gets each depth within the group, with its registers of int8 weights."""
    builder, lanes = panel.builder, panel.tile.lanes
    words, shorts, bytes_ = (ir.VectorType(ir.IntType(n), 32 * lanes // n) for n in (32, 16, 8))
    low_bytes = ir.VectorType(WORD, 4 * lanes)([at // 4 * 4 for at in range(4 * lanes)])

    def prefetch(count: int) -> None:
        if upcoming is not None:
            for _ in range(count):
                upcoming.prefetch()

    prefetch(_LEADING_WORDS)
    first = builder.add(header, INDEX(_LEADING_WORDS))
    with cgutils.for_range_slice(builder, first, stop, INDEX(_BLOCK_WORDS)) as (start, block):
        word = builder.add(header, builder.add(builder.lshr(block, INDEX(2)), INDEX(1)))
        shift = builder.trunc(builder.shl(builder.and_(block, INDEX(3)), INDEX(3)), WORD)
        prefetch(_BLOCK_WORDS)
        grids = []
        for each in panel.load(word):
            codes = builder.bitcast(builder.lshr(each, broadcast(builder, shift, lanes)), bytes_)
            codes = builder.bitcast(builder.shuffle_vector(codes, codes, low_bytes), shorts)
            step = builder.add(builder.and_(codes, shorts(_STEPS - 1)), shorts(_LEAST_STEP))
            lowest = builder.and_(builder.lshr(codes, shorts(1)), shorts(0x7C7C))
            grids.append((step, builder.bitcast(builder.or_(lowest, shorts(0x8080)), bytes_)))
        for at in range(_BLOCK_WORDS):
            packed = [builder.bitcast(w, shorts) for w in panel.load(builder.add(start, INDEX(at)))]
            for half in range(2):
                weights = []
                for each, (step, lowest) in zip(packed, grids, strict=True):
                    nibbles = builder.and_(builder.lshr(each, shorts(4 * half)), shorts(0x0F0F))
                    # Two at a time, since no product is more than a byte.
                    raised = builder.bitcast(builder.mul(nibbles, step), bytes_)
                    weights.append(builder.bitcast(builder.add(raised, lowest), words))
                depth = builder.mul(block, INDEX(2 * _BLOCK_WORDS))
                use(builder.add(depth, INDEX(half * _BLOCK_WORDS + at)), weights)


@intrinsic
def unpack_panel(typing: Any, panel: Any, unpacked: Any) -> Any:
    """To int8 in groups, of `unpacked_depth`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if format_of(panel) is not INT8:  # The other formats share the callers' code.
            return
        source, target = (
            panel_of(context, builder, INT8.tile, *each)
            for each in zip(signature.args, arguments, strict=True)
        )
        with for_each_group(source, _GROUP_WORDS) as (header, stop, group):
            start = builder.mul(group, INDEX(GROUP_DEPTH + 1))
            target.store(start, source.load(header))
            first = builder.add(start, INDEX(1))
            _unpack_group(
                source,
                header,
                stop,
                None,
                lambda at, own: target.store(builder.add(first, at), own),
            )

    return types.void(panel, unpacked), lower


@intrinsic
def multiply_nibbles_tile(typing: Any, inputs: Any, panel: Any, results: Any, scales: Any) -> Any:
    """As `multiply_grouped_tile` on the unpacked panel, for `FUSED_ROWS` at most."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if format_of(panel) is not INT8:
            return
        rows, packed, _ = operands = tile_operands(context, builder, signature, arguments)
        by_row = words_of(context, builder, INT8.tile, scales, arguments[3])
        upcoming = NextPanel(packed, packed.rows, INDEX(0), INDEX(1))

        def add_group(sums: list[list[Any]], header: Any, stop: Any, group: Any) -> None:
            first = builder.mul(group, INDEX(GROUP_DEPTH))
            _unpack_group(
                packed, header, stop, upcoming,
                lambda at, weights: add_depth(sums, rows, builder.add(first, at), weights),
            )  # fmt: skip

        zero = WORD(NIBBLE_INPUTS_ZERO)
        emit = partial(emit_grouped_tile, operands, by_row, zero, _GROUP_WORDS, add_group)
        for_any_height(rows, emit, FUSED_ROWS)

    return types.void(inputs, panel, results, scales), lower
