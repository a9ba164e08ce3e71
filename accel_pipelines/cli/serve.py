"""The `serve` command."""

import argparse
import os
import socket

from accel_pipelines.cli.model import model_keywords
from accel_pipelines.common.imports import install_command, installed_version
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.providers.opening import model_from
from accel_pipelines.server.limits import Limits
from accel_pipelines.translate.interfaces import AUTO, LanguageChoice

_PACKAGES = "prometheus-client", "pydantic", "python-multipart", "starlette", "uvicorn"
_KEY_VARIABLE = "ACCEL_PIPELINES_API_KEY"


def run(arguments: argparse.Namespace) -> int:
    if not all(map(installed_version, _PACKAGES)):
        raise ValueError(f"serve needs the extra `server`. Run: {install_command('server')}")
    from accel_pipelines.server.access import Access, host_of, is_loopback, origin_of
    from accel_pipelines.server.endpoints import Endpoints
    from accel_pipelines.server.listening import Server, listener, serve
    from accel_pipelines.server.pairs import DefaultPairs, NamedModels, Pairs
    from accel_pipelines.server.service import Service

    family, *_, address = socket.getaddrinfo(
        arguments.host, arguments.port, type=socket.SOCK_STREAM
    )[0]
    is_local = is_loopback(str(address[0]))
    hosts = list(map(host_of, arguments.hosts))
    access = Access(
        _keys(arguments, is_local),
        list(map(origin_of, arguments.origins)),
        [*hosts, host_of(arguments.host)] if is_local or hosts else None,
    )
    limits = Limits(
        arguments.max_characters, arguments.max_file_size, arguments.max_queue, arguments.timeout
    )
    sources, targets = (
        LanguageChoice.of(None, own, True).targets for own in (arguments.sources, arguments.targets)
    )
    with listener(family, address) as own:
        if arguments.memory:  # A wrong or damaged one shows before any model is loaded.
            TranslationMemory(arguments.memory).close()
        keywords = model_keywords(arguments)
        sources = [each for each in sources if each != AUTO]
        if arguments.models:
            models = {name: model_from(name, keywords) for name in arguments.models}
            pairs: Pairs = NamedModels(models, sources, targets)
        else:
            pairs = DefaultPairs(keywords, sources, targets)
        service = Service(
            pairs, arguments.glossary, arguments.memory, arguments.split, arguments.protect
        )
        server = Server(Endpoints(service, limits, bool(access.keys)), access)
        host, port = own.getsockname()[:2]
        print(f"Listening on http://{f'[{host}]' if ':' in host else host}:{port}", flush=True)
        serve(server, own)
    return 0


def _keys(arguments: argparse.Namespace, is_local: bool) -> list[str]:
    keys = arguments.api_keys or os.environ.get(_KEY_VARIABLE, "").split()
    if not all(key.strip() for key in keys):
        raise ValueError("An --api-key is empty.")
    if keys and arguments.no_api_key:
        raise ValueError(f"--no-api-key conflicts with --api-key, and with {_KEY_VARIABLE}.")
    if not (keys or is_local or arguments.no_api_key):
        raise ValueError(
            f"On {arguments.host}, other machines can use the server. Pass --api-key or set "
            f"{_KEY_VARIABLE}, or pass --no-api-key to let anyone in."
        )
    return keys
