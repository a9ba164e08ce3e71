"""The API's requests and responses. They check the fields, and make the OpenAPI description."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, ValidationError, WithJsonSchema

from accel_pipelines.errors import warn
from accel_pipelines.server.fields import Upload
from accel_pipelines.server.limits import MOST_ALTERNATIVES, Refusal

_Request = TypeVar("_Request", bound=BaseModel)
_Code = Annotated[str, Field(max_length=40)]


class _WithKey(BaseModel):
    api_key: Any = Field(None, json_schema_extra={"type": "string"})


class DetectRequest(_WithKey):
    q: str | list[str] = Field(description="The text, or several")

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class _WithPair(_WithKey):
    source: _Code = Field(description="A code from /languages, or auto")
    target: _Code


class TranslateRequest(DetectRequest, _WithPair):
    format: Literal["text", "html"] = "text"
    alternatives: int = Field(0, ge=0, le=MOST_ALTERNATIVES)


class FileRequest(_WithPair):
    file: Annotated[InstanceOf[Upload], WithJsonSchema({"type": "string", "format": "binary"})]
    column: str | list[str] = Field([], description="A table's columns to translate")
    encoding: _Code = "utf-8"


def parsed(schema: type[_Request], fields: Mapping[str, Any]) -> _Request:
    for name in fields.keys() - schema.model_fields.keys():
        warn(f"The field {name[:40]!r} has no effect.")
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        name, problem = str(first["loc"][0]), f"is wrong: {first['msg']}"
        if first["type"] == "missing":
            problem = "is missing"
        elif name in ("q", "column", "file"):
            problem = (
                "must be one upload" if name == "file" else "must be a string or a list of them"
            )
        raise Refusal(400, f"The field {name} {problem}.") from None


class Error(BaseModel):
    error: str


class Detection(BaseModel):
    confidence: float = Field(description="From 0 to 100")
    language: str


class FlagSchema(BaseModel):
    """A translation that may be wrong."""

    model_config = ConfigDict(extra="allow")
    source: str
    output: str | None
    reason: str


class TranslateResponse(BaseModel):
    """If q is a list, each field but `warnings` is a list with one item for each text."""

    translatedText: str | list[str]
    flags: list[FlagSchema] | list[list[FlagSchema]]
    detectedLanguage: Detection | list[Detection] | None = None
    alternatives: list[str] | list[list[str]] | None = None
    warnings: list[str] = []


class FileResponse(BaseModel):
    translatedFileUrl: str
    flags: list[FlagSchema]
    warnings: list[str] = []


class Language(BaseModel):
    code: str
    name: str


class SourceLanguage(Language):
    targets: list[str]


class FrontendSettings(BaseModel):
    apiKeys: bool
    keyRequired: bool
    charLimit: int
    frontendTimeout: int = Field(description="How long a page should wait after typing, in ms")
    filesTranslation: bool
    supportedFilesFormat: list[str]
    suggestions: bool
    language: dict[Literal["source", "target"], Language]


class Health(BaseModel):
    status: Literal["ok"]
