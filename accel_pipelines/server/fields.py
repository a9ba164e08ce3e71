"""A request's fields, from its query string and from a body of JSON or a form."""

import json
from collections.abc import AsyncGenerator, Iterable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from python_multipart.exceptions import FormParserError
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from accel_pipelines.server.limits import Limits, Refusal

JSON, FORM, MULTIPART = (
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data",
)


class Upload(NamedTuple):
    name: str
    data: bytes


def query_fields(request: Request) -> dict[str, Any]:
    return _form(request.scope["query_string"])


async def all_fields(request: Request, limits: Limits, has_file: bool) -> dict[str, Any]:
    """The body's win. A page's script often sends JSON as text/plain."""
    body, kind = await _body(request, limits, has_file), request.headers.get("content-type", "")
    if not body:
        return query_fields(request)
    if kind.lower().startswith(MULTIPART):
        return query_fields(request) | await _multipart(request, body)
    return query_fields(request) | (_form if kind.lower().startswith(FORM) else _json)(body)


async def _body(request: Request, limits: Limits, has_file: bool) -> bytes:
    body, most = bytearray(), limits.body_bytes(has_file)
    if int(request.headers.get("content-length", 0)) > most:
        raise limits.too_large(has_file)
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise limits.too_large(has_file)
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
    """A name that is repeated, or ends in [], has a list."""
    lists: dict[str, list[Any]] = {}
    for name, value in pairs:
        lists.setdefault(name, []).append(value)
    return {
        name.removesuffix("[]"): own if len(own) > 1 or name.endswith("[]") else own[0]
        for name, own in lists.items()
    }
