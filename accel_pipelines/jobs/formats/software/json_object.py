"""A file that is one JSON object."""

import json

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.json_text import DECODER, skip
from accel_pipelines.jobs.formats.records import Reading


def read_object(data: bytes, name: str, reading: Reading) -> tuple[Draft, int]:
    """With where it starts."""
    draft = Draft(data, name, reading)
    try:
        value = DECODER.decode(draft.source)
    except json.JSONDecodeError as error:
        raise draft.error(error.pos, f"is not JSON ({error.msg}: column {error.colno})") from None
    if not isinstance(value, dict):
        raise ValueError(f"{name} is no JSON object. For a list of rows, pass --format json.")
    return draft, skip(draft.source, 0)
