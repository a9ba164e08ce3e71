"""Reads the inputs of `bench` and `shortlist`."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from accel_pipelines.formats.base.lines import BYTE_ORDER_MARK, Line, Lines
from accel_pipelines.formats.json.jsonl import json_lines
from accel_pipelines.formats.registry import format_of, open_file


def read_samples(file: Path, limit: int) -> list[Any]:
    """The first lines that are not blank. In a .jsonl file each is a JSON value."""
    is_json = format_of(file) == "jsonl"
    with open_file(file) as stream:
        lines = Lines(stream, str(file), "utf-8", True, remedy="Save the file as UTF-8")
        read = list(islice(filled_lines(lines, json_lines(lines) if is_json else lines), limit))
    if not read:
        raise ValueError(f"{file} has no text.")
    return [_json(line, lines) if is_json else line.text.strip() for line in read]


def filled_lines(lines: Lines, read: Iterable[Line]) -> Iterator[Line]:
    for line in read:
        if problem := lines.problem_in(line.text):
            raise ValueError(f"{lines.place(line.number)} {problem}.")
        if line.text.strip():
            yield line


def _json(line: Line, lines: Lines) -> Any:
    try:
        return json.loads(line.text.strip().lstrip(BYTE_ORDER_MARK))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{lines.place(line.number)} is not JSON: {error}.") from None
