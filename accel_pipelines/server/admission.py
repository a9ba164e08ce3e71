"""The requests that the server has accepted. Only the event loop's thread uses it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from accel_pipelines.parallel.awaiting import started
from accel_pipelines.server.limits import Limits, Refusal

_Result = TypeVar("_Result")
# All requests advance together, so too many long ones would all run out of time.
_SHORT, _LONGEST_AT_ONCE = 1000, 4


class Admission:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.places, self.is_closed = limits, set[Place](), False

    def check_open(self) -> None:
        if self.is_closed:
            raise Refusal(503, "The server is shutting down.")

    @contextmanager
    def place(self) -> Iterator["Place"]:
        """It is free again only once its work has stopped."""
        self.check_open()
        if len(self.places) >= self.limits.queue:
            raise Refusal(
                429, f"The queue has its limit of {self.limits.queue} requests. Try again soon."
            )
        self.places.add(place := Place(self))
        try:
            yield place
        finally:
            if place.work is None or place.work.done():
                self.places.remove(place)
            else:
                place.work.add_done_callback(lambda _: self.places.remove(place))


class Place:
    def __init__(self, admission: Admission) -> None:
        self._admission, self._characters = admission, 0
        self.work: asyncio.Future[Any] | None = None

    def reserve(self, characters: int) -> None:
        if characters <= _SHORT:
            return
        taken = sum(place._characters for place in self._admission.places)
        if taken + characters > _LONGEST_AT_ONCE * self._admission.limits.characters:
            raise Refusal(429, "The queue has its limit of long texts and files. Try again soon.")
        self._characters = characters

    async def run(self, function: Callable[[], _Result], request: Request) -> _Result:
        """For a request whose body has been read, so that its next event is a hang-up."""
        work, stop = started(function)
        self.work = work
        hang_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([work, hang_up], return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise ClientDisconnect
            return work.result()
        finally:
            stop.set()
            hang_up.cancel()
