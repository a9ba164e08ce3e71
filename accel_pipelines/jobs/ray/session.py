"""Joins a Ray cluster, or starts one that talks to nothing beyond this machine."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from accel_pipelines.common.imports import install_command, installed_version
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.parallel.cores import usable_cores

_CLIENT, _CLIENT_PORT = "ray://", 10001
_SECONDS_TO_CONNECT = 10
_ON_LOOPBACK = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# Ray has no public way to these. Each has what to put in its place, and what happens without it.
_INTERNALS = {
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": (False, "listen beyond loopback"),
    "ray._private.node.Node.start_api_server": (
        lambda *_, **__: None,
        "ask clouds' metadata hosts where it runs, even with statistics off",
    ),
}


def check_ray(address: bool | str) -> None:
    if installed_version("ray") is None:
        raise ValueError(f"{Option.RAY} needs Ray. Run: {install_command('ray')}")
    if str(address).startswith(_CLIENT) and installed_version("grpcio") is None:
        raise ValueError(f"A {_CLIENT} address needs grpcio. Run: {install_command('ray')}")
    if (own := _cluster_at(address)) not in (None, "auto"):
        _check_answers(str(own))


def _cluster_at(given: bool | str | None) -> str | None:
    """None wherever Ray would start a new one, which must then be on loopback."""
    address = (os.environ.get("RAY_ADDRESS") or given) if given == "auto" else given
    return address if address and isinstance(address, str) and address != "local" else None


def _check_answers(address: str) -> None:
    """Ray would try for many minutes."""
    host = port = None
    with suppress(ValueError):
        parts = urlsplit("//" + address.removeprefix(_CLIENT))
        usual = _CLIENT_PORT if address.startswith(_CLIENT) else None
        host, port = (None, None) if parts.path else (parts.hostname, parts.port or usual)
    if not (host and port):
        raise ValueError(f"Ray's address is auto, HOST:PORT or {_CLIENT}HOST:PORT, not {address}.")
    try:
        socket.create_connection((host, port), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise ValueError(f"No Ray answers at {address}: {error.strerror or error}.") from None


@contextmanager
def on_loopback() -> Iterator[None]:
    """For starting Ray."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _ON_LOOPBACK))
        for name, (value, effect) in _INTERNALS.items():
            try:
                stack.enter_context(mock.patch(name, value))
            except (AttributeError, ImportError):
                warn(
                    f"This version of Ray has no {name}, so the local Ray may {effect}. To set it "
                    "up yourself, start it with `ray start --head` and pass its address."
                )
        yield


@contextmanager
def _messages_on_stderr() -> Iterator[None]:
    """Ray tells of a lost node on standard output, which may hold the translation."""
    with ExitStack() as stack:
        with suppress(AttributeError, ImportError):
            from ray._private import worker

            def show(data: Any, ignore_prefix: bool = False) -> None:
                print(*data["lines"], sep="\n", file=sys.stderr)

            stack.enter_context(mock.patch.object(worker, "print_to_stdstream", show))
        yield


def _terminate(number: int, _: object) -> None:
    sys.exit(128 + number)  # It unwinds, so that a local Ray ends too.


@contextmanager
def ray_session(given: bool | str | None) -> Iterator[Any]:
    """Gives the `ray` module. A caller's own session is used, and left open."""
    import ray

    with ExitStack() as stack:
        stack.enter_context(_messages_on_stderr())
        if ray.is_initialized():
            if given not in (None, True, "auto", ray.get_runtime_context().gcs_address):
                raise ValueError(
                    f"This process has joined another Ray than {given}. Pass ray=True."
                )
            yield ray
            return
        address, on_sigterm = _cluster_at(given), signal.getsignal(signal.SIGTERM)
        local = {} if address else {"num_cpus": usable_cores(), "include_dashboard": False}
        with nullcontext() if address else on_loopback():
            ray.init(address or "local", log_to_driver=False, logging_level=logging.ERROR, **local)
        with suppress(TypeError, ValueError):  # Ray has set its own, if this is the main thread.
            signal.signal(signal.SIGTERM, on_sigterm or _terminate)
            stack.callback(signal.signal, signal.SIGTERM, on_sigterm)
        stack.callback(ray.shutdown)
        yield ray
