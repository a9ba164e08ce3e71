"""One request to the named address, which goes through no proxy and follows no redirect."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import urllib3
from urllib3.exceptions import HTTPError, InvalidHeader, LocationParseError, ReadTimeoutError

from accel_pipelines.common.wording import Option
from accel_pipelines.translate.on_endpoint.window import MOST_REQUESTS

KEY_VARIABLE = "ACCEL_PIPELINES_ENDPOINT_KEY"
_TIMEOUT = urllib3.Timeout(connect=10, read=300)
_ROUTE = re.compile(r"(?:/chat)?/completions$")
_LONGEST_MESSAGE = 300
_TIMED_OUT, TOO_MANY, _UNAVAILABLE, _GATEWAY_TIMED_OUT = 408, 429, 503, 504


class Completion(NamedTuple):
    text: str
    is_cut: bool
    model: str  # as the server names it, if it does


class RequestFault(Exception):
    """Its message is a predicate of the server, without the key."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        """`status` is None if no proper answer came."""
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status >= 500 or self.is_pushback

    @property
    def is_pushback(self) -> bool:
        """Ollama answers 503 when its queue is full, and llama.cpp while it loads."""
        return self.status in (_TIMED_OUT, TOO_MANY, _UNAVAILABLE, _GATEWAY_TIMED_OUT)


class EndpointConnection:
    def __init__(self, url: object, is_chat: bool) -> None:
        address = _parsed(url)
        base = _ROUTE.sub("", (address.path or "").rstrip("/") or "/v1")
        path = base + "/chat" * is_chat + "/completions"
        self._path = address._replace(path=path).request_uri
        self.address = address._replace(path=path, query=None, fragment=None).url
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ValueError(f"{KEY_VARIABLE} has a character that no key may have.")
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._pool = urllib3.connection_from_url(self.address, maxsize=MOST_REQUESTS)

    def post(self, body: Mapping[str, Any]) -> Completion:
        try:
            response = self._pool.urlopen(
                "POST", self._path, json.dumps(body).encode(), self._headers,
                retries=False, redirect=False, timeout=_TIMEOUT,
            )  # fmt: skip
        except ReadTimeoutError:
            raise RequestFault(f"gave no answer in {_TIMEOUT.read_timeout} s", _TIMED_OUT) from None
        except HTTPError as error:
            cause = self._shown(error.__cause__ or error.args[-1])
            raise RequestFault(f"cannot be reached ({cause})") from None
        if response.status != 200:
            raise RequestFault(self._refusal(response), response.status, _retry_after(response))
        match content := _content(response):
            case {"choices": [{"finish_reason": "abort" | "error"}, *_]}:
                raise RequestFault("broke off its reply")
            case {"choices": [{"message": dict(message)} as choice, *_]}:
                text = message.get("content") or ""  # It is null if the model only reasoned.
            case {"choices": [{"text": text} as choice, *_]}:
                pass
            case _:
                text = None
        if not isinstance(text, str):
            raise RequestFault("answers with something other than a completion")
        is_cut = choice.get("finish_reason") in ("length", "content_filter")
        # JSON can hold half an emoji, which no file can.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return Completion(text, is_cut, self._shown(content.get("model") or ""))

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> str:
        status = response.status
        if 300 <= status < 400:
            place = self._shown(response.headers.get("Location", "another address"))
            return f"redirects to {place}, and no text is sent on. If you trust that, name it"
        if status in (401, 403):  # Its message may hold a part of the key.
            problem = f"refuses the key in {KEY_VARIABLE}" if self._key else f"needs {KEY_VARIABLE}"
            return f"answers {status}, and {problem}"
        match _content(response):
            case {"error": {"message": said} | said} | {"message": said} | {"detail": said}:
                return f"answers {status}: {self._shown(said).rstrip('.')}"
        return f"answers {status} {self._shown(response.reason)}"

    def _shown(self, said: object) -> str:
        text = str(said).replace(self._key, "…") if self._key else str(said)
        return "".join(filter(str.isprintable, " ".join(text.split())))[:_LONGEST_MESSAGE]


def _parsed(url: object) -> urllib3.util.Url:
    """The messages do not repeat it, since it may hold a secret."""
    address = None
    with suppress(LocationParseError):
        address = urllib3.util.parse_url(url.strip()) if isinstance(url, str) else None
    if address is None or address.scheme not in ("http", "https") or not address.host:
        raise ValueError(f"{Option.ENDPOINT} must be an address such as http://127.0.0.1:8000/v1.")
    if address.auth:
        raise ValueError(
            f"{Option.ENDPOINT} has a user or a password. Put the key in {KEY_VARIABLE}."
        )
    return address


def _content(response: urllib3.BaseHTTPResponse) -> Any:
    with suppress(ValueError):
        return json.loads(response.data.decode(errors="replace"))
    return None


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    """In seconds. Some servers give a fraction, which the standard does not allow."""
    given = response.headers.get("Retry-After", "0").strip()
    if re.fullmatch(r"[0-9.]*[0-9]", given) and given.count(".") < 2:
        return float(given)
    with suppress(InvalidHeader):
        return urllib3.Retry().parse_retry_after(given)
    return 0
