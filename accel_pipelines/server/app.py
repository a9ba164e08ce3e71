"""The ASGI application: each request's checks, its deadline, and its errors as JSON."""

import asyncio
import json
import sys
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from accel_pipelines.common.wording import FrontEnd, front_end
from accel_pipelines.errors import EndpointError
from accel_pipelines.server.access import Access
from accel_pipelines.server.admission import Ticket
from accel_pipelines.server.endpoints import DOWNLOAD, Endpoints
from accel_pipelines.server.fields import JSON, all_fields, query_fields
from accel_pipelines.server.limits import FILE_FACTOR, Refusal
from accel_pipelines.server.openapi import Endpoint
from accel_pipelines.server.schemas import parsed

# A warning may quote a request, so it goes to its client and not to the log.
request_warnings: ContextVar[list[str]] = ContextVar("request_warnings")
_HUNG_UP = 499  # as nginx logs it
_MOST_WARNINGS, _SECONDS_TO_DISCARD = 20, 10


def as_json(value: Any) -> bytes:
    """Half an emoji comes out as its escape."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def application(endpoints: Endpoints, access: Access) -> ASGIApp:
    answer = _Responder(endpoints, access).respond
    routes = [
        Route(each.path, partial(answer, each), methods=each.methods) for each in endpoints.all
    ]

    async def unrouted(request: Request, error: Any) -> Response:
        refusal = Refusal(error.status_code, f"{error.detail}. See /openapi.json.")
        return await answer(refusal, request)

    app = Starlette(routes=routes, exception_handlers=dict.fromkeys([404, 405], unrouted))

    async def with_single_slashes(scope: Scope, receive: Receive, send: Send) -> None:
        """Clients add a path to an address that may already end in one."""
        await app({**scope, "path": "/" + scope["path"].strip("/")}, receive, send)

    return with_single_slashes


class _Responder:
    def __init__(self, endpoints: Endpoints, access: Access) -> None:
        self._admission, self._metrics = endpoints.admission, endpoints.metrics
        self._access = access

    async def respond(self, endpoint: Endpoint | Refusal, request: Request) -> Response:
        start, path = time.monotonic(), endpoint.path if isinstance(endpoint, Endpoint) else "other"
        try:
            self._access.check_site(request, may_be_a_link=path == DOWNLOAD)
            if request.method == "OPTIONS":
                return Response(None, 204, self._access.cors_headers(request))
            if isinstance(endpoint, Refusal):
                raise endpoint
            if not isinstance(response := await self._answer(endpoint, request), Response):
                response = Response(as_json(response), media_type=JSON)
            self._metrics.seconds.labels(path).observe(time.monotonic() - start)
        except Refusal as refusal:
            response = _Refused(refusal, request)
        except EndpointError as error:  # Its message has the address, and none of the text.
            print(f"accel-pipelines: {error}", file=sys.stderr, flush=True)
            response = _Refused(Refusal(502, "The model's server does not answer."), request)
        except ClientDisconnect:
            response = Response(status_code=_HUNG_UP)
        except Exception as error:
            _log(error, path)
            message = f"The server failed, with {type(error).__name__}."
            response = _Refused(Refusal(500, message), request)
        self._metrics.requests.labels(path, response.status_code).inc()
        response.headers.update(self._access.cors_headers(request))
        response.headers["x-content-type-options"] = "nosniff"
        return response

    async def _answer(self, endpoint: Endpoint, request: Request) -> Any:
        if endpoint.request is None:
            if endpoint.needs_key:
                self._access.check_key(request, query_fields(request).get("api_key"))
            return endpoint.handle(request)
        seconds = self._admission.limits.seconds * (FILE_FACTOR if endpoint.has_file else 1)
        front_end.set(FrontEnd.REQUEST)  # in this request's own context
        request_warnings.set(warnings := list[str]())
        work = self._admission.serve(partial(self._work, endpoint, request))
        try:
            found = await asyncio.wait_for(work, seconds)
        except asyncio.TimeoutError:
            message = f"The request was not done within {seconds} s, which is the limit."
            raise Refusal(504, message) from None
        if warnings and isinstance(found, Mapping):
            return {**found, "warnings": list(dict.fromkeys(warnings))[:_MOST_WARNINGS]}
        return found

    async def _work(self, endpoint: Endpoint, request: Request, place: Ticket) -> Any:
        assert endpoint.request is not None
        place.has_key = self._access.has_key(request, query_fields(request).get("api_key"))
        place.hold(0)
        fields = await all_fields(request, self._admission.limits, endpoint.has_file, place.hold)
        self._access.check_key(request, fields.get("api_key"))
        place.has_key = True
        return await endpoint.handle(request, parsed(endpoint.request, fields), place)


class _Refused(Response):
    """A client that is still sending would meet a closed connection, and never read the answer. So
    that is sent at once, and then the rest of the request is read and dropped."""

    def __init__(self, refusal: Refusal, request: Request) -> None:
        headers = {"retry-after": "1"} if refusal.status in (429, 503) else None
        super().__init__(as_json({"error": str(refusal)}), refusal.status, headers, JSON)
        self._is_read = getattr(request.state, "is_read", False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def discard() -> None:
            while not self._is_read and (await receive()).get("more_body"):
                pass

        await send(
            {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
        )
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(discard(), _SECONDS_TO_DISCARD)
        await send({"type": "http.response.body"})


def _log(error: Exception, path: str) -> None:
    """Without its message, which may quote the text, unless it is the system's."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    cause = repr(error) if isinstance(error, OSError) else type(error).__name__
    print(f"accel-pipelines: {path} failed with {cause}:\n{frames}", file=sys.stderr, flush=True)
