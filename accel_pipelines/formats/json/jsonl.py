"""JSON lines."""

import json
from collections.abc import Iterator, Sequence
from typing import IO, Any

from accel_pipelines.formats.base.json_text import parsed
from accel_pipelines.formats.base.lines import LONGEST_RECORD, Line, Lines, too_large
from accel_pipelines.formats.base.records import BadRow, ReadOptions, Record, copied
from accel_pipelines.formats.datasets.nested import NestedRows
from accel_pipelines.formats.json.json_rows import JsonRow, record_of


def json_lines(lines: Lines) -> Iterator[Line]:
    """`lines` end at lone returns too. Those count only between whole values, as on old Macs."""
    number = 0
    for pieces in _up_to_line_feeds(lines):
        if len(pieces) > 1:
            text = "".join(piece.whole for piece in pieces[:-1]) + pieces[-1].text
            if _is_json(text) or not any(_is_json(piece.text) for piece in pieces):
                if len(text) > LONGEST_RECORD:
                    raise too_large(lines.place(number + 1))
                pieces = [Line(0, text, pieces[-1].ending)]
        for piece in pieces:
            number += 1
            yield Line(number, piece.text, piece.ending)


def _up_to_line_feeds(lines: Lines) -> Iterator[Sequence[Line]]:
    pieces: list[Line] = []
    size = 0
    for line in lines:
        pieces.append(line)
        if line.ending != "\r" or (size := size + len(line.whole)) > LONGEST_RECORD:
            yield pieces
            pieces, size = [], 0
    yield pieces


def _is_json(text: str) -> bool:
    try:
        return isinstance(parsed(text), dict | list | str)
    except (ValueError, RecursionError):
        return False


def read(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Record]:
    lines = options.lines(stream, name, lone_returns=True)
    rows, count = NestedRows(name, options), 0
    for line in json_lines(lines):
        if count == options.limit:
            break
        if not line.text.strip():
            yield copied(line.whole, line.number)
            continue
        count += 1
        try:
            row = JsonRow(line.number, count, line.text, _object_in(line, lines), "", line.ending)
            yield record_of(row, rows, lines.place(line.number), options.is_output)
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
