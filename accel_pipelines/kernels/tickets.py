"""Shares a kernel's work among threads, without the GIL.

The work is a row of phases, each in `board[PARTS]` parts. A ticket is one part of one phase, and is
handed out only when the phase before is done. So no thread waits for one that holds no work.
"""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from accel_pipelines.kernels.crew import CALL, DONE, FAILED, PARTS, TAKEN, Seat
from accel_pipelines.kernels.jit import CPU_FEATURES, helper
from accel_pipelines.kernels.lanes import call, data_pointer

_WAITS_BEFORE_GIVING_WAY = 200
_WAITS_FOR_NEXT_CALL = 8000  # a few milliseconds


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = data_pointer(context, builder, signature.args[0], arguments[0])
    return builder.gep(data, [arguments[1]])


@intrinsic
def _read(typing: Any, board: Any, place: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(board, types.intp), lower


@intrinsic
def _count_up(typing: Any, board: Any, place: Any, expected: Any) -> Any:
    """Add one, unless the value is no longer the expected one. Returns whether it did."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, old = _address(context, builder, signature, arguments), arguments[2]
        outcome = builder.cmpxchg(address, old, builder.add(old, old.type(1)), "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(board, types.intp, types.int64), lower


@intrinsic
def _pause(typing: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if "sse2" in CPU_FEATURES:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType(), [])

    return types.void(), lower


@intrinsic
def _give_way(typing: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if os.name == "posix":
            call(builder, "sched_yield", ir.IntType(32), [])

    return types.void(), lower


@helper
def _wait(waits: int) -> int:
    """The thread that is waited for may need this very core."""
    _pause()
    if waits >= _WAITS_BEFORE_GIVING_WAY:
        _give_way()
    return waits + 1


@helper
def take_ticket(seat: Seat, phases: int) -> tuple[int, int]:
    """The next (phase, part), or a phase of -1 at the end."""
    board, bell, leads = seat
    parts, waits = board[PARTS], 0
    if leads and bell[0] < board[CALL]:
        _count_up(bell, 0, bell[0])
    while not _read(board, FAILED):
        ticket = _read(board, TAKEN)
        phase, part = divmod(ticket, parts)
        if _read(board, DONE) >= phase * parts:
            if phase == phases:
                break
            if _count_up(board, TAKEN, ticket):
                return phase, part
        waits = _wait(waits)
    # An assistant stays until its leader is in the next kernel, and so the GIL is free. Had it to
    # sleep for the GIL or for work, it would wake late, and often on the leader's core.
    while not leads and _read(bell, 0) <= board[CALL] and waits < _WAITS_FOR_NEXT_CALL:
        waits = _wait(waits)
    return -1, 0


@helper
def next_ticket(seat: Seat, phases: int) -> tuple[int, int]:
    """Count this thread's part as done, and take another."""
    while not _count_up(seat.board, DONE, _read(seat.board, DONE)):
        _pause()
    return take_ticket(seat, phases)


@helper
def share(count: int, part: int, parts: int) -> tuple[int, int]:
    """The range of `count` items that falls to one part."""
    return count * part // parts, count * (part + 1) // parts
