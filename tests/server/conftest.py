"""Real servers, on loopback."""

import http.client
import json
import socket
import threading
from contextlib import ExitStack
from urllib.parse import urlencode, urlsplit

import pytest

from accel_pipelines.providers.opening import model_from
from tests.steps import PATIENCE, until

HOST = "127.0.0.1"
PAIR = {"source": "en", "target": "de"}


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://{HOST}:{port}/"

    def start(self, path, body=None, method=None, **headers):
        """Sends a request, and leaves its answer to `finish`."""
        connection = http.client.HTTPConnection(HOST, self.port, timeout=PATIENCE)
        if isinstance(body, dict):
            body, headers["content_type"] = json.dumps(body), "application/json"
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        return connection

    def finish(self, connection):
        response = connection.getresponse()
        data, self.headers = response.read(), response.headers
        connection.close()
        is_json = response.headers["content-type"] == "application/json"
        return response.status, json.loads(data) if is_json else data

    def send(self, *args, **keywords):
        return self.finish(self.start(*args, **keywords))

    def ok(self, *args, **keywords):
        status, found = self.send(*args, **keywords)
        assert status == 200, found
        return found

    def translate(self, q, **fields):
        return self.ok("/translate", {"q": q, **PAIR, **fields})

    def upload(self, name, data, **fields):
        return self.send("/translate_file", **multipart(PAIR | fields, name, data))

    def download(self, answer):
        return self.ok(urlsplit(answer["translatedFileUrl"]).path)


def form(fields):
    return {"body": urlencode(fields, True), "content_type": "application/x-www-form-urlencoded"}


def multipart(fields, name=None, data=b""):
    parts = [f'name="{key}"\r\n\r\n{value}'.encode() for key, value in fields.items()]
    if name is not None:
        parts.append(f'name="file"; filename="{name}"\r\n\r\n'.encode() + data)
    body = b"".join(b"--cut\r\nContent-Disposition: form-data; " + each + b"\r\n" for each in parts)
    return {"body": body + b"--cut--\r\n", "content_type": "multipart/form-data; boundary=cut"}


@pytest.fixture
def serve(fake):
    """Starts one in a thread. `access` has `Access`'s fields, and the other keywords `Limits`'."""
    from accel_pipelines.server.access import Access
    from accel_pipelines.server.endpoints import Endpoints
    from accel_pipelines.server.limits import Limits
    from accel_pipelines.server.listening import Server, listener
    from accel_pipelines.server.pairs import NamedModels
    from accel_pipelines.server.service import Service

    def serve(
        *pipes,
        sources=(),
        targets=(),
        glossary=None,
        memory=None,
        protect=(),
        access=(),
        pairs=None,
        **limits,
    ):
        pairs = pairs or NamedModels(
            {f"model {at}": model_from(p, {}) for at, p in enumerate(pipes or [fake])},
            sources,
            targets,
        )
        access = Access(**dict(access))
        translator = Service(pairs, glossary, memory, True, protect)
        server = Server(
            endpoints := Endpoints(translator, Limits(**limits), bool(access.keys)), access
        )
        own = stack.enter_context(listener(socket.AF_INET, (HOST, 0)))
        client = Client(own.getsockname()[1])
        client.server, client.endpoints = server, endpoints
        client.thread = threading.Thread(target=server.run, args=([own],), daemon=True)
        client.thread.start()
        stack.callback(client.thread.join)
        stack.callback(vars(server).update, should_exit=True, force_exit=True)
        until(lambda: server.started)
        return client

    with ExitStack() as stack:
        yield serve
