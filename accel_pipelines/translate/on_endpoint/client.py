"""Many requests side by side, each tried again within bounds."""

import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from accel_pipelines.common.wording import thread_for
from accel_pipelines.errors import EndpointError, warn
from accel_pipelines.parallel.signals import StopSignal
from accel_pipelines.parallel.team import check_stop, stop_signal
from accel_pipelines.translate.on_endpoint.connection import (
    TOO_MANY,
    Completion,
    EndpointConnection,
    RequestFault,
)
from accel_pipelines.translate.on_endpoint.window import CHECK_EVERY, RequestWindow

Body = Mapping[str, Any]
_TRIES = 11  # with about a minute between the first and the last
_FIRST_TRIES = 4  # where nothing has answered yet, and the address may be wrong
_FIRST_WAIT, _LONGEST_WAIT, _PATIENCE = 0.2, 15.0, 600.0  # in seconds
_WRONG_FIELDS = 400, 422


class EndpointClient:
    """Several threads may share it, and with it one window."""

    def __init__(self, connection: EndpointConnection, hints: Sequence[Body]) -> None:
        """`hints` are sets of fields that not every server takes, the most useful first."""
        self._connection, self._choices = connection, hints
        self._window, self._random = RequestWindow(), random.Random()
        self._greeting = threading.Lock()
        self._hints: Body | None = None
        self._last_reply = 0.0
        self._cautions: dict[object, str | None] = {}  # None once it is given

    def complete(
        self, bodies: Sequence[Body], probe: Body, on_reply: Callable[[int, Completion], object]
    ) -> list[Completion]:
        """`probe` is like the others, without any of the user's text. The threads are daemons, so
        that a stopped job waits for no reply."""
        stop, replies = StopSignal(stop_signal()), dict[int, Completion]()
        ended: SimpleQueue[BaseException | None] = SimpleQueue()

        def work(index: int) -> None:
            try:
                replies[index] = self._completion(bodies[index], probe, stop)
                on_reply(index, replies[index])
                ended.put(None)
            except BaseException as error:
                ended.put(error)
                stop.set()
            finally:
                self._window.leave()

        try:
            for index in range(len(bodies)):
                self._window.enter(stop)
                thread_for(work, index, daemon=True).start()
                if stop.is_set():
                    break
            for _ in bodies:
                if error := _next_of(ended):
                    raise error
        finally:
            stop.set()
        self._give_cautions()
        return [replies[index] for index in range(len(bodies))]

    def _completion(self, body: Body, probe: Body, stop: StopSignal) -> Completion:
        """A text that a working server will not take gets an empty one, and so a flag."""
        hints = self._accepted_hints(probe, stop)
        try:
            return self._retried({**body, **hints}, stop)
        except RequestFault as fault:
            tries = 1 if fault.may_pass else _TRIES  # The first kind has had its tries.
        try:
            self._retried({**probe, **hints}, stop, tries)
        except RequestFault as fault:
            raise self._failure(fault) from None
        try:
            return self._retried({**body, **hints}, stop, tries)
        except RequestFault as fault:
            if fault.status is None or fault.is_pushback:
                raise self._failure(fault) from None
            self._cautions.setdefault(
                fault.status,
                f"For some texts the server {fault}. They are left empty, and flagged.",
            )
            return Completion("", False, "")

    def _accepted_hints(self, probe: Body, stop: StopSignal) -> Body:
        """A wrong address, key or model shows here, before any of the user's text is sent."""
        with self._greeting:
            for hints in self._choices if self._hints is None else ():
                try:
                    self._retried({**probe, **hints}, stop)
                except RequestFault as fault:
                    if fault.may_pass:
                        raise self._failure(fault) from None
                    if fault.status not in _WRONG_FIELDS or hints is self._choices[-1]:
                        raise ValueError(f"{self._connection.address} {fault}.") from None
                else:
                    self._hints = hints
                    break
            return self._hints or {}

    def _retried(self, body: Body, stop: StopSignal, most_tries: int = _TRIES) -> Completion:
        """With a place in the window, which it keeps while it waits. A 429 counts as no try."""
        start, failures, wait = time.monotonic(), 0, _FIRST_WAIT
        while not stop.is_set():
            sent = time.monotonic()
            try:
                return self._noted(self._connection.post(body), body)
            except RequestFault as fault:
                failures += fault.status != TOO_MANY
                is_unknown = fault.status is None and not self._last_reply
                since = max(start, self._last_reply) if fault.status == TOO_MANY else start
                is_late = time.monotonic() + fault.retry_after > since + _PATIENCE
                is_last = failures >= (_FIRST_TRIES if is_unknown else most_tries)
                if is_late or is_last or not fault.may_pass:
                    raise
                self._back_off(fault, sent, wait, stop)
            wait = min(2 * wait, _LONGEST_WAIT)
        raise CancelledError

    def _back_off(self, fault: RequestFault, sent: float, wait: float, stop: StopSignal) -> None:
        """The first probe stays out of the window, whose places are held by those that await it."""
        is_in_window = self._hints is not None
        if is_in_window and fault.is_pushback:
            self._window.shrink(sent, fault.retry_after)
        end = time.monotonic() + max(fault.retry_after, self._random.uniform(wait / 2, wait))
        while not stop.is_set() and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, CHECK_EVERY))
        if is_in_window:
            self._window.leave()
            self._window.enter(stop)

    def _noted(self, completion: Completion, body: Body) -> Completion:
        """llama.cpp answers for any name, with the one model that it has."""
        self._last_reply = time.monotonic()
        self._window.grow()
        asked, served = body["model"], completion.model
        if served and asked.rpartition("/")[2].lower() not in served.lower():
            self._cautions.setdefault(
                served, f"The server's replies come from {served}, and not from {asked}."
            )
        return completion

    def _failure(self, fault: RequestFault) -> EndpointError:
        later = f", and asks to wait {fault.retry_after:,.0f} s" if fault.retry_after else ""
        return EndpointError(f"{self._connection.address} {fault}{later}.")

    def _give_cautions(self) -> None:
        """In the caller's thread, whose request they concern."""
        for key, message in self._cautions.copy().items():
            if message:
                self._cautions[key] = None
                warn(message)


def _next_of(ended: SimpleQueue[BaseException | None]) -> BaseException | None:
    while True:
        check_stop()
        with suppress(Empty):
            return ended.get(timeout=CHECK_EVERY)
