"""An OpenAI-compatible server on loopback, which translates with rot13 and fails as it is told."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.cipher import enciphered

PROBE = "Hello."
HANG_UP = object()


class Asked(NamedTuple):
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body.get("prompt") or self.body["messages"][0]["content"]

    @property
    def text(self):
        labelled = re.search(r"(?m)^(?:English|French|Source): (.*)", self.prompt)
        return labelled[1] if labelled else self.prompt.splitlines()[-1]


def completion(asked, text, finish_reason="stop", **more):
    own = {"text": text} if "prompt" in asked.body else {"message": {"content": text}}
    choices = [{**own, "finish_reason": finish_reason}]
    return 200, {"model": asked.body["model"], "choices": choices, **more}


def error(status, message="No.", **headers):
    return status, {"error": {"message": message}}, headers


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(asked := Asked(self.path, dict(self.headers), body))
        answer = self.server.answer(asked) or completion(asked, enciphered(asked.text))
        if answer is HANG_UP:
            self.close_connection = True
            return
        status, content, *headers = answer
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in dict(*headers, content_length=len(data)).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class MockEndpoint(ThreadingHTTPServer):
    """`answer` takes what is asked, and gives a reply, `HANG_UP`, or None for the usual one."""

    request_queue_size = 512

    def __init__(self, answer=lambda asked: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.asked = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def texts(self):
        return [each.text for each in self.asked if each.text != PROBE]

    def handle_error(self, *_):
        """A stopped job hangs up."""

    def close(self):
        self.shutdown()
        self.server_close()
