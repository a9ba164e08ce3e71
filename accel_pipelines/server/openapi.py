"""An endpoint, and the OpenAPI description of them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, TypeAdapter

from accel_pipelines.common.imports import installed_version
from accel_pipelines.server.fields import FORM, JSON, MULTIPART
from accel_pipelines.server.schemas import Error, FileRequest

_REFERENCE = "#/components/schemas/{model}"
_STRING = {"type": "string"}


@dataclass(frozen=True)
class Endpoint:
    path: str
    handle: Callable[..., Any]  # Its docstring is the summary.
    response: Any  # the type of its JSON, or else a media type
    request: type[BaseModel] | None = None  # One with a request takes a place in the queue.
    is_private: bool = False

    @property
    def needs_key(self) -> bool:
        return self.is_private or self.request is not None

    @property
    def has_file(self) -> bool:
        return self.request is FileRequest

    @property
    def methods(self) -> list[str]:
        """Clients differ in which they use, even for /languages."""
        return ["POST"] if self.has_file else ["GET", "POST"]


def description_of(endpoints: Sequence[Endpoint]) -> dict[str, Any]:
    schemas: dict[str, Any] = {}

    def content(kind: Any, *media_types: str) -> dict[str, Any]:
        if isinstance(kind, str):
            return {kind: {}}
        schema = TypeAdapter(kind).json_schema(ref_template=_REFERENCE)
        schemas.update(schema.pop("$defs", {}))
        return {each: {"schema": schema} for each in media_types or [JSON]}

    def operation(endpoint: Endpoint) -> dict[str, Any]:
        found: dict[str, Any] = {
            "summary": endpoint.handle.__doc__,
            "responses": {
                "200": {"description": "Done", "content": content(endpoint.response)},
                "default": {"description": "Refused, or failed", "content": content(Error)},
            },
        }
        if name := endpoint.path.partition("{")[2].rstrip("}"):
            found["parameters"] = [
                {"name": name, "in": "path", "required": True, "schema": _STRING}
            ]
        if endpoint.needs_key:
            found["security"] = [{"bearer": []}, {}]
        if endpoint.request is not None:
            kinds = [MULTIPART] if endpoint.has_file else [JSON, FORM, MULTIPART]
            found["requestBody"] = {"required": True, "content": content(endpoint.request, *kinds)}
        return {"post" if endpoint.request else "get": found}

    bearer = {"type": "http", "scheme": "bearer", "description": "In place of the field api_key"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "accel_pipelines", "version": installed_version("accel-pipelines") or ""},
        "paths": {endpoint.path: operation(endpoint) for endpoint in endpoints},
        "components": {"schemas": schemas, "securitySchemes": {"bearer": bearer}},
    }
