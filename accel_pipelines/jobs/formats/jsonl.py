"""JSON lines."""

import json
from collections.abc import Iterator
from typing import IO, Any

from accel_pipelines.jobs.formats.json_lines import json_lines
from accel_pipelines.jobs.formats.json_rows import JsonRow, record_of
from accel_pipelines.jobs.formats.json_text import parsed
from accel_pipelines.jobs.formats.lines import Line, Lines
from accel_pipelines.jobs.formats.nested import NestedRows
from accel_pipelines.jobs.formats.records import BadRow, Reading, Record, copied


def read(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    lines = reading.lines(stream, name, lone_returns=True)
    rows, count = NestedRows(name, reading), 0
    for line in json_lines(lines):
        if count == reading.limit:
            break
        if not line.text.strip():
            yield copied(line.whole, line.number)
            continue
        count += 1
        try:
            row = JsonRow(line.number, count, line.text, _object_in(line, lines), "", line.ending)
            yield record_of(row, rows, lines.place(line.number), reading.is_output)
        except BadRow as error:
            yield copied(line.whole, line.number, count, str(error))
    rows.finish()


def _object_in(line: Line, lines: Lines) -> Any:
    if problem := lines.problem_in(line.text):
        raise BadRow(problem)
    try:
        value = parsed(line.text)
    except json.JSONDecodeError as error:
        raise BadRow(f"is not JSON on one line ({error.msg}: column {error.colno})") from None
    except RecursionError:
        raise BadRow("is nested too deeply") from None
    if not isinstance(value, dict):
        raise BadRow("is not a JSON object")
    return value
