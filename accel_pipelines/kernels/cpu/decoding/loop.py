"""The decoding loop: the model, its output layer and search, step after step in one team's call.

The call returns when enough prompts have ended, when a request or a worker comes or goes, when the
cache needs room, and after a few tenths of a second, for stop signals.
"""

from typing import NamedTuple

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu import rowwise
from accel_pipelines.kernels.cpu.attention.rotary import fill_rotations
from accel_pipelines.kernels.cpu.decoding.entries import open_step
from accel_pipelines.kernels.cpu.decoding.search import close_step
from accel_pipelines.kernels.cpu.decoding.tables import (
    ENDED,
    ENTRIES,
    IS_NOT_FINITE,
    PROMPTS,
    SLOTS_IN_USE,
    STEPS,
    CacheBlocks,
    LoopTables,
    SearchRules,
    StepArrays,
)
from accel_pipelines.kernels.cpu.jit import borrowed, helper, large_kernel, routine
from accel_pipelines.kernels.cpu.linking import linked
from accel_pipelines.kernels.cpu.logits.best_tokens import PackedOutput, best_tokens
from accel_pipelines.kernels.cpu.logits.sweep import BestTokens, SweepRoom
from accel_pipelines.kernels.cpu.on_arrays import PackedDecoder, PackedPrologue
from accel_pipelines.kernels.cpu.schedule import Activations, Memories, run_stack
from accel_pipelines.kernels.cpu.sync import end_loop, has_ended, leave, next_range, within
from accel_pipelines.kernels.output import Edits
from accel_pipelines.parallel.team import ThreadContext

_open_step, _run_stack, _best_tokens = linked(open_step), linked(run_stack), linked(best_tokens)
_embed, _norm = linked(rowwise.embed), linked(rowwise.prologue_rows)
_rotations = linked(fill_rotations)


class LoopLimits(NamedTuple):
    """The loop ends after the step that reaches one of them."""

    steps: int
    slots: int  # that the next step might bring into use
    fewest_steps: int  # before the next two count
    ended: int  # prompts
    bell: Array  # another thread's counter
    rings: int  # its value, until something has happened


class LoopBuffers(NamedTuple):
    x: Array
    scratch: Array
    rotations: Array  # flat
    output: SweepRoom


@helper
def _apply(norm: PackedPrologue, x: Array) -> None:
    if norm.kind:
        _norm(x, norm.kind, norm.affine, norm.epsilon, x)


@routine
def _run_decoder(
    decoder: PackedDecoder,
    memories: Memories,
    read_as: Array,
    slot_table: Array,
    step: StepArrays,
    x: Array,
    buffers: LoopBuffers,
    thread: ThreadContext,
) -> None:
    count, prompts, frequencies = len(x), step.counters[PROMPTS], decoder.rotaries.shape[1]
    tokens, positions, none = step.entries[0, :count], step.entries[1, :count], step.entries[0, :0]
    rotations = buffers.rotations[: 2 * count * frequencies].reshape(2, count, frequencies)
    first, stop = next_range(thread, count, True)
    while first >= 0:
        some = slice(first, stop)
        for pair in range(len(read_as)):
            for entry in range(first, stop):
                if tokens[entry] == read_as[pair, 0]:
                    tokens[entry] = read_as[pair, 1]
        table, scale, by_position, first_position, unpositioned = decoder.embedding
        _embed(
            tokens[some], positions[some], table, scale, by_position, first_position, unpositioned,
            x[some],
        )  # fmt: skip
        _apply(decoder.first, x[some])
        if frequencies:
            _rotations(positions[some], decoder.rotaries, rotations[0][some], rotations[1][some])
        first, stop = next_range(thread, count, False)
    batch = Batch(
        tokens, positions, step.prompt_starts[: prompts + 1], none, step.entries[2, :count],
        step.entries[3, :count], slot_table, step.source_slots[:prompts],
        step.source_lengths[:prompts], none, step.entries[:0],
    )  # fmt: skip
    own = Activations(x, buffers.scratch, rotations)
    _run_stack(decoder.phases, decoder.stack, batch, memories, own, thread)
    first, stop = next_range(thread, count, True)
    while first >= 0:
        _apply(decoder.last, x[first:stop])
        first, stop = next_range(thread, count, False)


@helper
def _must_return(limits: LoopLimits, counters: Array, block: int) -> bool:
    is_full = counters[SLOTS_IN_USE] + counters[ENTRIES] * block > limits.slots
    is_due = counters[ENDED] >= limits.ended or limits.bell[0] != limits.rings
    is_due &= counters[STEPS] >= limits.fewest_steps
    return is_full or is_due or counters[ENTRIES] == 0 or counters[IS_NOT_FINITE] > 0


@large_kernel
def run_steps(
    decoder: PackedDecoder,
    memories: Memories,
    output: PackedOutput,
    rules: SearchRules,
    tables: LoopTables,
    blocks: CacheBlocks,
    step: StepArrays,
    buffers: LoopBuffers,
    limits: LoopLimits,
    is_begun: bool,
    thread: ThreadContext,
) -> None:
    """If the first step `is_begun`, the caller has opened it and left its hidden states in `x`.

    A thread that is late may read a later step's counters, but then finds no work to use them on.
    """
    decoder, memories, output, rules = borrowed((decoder, memories, output, rules))
    tables, blocks, step, buffers = borrowed((tables, blocks, step, buffers))
    inner, counters, edits = within(borrowed(thread)), step.counters, step.edits
    for turn in range(1, limits.steps + 1):
        runs_decoder = turn > 1 or not is_begun
        first, stop = next_range(inner, int(runs_decoder), True)
        while first >= 0:
            if first < stop:
                _open_step(rules, tables, blocks, step)
            first, stop = next_range(inner, int(runs_decoder), False)
        x = buffers.x[: counters[ENTRIES]]
        if runs_decoder:
            _run_decoder(decoder, memories, rules.read_as, tables.slots, step, x, buffers, inner)
        own = Edits(
            edits.starts, edits.tokens, edits.biases, edits.penalties, edits.is_forced[: len(x)]
        )
        found = BestTokens(step.found.values[: len(x)], step.found.tokens[: len(x)])
        _best_tokens(output, x, rules.query, own, found, buffers.output, inner)
        first, stop = next_range(inner, 1, True)
        while first >= 0:
            if first < stop:
                close_step(rules, tables, step)
                counters[STEPS] = turn
                if _must_return(limits, counters, blocks.size):
                    end_loop(inner, turn)
            first, stop = next_range(inner, 1, False)
        if has_ended(inner, turn):
            break
    leave(thread)
