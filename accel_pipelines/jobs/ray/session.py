"""Joins a Ray cluster, or starts one that talks to nothing beyond this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest import mock

from accel_pipelines.common.imports import install_command, installed_version
from accel_pipelines.errors import warn
from accel_pipelines.parallel.cores import usable_cores

_CLIENT = "ray://"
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
        raise ValueError(f"--ray needs Ray. Run: {install_command('ray')}")
    if str(address).startswith(_CLIENT) and installed_version("grpcio") is None:
        raise ValueError(f"A {_CLIENT} address needs grpcio. Run: {install_command('ray')}")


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
def ray_session(address: str | None) -> Iterator[Any]:
    """Gives the `ray` module. A caller's own session is used, and left open."""
    import ray

    if ray.is_initialized():
        if address not in (None, "auto", ray.get_runtime_context().gcs_address):
            raise ValueError(f"This process has joined another Ray than {address}. Pass ray=True.")
        yield ray
        return
    local = {} if address else {"num_cpus": usable_cores(), "include_dashboard": False}
    with nullcontext() if address else on_loopback():
        ray.init(address or "local", log_to_driver=False, logging_level=logging.ERROR, **local)
    try:
        yield ray
    finally:
        ray.shutdown()
