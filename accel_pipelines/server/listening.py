"""Runs the application on uvicorn, until a signal ends it."""

import asyncio
import gc
import logging
import signal
import socket
import warnings
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from accel_pipelines.server.access import Access
from accel_pipelines.server.app import application, as_json, request_warnings
from accel_pipelines.server.endpoints import Endpoints
from accel_pipelines.server.fields import JSON

_BACKLOG, _SECONDS_TO_SEND = 2048, 30


def listener(family: socket.AddressFamily, address: Any) -> socket.socket:
    own = socket.create_server(address, family=family, backlog=_BACKLOG)
    own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else an answer waits for 40 ms.
    return own


class _Protocol(H11Protocol):
    """h11 takes a long query string, which httptools does not."""

    def send_400_response(self, msg: str) -> None:
        is_long = len(self.conn.trailing_data[0]) > (self.config.h11_max_incomplete_event_size or 0)
        status, error = "400 Bad Request", "The request is not valid HTTP."
        if is_long:
            status, error = "413 Content Too Large", "The query string or the headers are too long."
        body = as_json({"error": error})
        head = f"HTTP/1.1 {status}", f"content-type: {JSON}", f"content-length: {len(body)}"
        self.transport.write("\r\n".join([*head, "connection: close", "", ""]).encode() + body)
        self.transport.close()


class Server(uvicorn.Server):
    def __init__(self, endpoints: Endpoints, access: Access) -> None:
        self._endpoints = endpoints
        config = uvicorn.Config(
            application(endpoints, access),
            loop="asyncio",
            http=_Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # A query string has the text.
            server_header=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_SECONDS_TO_SEND,
            h11_max_incomplete_event_size=endpoints.admission.limits.body_bytes(has_file=False),
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """It listens on while it finishes, since a translated file has yet to be fetched."""
        admission, downloads = self._endpoints.admission, self._endpoints.downloads
        admission.is_closed = True
        while (admission.places or downloads.are_awaited) and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)


def serve(server: Server, own: socket.socket) -> None:
    """It changes the process's logging, warnings, signals and garbage collection."""
    show = warnings.showwarning

    def show_to_the_client(message: Warning | str, *where: Any, **more: Any) -> None:
        if (found := request_warnings.get(None)) is None:
            show(message, *where, **more)
        else:
            found.append(str(message))

    warnings.showwarning = show_to_the_client
    warnings.simplefilter("always", UserWarning)
    for name in "uvicorn.error", "python_multipart":  # Their warnings are of clients' mistakes.
        logging.getLogger(name).setLevel(logging.ERROR)
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again once it has finished.
    # Beside the libraries' many objects, Python would seldom collect what requests leave in cycles.
    gc.freeze()
    gc.collect()
    server.run([own])
