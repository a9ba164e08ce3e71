"""Lock-free work sharing within a thread team, without the GIL.

The work is a row of phases, each in `sync[CHUNKS]` chunks. A work item is one chunk of one phase,
handed out only when the phase before is done. So no thread waits for one that holds no work.

A kernel may call several others in turn, whose phases then follow each other. Every thread must
make the same calls, and one that is late passes through those that are done.
"""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from accel_pipelines.kernels.cpu.jit import CPU_FEATURES, helper
from accel_pipelines.kernels.cpu.simd.vec import call, element_pointer
from accel_pipelines.parallel.team import (
    CALL,
    CHUNKS,
    DONE,
    FAILED,
    LAST_TURN,
    TAKEN,
    ThreadContext,
)

_SPINS_BEFORE_YIELD = 200
_WAITS_FOR_NEXT_CALL = 8000  # a few milliseconds


@intrinsic
def _read(typing: Any, sync: Any, place: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(
            element_pointer(context, builder, signature, arguments), "acquire", 8
        )

    return types.int64(sync, types.intp), lower


@intrinsic
def _count_up(typing: Any, sync: Any, place: Any, expected: Any) -> Any:
    """Add one, unless the value is no longer the expected one. Returns whether it did."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = element_pointer(context, builder, signature, arguments), arguments[2]
        outcome = builder.cmpxchg(address, old, builder.add(old, old.type(1)), "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(sync, types.intp, types.int64), lower


@intrinsic
def _pause(typing: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if "sse2" in CPU_FEATURES:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType(), [])

    return types.void(), lower


@intrinsic
def _yield_core(typing: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if os.name == "posix":
            call(builder, "sched_yield", ir.IntType(32), [])

    return types.void(), lower


@helper
def _wait(waits: int) -> int:
    """The thread that is waited for may need this very core."""
    _pause()
    if waits >= _SPINS_BEFORE_YIELD:
        _yield_core()
    return waits + 1


@helper
def take_work(thread: ThreadContext, phases: int) -> tuple[int, int]:
    """The next (phase, chunk), or a phase of -1 at the end."""
    sync, epoch, is_leader, passed, is_outermost = thread
    chunks, waits = sync[CHUNKS], 0
    if is_leader and epoch[0] < sync[CALL]:
        _count_up(epoch, 0, epoch[0])
    while not _read(sync, FAILED):
        item = _read(sync, TAKEN)
        phase, chunk = divmod(item, chunks)
        done = _read(sync, DONE)
        if done >= (passed[0] + phases) * chunks:
            break
        is_due = done >= phase * chunks and phase < passed[0] + phases
        if is_due and _count_up(sync, TAKEN, item):
            return phase - passed[0], chunk
        waits = _wait(waits)
    passed[0] += phases
    # A helper stays until its leader is in the next kernel, and so the GIL is free. Had it to
    # sleep for the GIL or for work, it would wake late, and often on the leader's core.
    stays = is_outermost and not is_leader
    while stays and _read(epoch, 0) <= sync[CALL] and waits < _WAITS_FOR_NEXT_CALL:
        waits = _wait(waits)
    return -1, 0


@helper
def next_work(thread: ThreadContext, phases: int) -> tuple[int, int]:
    """Count this thread's chunk as done, and take another."""
    while not _count_up(thread.sync, DONE, _read(thread.sync, DONE)):
        _pause()
    return take_work(thread, phases)


@helper
def chunk_range(count: int, chunk: int, chunks: int) -> tuple[int, int]:
    """The range of `count` items that falls to one chunk."""
    return count * chunk // chunks, count * (chunk + 1) // chunks


@helper
def next_range(thread: ThreadContext, count: int, is_first: bool) -> tuple[int, int]:
    """For work in one phase: this thread's next range of the items, or (-1, -1) at the end."""
    phase, chunk = take_work(thread, 1) if is_first else next_work(thread, 1)
    return chunk_range(count, chunk, thread.sync[CHUNKS]) if phase >= 0 else (-1, -1)


@helper
def within(thread: ThreadContext) -> ThreadContext:
    """For the kernels that this one calls. It must then end with `leave`."""
    return ThreadContext(thread.sync, thread.epoch, thread.is_leader, thread.passed, False)


@helper
def leave(thread: ThreadContext) -> None:
    take_work(thread, 0)


@helper
def end_loop(thread: ThreadContext, turn: int) -> None:
    """From within the last phase of a loop's turn, which counts from one."""
    thread.sync[LAST_TURN] = turn


@helper
def has_ended(thread: ThreadContext, turn: int) -> bool:
    return 0 < _read(thread.sync, LAST_TURN) <= turn or _read(thread.sync, FAILED) > 0
