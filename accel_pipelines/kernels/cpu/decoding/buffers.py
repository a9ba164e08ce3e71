"""Room for the decoding loop, which checks no bounds."""

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.decoding.loop import LoopBuffers
from accel_pipelines.kernels.cpu.decoding.tables import (
    COUNTERS,
    HYPOTHESIS,
    PLACE,
    LoopTables,
    SearchRules,
    StepArrays,
)
from accel_pipelines.kernels.cpu.logits.best_tokens import PackedOutput, room_for
from accel_pipelines.kernels.cpu.logits.sweep import BestTokens
from accel_pipelines.kernels.cpu.on_arrays import PackedDecoder
from accel_pipelines.kernels.cpu.workspace import reuse_array
from accel_pipelines.kernels.output import Edits


def empty_tables(forced_first: int) -> LoopTables:
    table, column = np.empty((0, 0), np.int64), np.empty(0, np.int64)
    return LoopTables(
        np.empty(0, PLACE), table, table, np.empty((0, forced_first), np.int64), table, table,
        np.empty(0, np.float32), column, np.empty(0, HYPOTHESIS), table,
    )  # fmt: skip


def with_room(
    tables: LoopTables, places: int, beams: int, length: int, source_length: int
) -> LoopTables:
    """For at least so many places, and so many tokens in each."""
    needed = places, length, source_length
    had = len(tables.places), tables.tokens.shape[1], tables.source_slots.shape[1]
    if all(new <= old for new, old in zip(needed, had, strict=True)):
        return tables
    places, length, source_length = (
        old if new <= old else new + new // 4 for new, old in zip(needed, had, strict=True)
    )
    by_place, by_row = (places, source_length), (places * beams, length)
    shapes = (
        (places,), by_place, by_place, (places, tables.forced_first.shape[1]), by_row, by_row,
        by_row[:1], by_row[:1], by_row[:1], by_row,
    )  # fmt: skip
    return LoopTables(*map(_enlarged, tables, shapes))


def _enlarged(table: Array, shape: tuple[int, ...]) -> Array:
    if table.shape == shape:
        return table
    larger = np.zeros(shape, table.dtype)
    larger[tuple(map(slice, table.shape))] = table
    return larger


def step_arrays_for(rules: SearchRules, tables: LoopTables, vocabulary: int) -> StepArrays:
    rows, length = tables.tokens.shape
    named = rules.phrases, rules.never, rules.never_first, rules.end_tokens, rules.forced_last
    each = sum(map(len, named)) + tables.forced_first.shape[1]
    each += length * (rules.repetition_penalty != 1.0 or rules.ngram_size > 0)
    each += tables.source_tokens.shape[1] * (rules.source_ngram_size > 0)
    edits, prompts, shape = (
        rows * min(each, vocabulary),
        rows // rules.beams,
        (rows, rules.query.count),
    )
    return StepArrays(
        np.zeros(COUNTERS, np.int64),
        np.empty((4, rows), np.int64),
        np.zeros(prompts + 1, np.int64),
        np.empty((prompts, tables.source_slots.shape[1]), np.int64),
        np.empty(prompts, np.int64),
        Edits(
            np.zeros(rows + 1, np.int64),
            np.empty(edits, np.int64),
            np.empty(edits, np.float32),
            np.empty(edits, np.float32),
            np.empty(rows, bool),
        ),
        BestTokens(np.empty(shape, np.float32), np.empty(shape, np.int64)),
        np.zeros((vocabulary + 63) // 64, np.int64),
        np.zeros((vocabulary + 63) // 64, np.int64),
        reuse_array("biases", 2 * vocabulary).view(np.float64),
    )


def buffers_for(
    decoder: PackedDecoder, floats: int, output: PackedOutput, rules: SearchRules, step: StepArrays
) -> LoopBuffers:
    """`floats` are an entry's in the scratch buffer."""
    rows, width = step.entries.shape[1], decoder.embedding.by_position.shape[1]
    return LoopBuffers(
        reuse_array("hidden", rows * width).reshape(rows, width),
        reuse_array("scratch", rows * floats),
        reuse_array("rotations", 2 * rows * decoder.rotaries.shape[1]),
        room_for(output, rows, rules.query, len(step.edits.tokens)),
    )
