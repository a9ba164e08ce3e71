"""The beginning of a step: each row's entry, its slot in the cache, and its edits."""

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.decoding.processors import note_edits
from accel_pipelines.kernels.cpu.decoding.tables import (
    ENTRIES,
    NEXT_BLOCK,
    PROMPTS,
    SLOTS_IN_USE,
    CacheBlocks,
    LoopTables,
    SearchRules,
    StepArrays,
    copy_values,
)
from accel_pipelines.kernels.cpu.jit import borrowed, helper, kernel


@helper
def _take_block(blocks: CacheBlocks, place: int, counters: Array) -> int:
    """None is freed within a call, so the search for the lowest goes on where it stopped."""
    block = counters[NEXT_BLOCK]
    while blocks.holders[block]:
        block += 1
    blocks.holders[block], blocks.places[block] = 1, place
    counters[NEXT_BLOCK] = block + 1
    counters[SLOTS_IN_USE] += blocks.size
    return block * blocks.size


@kernel
def open_step(
    rules: SearchRules, tables: LoopTables, blocks: CacheBlocks, step: StepArrays
) -> None:
    """The cache must have a free block for each row."""
    rules, tables, blocks, step = borrowed((rules, tables, blocks, step))
    prompts = entry = 0
    for place in range(len(tables.places)):
        prompt = tables.places[place]
        if not prompt.rows:
            continue
        position, offset = prompt.length - 1, (prompt.length - prompt.prompt_length) % blocks.size
        for row in range(place * rules.beams, place * rules.beams + prompt.rows):
            if offset == 0 or tables.open_blocks[row] < 0:
                tables.open_blocks[row] = _take_block(blocks, place, step.counters)
            tables.slots[row, position] = tables.open_blocks[row] + offset
            step.entries[0, entry], step.entries[1, entry] = tables.tokens[row, position], position
            step.entries[2, entry], step.entries[3, entry] = tables.slots[row, position], row
            note_edits(rules, tables, place, row, step, entry)
            entry += 1
        copy_values(tables.source_slots[place], step.source_slots[prompts], 0, prompt.source_length)
        step.source_lengths[prompts], step.prompt_starts[prompts + 1] = prompt.source_length, entry
        prompts += 1
    step.counters[PROMPTS], step.counters[ENTRIES] = prompts, entry
