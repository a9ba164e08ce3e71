"""A file that is one JSON object."""

import json

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.json_text import DECODER, skip
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument


def read_object(data: bytes, name: str, options: ReadOptions) -> tuple[SourceDocument, int]:
    """With where it starts."""
    document = SourceDocument(data, name, options)
    return document, check_object(document)


def check_object(document: SourceDocument) -> int:
    try:
        value = DECODER.decode(document.source)
    except json.JSONDecodeError as error:
        raise document.error(
            error.pos, f"is not JSON ({error.msg}: column {error.colno})"
        ) from None
    if not isinstance(value, dict):
        raise ValueError(
            f"{document.name} is no JSON object."
            + Option.FORMAT.advice(f" For a list of rows, pass {Option.FORMAT('json')}.")
        )
    return skip(document.source, 0)
