"""The answer to a `TokenQuery`, by the quickest way that the output layer has for each row."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.gemm.formats import FLOAT32, INT8
from accel_pipelines.kernels.cpu.gemm.preparing import input_floats
from accel_pipelines.kernels.cpu.jit import borrowed, kernel
from accel_pipelines.kernels.cpu.logits.first_pass import FirstPass, from_first_pass
from accel_pipelines.kernels.cpu.logits.pruned_argmax import PrunedArgmax, from_pruned_argmax
from accel_pipelines.kernels.cpu.logits.sweep import SEGMENT, BestTokens, SweepRoom
from accel_pipelines.kernels.cpu.logits.whole_layer import MOST_RESCORED, from_whole_layer
from accel_pipelines.kernels.cpu.on_arrays import PackedLinear
from accel_pipelines.kernels.cpu.sync import leave, next_range, within
from accel_pipelines.kernels.cpu.workspace import reuse_array
from accel_pipelines.kernels.output import Edits, TokenQuery
from accel_pipelines.parallel.team import MOST_CHUNKS, ThreadContext


def _no_layer(storage: DTypeLike) -> PackedLinear:
    nothing = np.empty((0, 0), np.float32)
    return PackedLinear(np.empty((0, 0, 0, 0), storage), nothing, nothing, 0, 0.0, 0, 0, 0)


_NO_TABLE = np.empty((0, 0), np.int16)
NO_FIRST_PASS = FirstPass(_no_layer(FLOAT32.storage), _no_layer(INT8.storage), 0.0, 0, 0, 0.0)
NOT_PRUNED = PrunedArgmax(
    np.empty(0, np.float32), _no_layer(INT8.storage), np.empty((0, 0), np.float32)
)


class PackedOutput(NamedTuple):
    """What a layer lacks is empty, so that one kernel serves all."""

    layer: PackedLinear
    table: Array = _NO_TABLE  # from which a quantised layer's best tokens are scored again
    first_pass: FirstPass = NO_FIRST_PASS
    pruned: PrunedArgmax = NOT_PRUNED


def room_for(output: PackedOutput, rows: int, query: TokenQuery, edits: int) -> SweepRoom:
    """It holds until the thread's next one."""
    layer, kept = output.layer, MOST_CHUNKS * rows * (query.count + MOST_RESCORED)
    width = max(layer.inputs, output.first_pass.projection.outputs)
    summary = (layer.outputs // SEGMENT + 2) * SEGMENT // 4  # The first pass's is the largest.
    sizes = input_floats(rows, width), rows * width, rows * summary, kept, 2 * kept, edits, rows
    prepared, inputs, summaries, values, tokens, edited, open_rows = (
        reuse_array(name, size) for name, size in zip(SweepRoom._fields, sizes, strict=True)
    )
    return SweepRoom(
        prepared, inputs, summaries, values, tokens.view(np.int64), edited, open_rows.view(np.int32)
    )


@kernel
def best_tokens(
    output: PackedOutput,
    hidden: Array,
    query: TokenQuery,
    edits: Edits,
    found: BestTokens,
    room: SweepRoom,
    thread: ThreadContext,
) -> None:
    """With a pruned argmax, the `query` must be for one token and no score, after bans alone."""
    output, hidden, edits, found, room = borrowed((output, hidden, edits, found, room))
    (layer, table, first_pass, pruned), inner = output, within(borrowed(thread))
    first, stop = next_range(inner, len(hidden), True)
    while first >= 0:
        for row in range(first, stop):
            room.open_rows[row] = 1
        first, stop = next_range(inner, len(hidden), False)
    if len(pruned.spread):
        from_pruned_argmax(pruned, layer, hidden, edits, found, room, inner)
    elif first_pass.fewest:
        bias = layer.epilogue[0]
        from_first_pass(first_pass, table, bias, hidden, query, edits, found, room, inner)
    from_whole_layer(layer, table, hidden, query, edits, found, room, inner)
    leave(thread)
