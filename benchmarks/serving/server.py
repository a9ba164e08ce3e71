"""A server in a process of its own, on loopback."""

import http.client
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

HOST = "127.0.0.1"


def body_for(text: str, **more: object) -> bytes:
    return json.dumps({"q": text, "source": "en", "target": "de", **more}).encode()


class Server:
    def __init__(self, process: int, port: int) -> None:
        self.process, self.port, self._own = process, port, threading.local()

    def translate(self, text: str) -> str:
        """Each thread keeps its connection."""
        if not hasattr(self._own, "connection"):
            self._own.connection = http.client.HTTPConnection(HOST, self.port)
        self._own.connection.request("POST", "/translate", body_for(text))
        return json.load(self._own.connection.getresponse())["translatedText"]


@contextmanager
def serving(model: str, precision: str, beams: int) -> Iterator[Server]:
    options = ["--model", model, "--precision", precision, "--beams", str(beams), "--port", "0"]
    command = [sys.executable, "-m", "accel_pipelines", "serve", "--host", HOST, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        try:
            yield Server(process.pid, int(process.stdout.readline().rpartition(":")[2]))
        finally:
            process.terminate()
