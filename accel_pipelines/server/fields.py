"""A request's fields, from its query string and from a body of JSON or a form."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from python_multipart.exceptions import FormParserError
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from accel_pipelines.server.limits import Limits, Refusal

JSON, MULTIPART = "application/json", "multipart/form-data"
FORM = "application/x-www-form-urlencoded"
_SECONDS_OF_SILENCE = 10
_INDEX = re.compile(r"\[\d*\]$")


class Upload(NamedTuple):
    name: str
    data: bytes


def query_fields(request: Request) -> dict[str, Any]:
    return _form(request.scope["query_string"])


async def all_fields(
    request: Request, limits: Limits, has_file: bool, hold: Callable[[int], None]
) -> dict[str, Any]:
    """`hold` is told the body's size as it grows. Clients leave an unused field null or empty, and
    send JSON under any content type."""
    body = await _body(request, limits, has_file, hold)
    kind = request.headers.get("content-type", "")
    if kind.lower().startswith(MULTIPART):
        own = await _multipart(request, body)
    elif not body or (kind.lower().startswith(FORM) and not body.startswith(b"{")):
        own = _form(body)
    else:
        own = _json(body)
    pairs = *query_fields(request).items(), *own.items()
    return {name: each for name, each in pairs if each is not None and (each != "" or name == "q")}


async def _body(
    request: Request, limits: Limits, has_file: bool, hold: Callable[[int], None]
) -> bytes:
    body, most = bytearray(), limits.body_bytes(has_file)
    if int(request.headers.get("content-length", 0)) > most:
        raise limits.too_large(has_file)
    chunks = request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(chunks), _SECONDS_OF_SILENCE):
            body += chunk
            if len(body) > most:
                raise limits.too_large(has_file)
            hold(len(body))
    except asyncio.TimeoutError:
        raise Refusal(504, f"The body stalled for {_SECONDS_OF_SILENCE} s.") from None
    finally:
        await chunks.aclose()
    request.state.is_read = True
    return bytes(body)


def _json(body: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON in UTF-8: {error}.") from None
    if not isinstance(fields, dict):
        raise Refusal(400, "The body must be a JSON object.")
    return fields


def _form(data: bytes) -> dict[str, Any]:
    """Starlette's parser would garble the unescaped UTF-8 that `curl -d` sends."""
    try:
        return _gathered(parse_qsl(data.decode(), keep_blank_values=True, errors="strict"))
    except UnicodeError:
        raise Refusal(400, "The fields are not UTF-8 text.") from None


async def _multipart(request: Request, body: bytes) -> dict[str, Any]:
    async def chunks() -> AsyncGenerator[bytes, None]:
        yield body

    parser = MultiPartParser(request.headers, chunks(), max_files=1, max_part_size=len(body))
    parser.spool_max_size = len(body)  # So that no upload reaches the disk.
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError) as error:
        raise Refusal(400, f"The form cannot be read: {error}") from None
    return _gathered(
        [
            (name, own if isinstance(own, str) else Upload(own.filename or "", await own.read()))
            for name, own in form.multi_items()
        ]
    )


def _gathered(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A name that is repeated, or is written as `q[]` or `q[0]`, has a list."""
    lists: dict[str, list[Any]] = {}
    indexed = set()
    for written, value in pairs:
        lists.setdefault(name := _INDEX.sub("", written), []).append(value)
        if name != written:
            indexed.add(name)
    return {name: own if len(own) > 1 or name in indexed else own[0] for name, own in lists.items()}
