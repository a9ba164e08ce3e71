"""A whole JSON file. Its rows are the objects in a list, or the file's own values."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.json_text import DECODER, Member, members, skip
from accel_pipelines.formats.base.lines import BYTE_ORDER_MARK, Lines
from accel_pipelines.formats.base.records import DROP, BadRow, ReadOptions, Record, copied
from accel_pipelines.formats.datasets.key_paths import Reach
from accel_pipelines.formats.datasets.nested import NestedRows
from accel_pipelines.formats.json.json_rows import JsonRow, record_of

LARGEST_FILE = 500_000_000  # in characters
_WITHIN_A_LIST = re.compile(r"([^\[*]*)\[\*\]\.(.+)")
_LIST_OF_OBJECTS = re.compile(r"\[\s*[{\]]")


def read(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Record]:
    lines = options.lines(stream, name, lone_returns=True)
    if (text := lines.as_one_text(LARGEST_FILE)) is None:
        raise ValueError(
            f"{name} has more than {LARGEST_FILE:,} characters, which is the limit. Save it as "
            "JSON lines."
            + Option.FORMAT.advice(f" If it is so already, pass {Option.FORMAT('jsonl')}.")
        )
    try:
        yield from _records(text.lstrip(BYTE_ORDER_MARK), lines, options)
    except json.JSONDecodeError as error:
        place = lines.place(error.lineno)
        raise ValueError(f"{place} is not JSON ({error.msg}: column {error.colno}).") from None
    except RecursionError:
        raise ValueError(f"{name} is nested too deeply.") from None


def _records(text: str, lines: Lines, options: ReadOptions) -> Iterator[Record]:
    found, columns = _rows_in(text, options.columns)
    rows = NestedRows(lines.name, replace(options, columns=columns))
    written = end = counted = 0
    line, is_first = 1, iter([True])
    for number, (_, value, start, end, _) in enumerate(found, 1):
        if options.limit is not None and number > options.limit:
            continue
        before, own = text[written:start], text[start:end]
        if number == 1:
            yield copied(before, 1)
            before = ""
        line, counted, written = line + text.count("\n", counted, start), start, end
        try:
            if problem := lines.problem_in(own):
                raise BadRow(problem)
            if not isinstance(value, dict | list):
                raise BadRow("is not a JSON object")
            row = JsonRow(line, number, own, value, before)
            record = record_of(row, rows, lines.place(line), options.is_output)
        except BadRow as error:
            record = copied(before + own, line, number, str(error))
        yield _droppable(record, before, is_first) if options.flagged == DROP else record
    rows.finish()
    yield copied(text[end:], line)


def _droppable(record: Record, before: str, is_first: Iterator[bool]) -> Record:
    """The first row that is not dropped has no separator before it."""

    def render(*arguments: Any) -> str:
        whole = (record.render_with or record.render)(*arguments)
        return whole[len(before) :] if next(is_first, False) else whole

    return replace(record, render=render, render_with=render)


def _rows_in(text: str, columns: Sequence[str]) -> tuple[Iterator[Member], Sequence[str]]:
    """With the columns as seen from a row."""
    start = skip(text, 0)
    if _LIST_OF_OBJECTS.match(text, start):
        inner = [each.removeprefix("[*].") for each in columns]
        return _checked_to_the_end(text, start), inner
    splits = [_WITHIN_A_LIST.fullmatch(each) for each in columns]
    lists = {split and split[1] for split in splits}
    if len(lists) == 1 and (path := lists.pop()) and (at := _list_at(text, start, path)):
        return members(text, at), [split[2] for split in splits if split]
    return _values(text, start), columns


def _list_at(text: str, start: int, path: str) -> int | None:
    """Where it starts, if the file is one object that has a list there."""
    if start == len(text):
        return None
    root, end = DECODER.raw_decode(text, start)
    try:
        leaves = Reach(root, path).leaves
    except BadRow:
        return None
    if skip(text, end) < len(text) or len(leaves) != 1 or not isinstance(leaves[0].value, list):
        return None
    for key in leaves[0].keys:
        start = next(each.start for each in members(text, start) if each.key == key)
    return start


def _checked_to_the_end(text: str, start: int) -> Iterator[Member]:
    end = start + 1
    for member in members(text, start):
        end = member.end
        yield member
    if (rest := skip(text, skip(text, end) + 1)) < len(text):
        raise json.JSONDecodeError("More follows the list", text, rest)


def _values(text: str, start: int) -> Iterator[Member]:
    """`datasets` and pandas give JSON lines this suffix too."""
    while start < len(text):
        value, end = DECODER.raw_decode(text, start)
        yield Member(0, value, start, end)
        start = skip(text, end)
