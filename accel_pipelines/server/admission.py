"""The requests that the server holds, and their turns. Only the event loop's thread uses it."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from accel_pipelines.parallel.awaiting import started
from accel_pipelines.server.limits import Limits, Refusal

_Result = TypeVar("_Result")
# All requests advance together, so too many long ones would all run out of time.
_SHORT, _LONGEST_AT_ONCE = 1000, 4
_MOST_WAITING, _LARGEST_WAITING = 1000, 20
_SECONDS_BETWEEN_LOOKS = 0.1


class Admission:
    """A request has a turn only once its body is read and its key is checked."""

    def __init__(self, limits: Limits) -> None:
        self.limits, self.is_closed = limits, False
        self.places: list[Ticket] = []  # the oldest first
        self._most_bytes = _LARGEST_WAITING * max(map(limits.body_bytes, (True, False)))

    def check_open(self) -> None:
        if self.is_closed:
            raise Refusal(503, "The server is shutting down.")

    async def serve(self, answer: Callable[["Ticket"], Coroutine[Any, Any, _Result]]) -> _Result:
        """Its place is free again only once its work has stopped."""
        self.check_open()
        self.places.append(place := Ticket(self, answer))
        try:
            return await place.task
        except asyncio.CancelledError:
            if place.is_dropped:
                raise Refusal(429, "Too many requests are waiting. Try again soon.") from None
            raise
        finally:
            if place.work is None or place.work.done():
                self._leave(place)
            else:
                place.work.add_done_callback(lambda _: self._leave(place))

    def _leave(self, place: "Ticket") -> None:
        self.places.remove(place)
        self.give_turns()

    def give_turns(self) -> None:
        """In order, but a short request passes the long ones that wait."""
        running = [each for each in self.places if each.turn.done()]
        free = self.limits.queue - len(running)
        room = _LONGEST_AT_ONCE * self.limits.characters - sum(each.weight for each in running)
        for place in self.places:
            if free > 0 and place.is_ready and not place.turn.done():
                room -= place.weight
                if room >= 0 or not place.weight:
                    place.turn.set_result(None)
                    free -= 1

    def shed(self) -> None:
        """Bounds what waits. Those that have shown no key go first, so they keep nobody out."""
        waiting = [each for each in self.places if not (each.turn.done() or each.is_dropped)]
        while (is_heavy := sum(each.size for each in waiting) > self._most_bytes) or (
            len(waiting) > _MOST_WAITING
        ):
            # The oldest of those without a key is the slowest. Among the others it is first come.
            choice = [each for each in waiting if not each.has_key and (each.size or not is_heavy)]
            choice = choice or waiting[::-1]
            place = max(choice, key=lambda each: each.size) if is_heavy else choice[0]
            waiting.remove(place)
            place.is_dropped = True
            place.task.cancel()


class Ticket:
    def __init__(
        self, admission: Admission, answer: Callable[["Ticket"], Coroutine[Any, Any, Any]]
    ) -> None:
        self._admission = admission
        self.has_key = self.is_ready = self.is_dropped = False
        self.size = self.weight = 0  # its body's bytes so far, and its characters if it is long
        self.turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.work: asyncio.Future[Any] | None = None
        self.task = asyncio.ensure_future(answer(self))

    def hold(self, size: int) -> None:
        self.size = size
        self._admission.shed()

    async def run(
        self,
        function: Callable[[], _Result],
        request: Request,
        characters: int = 0,
        may_start: Callable[[], bool] = lambda: True,
    ) -> _Result:
        """For a request whose body has been read, so that its next event is a hang-up."""
        hang_up: asyncio.Future[Any] = asyncio.ensure_future(request.receive())

        async def wait(*others: asyncio.Future[Any], seconds: float | None = None) -> None:
            first = asyncio.FIRST_COMPLETED
            await asyncio.wait([hang_up, *others], timeout=seconds, return_when=first)
            if hang_up.done():
                raise ClientDisconnect

        try:
            while not may_start():
                await wait(seconds=_SECONDS_BETWEEN_LOOKS)
            self.is_ready, self.weight = True, characters if characters > _SHORT else 0
            self._admission.give_turns()
            if not self.turn.done():
                await wait(self.turn)
            work, stop = started(function)
            self.work = work
            try:
                await wait(work)
                return work.result()
            finally:
                stop.set()
        finally:
            hang_up.cancel()
