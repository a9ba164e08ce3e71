"""JSON lines. New values are set into the line's own text, so numbers and escapes stay as is."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any, NamedTuple

from accel_pipelines.jobs.formats.json_lines import DECODER, json_lines, parsed
from accel_pipelines.jobs.formats.lines import Line, Lines
from accel_pipelines.jobs.formats.records import Cell, Reading, Record, copied, matching, no_column

_BETWEEN = re.compile(r"[\s,:]*")
_NOT_FOR_A_LINE = re.compile("[\x85\u2028\u2029]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class _BadRow(Exception):
    pass


class _Member(NamedTuple):
    name: str
    value: Any
    start: int
    end: int


class _Edit(NamedTuple):
    start: int
    end: int
    lead: str  # the new member's name, where it is added
    fixed: str | None  # a value that needs no translating


def read(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    lines = Lines(stream, name, reading.encoding, lone_returns=True)
    unseen, rows = set(reading.columns), 0
    first: Line | None = None
    for line in json_lines(lines):
        if rows == reading.limit:
            break
        if not line.text.strip():
            yield copied(line.whole, line.number)
            continue
        rows += 1
        try:
            record = _record(line, rows, lines, reading)
        except _BadRow as error:
            yield copied(line.whole, line.number, rows, str(error))
        else:
            first = first or line
            unseen &= {column for _, column in record.oddities}
            yield record
    if first and unseen:
        raise no_column(min(unseen), list(_paths(parsed(first.text))), name)


def _record(line: Line, row: int, lines: Lines, reading: Reading) -> Record:
    if problem := lines.problem_in(line.text):
        raise _BadRow(problem)
    try:
        value = parsed(line.text)
    except json.JSONDecodeError as error:
        raise _BadRow(f"is not JSON on one line ({error.msg}: column {error.colno})") from None
    except RecursionError:
        raise _BadRow("is nested too deeply") from None
    if not isinstance(value, dict):
        raise _BadRow("is not a JSON object")

    place, columns = lines.place(line.number), reading.columns
    if not columns:
        paths = list(_paths(value))
        columns = [paths[index] for index in reading.chosen(paths, place)]
    cells, edits, missing = [], {}, []
    for column in columns:
        found = _find(line.text, line.text.index("{"), column)
        if found is None:
            missing.append(("missing_column", column))
        elif found[0].start not in edits:
            edits[found[0].start] = _edit(line.text, column, *found, reading, place)
            cells += [Cell(column, found[0].value)] * isinstance(found[0].value, str)
    render = partial(_render, line, list(edits.values()))
    return Record(line.number, row, line.text, render, cells, oddities=missing)


def _members(text: str, start: int) -> list[_Member]:
    """Of the object or array at `start`, in a text that is known to be JSON."""
    members: list[_Member] = []
    place = _skip(text, start + 1)
    while text[place] not in "]}":
        name = str(len(members))
        if text[start] == "{":
            name, place = DECODER.raw_decode(text, place)
            place = _skip(text, place)
        value, end = DECODER.raw_decode(text, place)
        members.append(_Member(name, value, place, end))
        place = _skip(text, end)
    return members


def _skip(text: str, place: int) -> int:
    return _BETWEEN.match(text, place).end()  # type: ignore[union-attr]


def _find(text: str, start: int, path: str) -> tuple[_Member, list[_Member]] | None:
    """The member and its siblings. A name may hold dots itself."""
    members = _members(text, start)
    names, steps = [member.name for member in members], path.split(".")
    for count in range(len(steps), 0, -1):
        found = matching(".".join(steps[:count]), names)
        if len(found) > 1:
            raise _BadRow(f"has {len(found)} keys named {names[found[0]]!r}")
        if found and count == len(steps) and text[start] == "{":
            return members[found[0]], members
        if found and count < len(steps) and text[members[found[0]].start] in "[{":
            return _find(text, members[found[0]].start, ".".join(steps[count:]))
    return None


def _edit(
    text: str, column: str, own: _Member, siblings: list[_Member], reading: Reading, place: str
) -> _Edit:
    if isinstance(own.value, dict | list):
        raise _BadRow(f"has an object or a list in {column!r}, and not a text")
    if isinstance(own.value, str) and _SURROGATE.search(own.value):
        raise _BadRow(f"has half of a surrogate pair in {column!r}")
    fixed = None if isinstance(own.value, str) else text[own.start : own.end]
    name = reading.new_name(own.name, [each.name for each in siblings], place)
    if old := [each for each in siblings if each.name == name]:
        return _Edit(old[-1].start, old[-1].end, "", fixed)
    space = " " * text[own.start - 1].isspace()
    return _Edit(siblings[-1].end, siblings[-1].end, f",{space}{on_one_line(name)}:{space}", fixed)


def _render(line: Line, edits: Sequence[_Edit], translations: Sequence[str]) -> str:
    texts, text = iter(translations), line.whole
    values = [edit.fixed or on_one_line(next(texts)) for edit in edits]
    for edit, value in sorted(zip(edits, values, strict=True), key=lambda pair: pair[0].start)[
        ::-1
    ]:
        text = text[: edit.start] + edit.lead + value + text[edit.end :]
    return text


def on_one_line(value: object) -> str:
    """JSON that is readable, but has nothing that any program takes for a line's end."""
    text = json.dumps(value, ensure_ascii=False)
    return _NOT_FOR_A_LINE.sub(lambda each: json.dumps(each[0])[1:-1], text)


def _paths(value: Any, prefix: str = "") -> Iterator[str]:
    """Of the values that could be translated. An item of a list has no name to go beside."""
    if isinstance(value, dict | list) and prefix.count(".") < 8:
        for name, member in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            if isinstance(value, dict) or isinstance(member, dict | list):
                yield from _paths(member, f"{prefix}.{name}")
    else:
        yield prefix[1:]
