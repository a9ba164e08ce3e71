"""One row of JSON as a record. New values are set into its own text, so all else stays."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from accel_pipelines.common.splicing import Splice, spliced
from accel_pipelines.formats.base.json_text import Member, members, on_one_line, parsed
from accel_pipelines.formats.base.lines import has_half_a_pair
from accel_pipelines.formats.base.records import BadRow, Keys, Record, Values
from accel_pipelines.formats.datasets.key_paths import leaves_in
from accel_pipelines.formats.datasets.nested import NestedRows, Placement, frame_of

_ROOT = re.compile(r"[\[{]")


class JsonRow(NamedTuple):
    line: int
    number: int
    text: str
    value: Any
    before: str = ""
    after: str = ""


def record_of(row: JsonRow, rows: NestedRows, place: str, is_output: bool) -> Record:
    plan = rows.plan(row.value, place)
    for unit in plan.units:
        if has_half_a_pair(unit.text):
            raise BadRow(f"has half of a surrogate pair in {unit.column!r}")
    render = partial(_render, row._replace(value=None), plan.placements)
    return Record(
        row.line,
        row.number,
        row.text,
        render,
        plan.units,
        oddities=plan.oddities,
        fields=lambda: leaves_in(parsed(row.text)),
        annotations=plan.annotations,
        render_with=render,
        frame=frame_of(row.value, plan) if is_output else "",
    )


def _render(
    row: JsonRow,
    placements: Sequence[Placement],
    translations: Sequence[str],
    values: Values | None = None,
) -> str:
    text, texts, edits = row.text, iter(translations), list[Splice]()
    known: dict[Keys, dict[str | int, Member]] = {}

    def within(keys: Keys) -> dict[str | int, Member]:
        if keys not in known:
            start = at(keys).start if keys else _ROOT.search(text).start()  # type: ignore[union-attr]
            known[keys] = {each.key: each for each in members(text, start)}
        return known[keys]

    def at(keys: Keys) -> Member:
        return within(keys[:-1])[keys[-1]]

    def put(target: Keys, value: str) -> None:
        siblings = within(target[:-1])
        if (old := siblings.get(target[-1])) is not None:
            edits.append((old.start, old.end, value))
        elif last := max(siblings.values(), key=lambda each: each.end, default=None):
            space = " " if text[last.start - 1].isspace() else ""
            indent = last.indent if "\n" in last.indent else space
            added = f",{indent}{on_one_line(target[-1])}:{space}{value}"
            edits.append((last.end, last.end, added))
        else:  # The row is empty.
            start = text.index("{") + 1
            edits.append((start, start, f"{on_one_line(target[-1])}: {value}"))

    for _, target, base, leaves in placements:
        changes = [(at(base + keys), next(texts)) for keys in leaves]
        inner = ((m.start, m.end, on_one_line(new)) for m, new in changes if new != m.value)
        put(target, spliced(text, inner, at(base).start, at(base).end))
    for keys, value in (values or {}).items():
        put(keys, on_one_line(value))
    return row.before + spliced(text, edits) + row.after
