"""A blocking call as an awaitable one, whose cancellation reaches the engine."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

from accel_pipelines.parallel.signals import StopSignal
from accel_pipelines.parallel.team import stopping_on

_Result = TypeVar("_Result")
# A call's thread mostly sleeps. asyncio's own pool has too few of them to fill a batch.
_MOST_CALLS = 1024


@cache
def _threads_of(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_CALLS, "accel_pipelines_call")


def started(function: Callable[[], _Result]) -> tuple[asyncio.Future[_Result], StopSignal]:
    """Its result to come, and the signal that stops it."""
    stop = StopSignal()

    def run() -> _Result:
        with stopping_on(stop):
            return function()

    loop = asyncio.get_running_loop()
    future = loop.run_in_executor(_threads_of(os.getpid()), copy_context().run, run)
    future.add_done_callback(lambda own: own.cancelled() or own.exception())  # Or it is logged.
    return future, stop


async def in_thread(function: Callable[[], _Result]) -> _Result:
    future, stop = started(function)
    try:
        return await future
    finally:
        stop.set()
