"""Carries a row's annotations, such as SQuAD's answers, over to its translated text."""

from collections.abc import Sequence
from typing import Any

from accel_pipelines.jobs.cell_translator import CellTranslator
from accel_pipelines.jobs.formats.records import Annotation, Keys, Record
from accel_pipelines.jobs.formats.standoff import nearest
from accel_pipelines.jobs.inputs import Entry
from accel_pipelines.jobs.steps import Steps, together
from accel_pipelines.jobs.text.results import MODEL, Flag, Translation

LOST_SPAN = "lost_span"


def with_annotations(
    entry: Entry, translations: Sequence[Translation], translator: CellTranslator
) -> Steps[list[Translation]]:
    """They are placed after the translation, so they may overlap, and do not change it."""
    done, by_cell = list(translations), _by_cell(entry.record)
    yield from together([_place(entry, own, done, translator) for own in by_cell.values()])
    return done


def _by_cell(record: Record) -> dict[int, list[Annotation]]:
    found: dict[int, list[Annotation]] = {}
    for each in record.annotations:
        found.setdefault(each.cell, []).append(each)
    return found


def _place(
    entry: Entry, own: Sequence[Annotation], done: list[Translation], translator: CellTranslator
) -> Steps[None]:
    cell, whole = entry.record.cells[own[0].cell], done[own[0].cell]
    target, shares = entry.target_of(cell), {whole.language: 1.0} if whole.language else {}
    ranges = {(each.start, each.start + len(each.text)) for each in own if each.start >= 0}
    carried = yield from translator.carried(cell.text, whole, target, sorted(ranges))

    def placed(each: Annotation) -> Steps[tuple[int, str]]:
        given = None if each.own_cell is None else done[each.own_cell]
        start, end = carried.get((each.start, each.start + len(each.text)), (-1, -1))
        if start >= 0 and (given is None or given.origin == MODEL):
            return start, whole.text[start:end]
        words = (given or (yield from translator.translate(each.text, target, shares))).text
        likely = each.start * len(whole.text) // max(len(cell.text), 1)
        return nearest(words, whole.text, likely if start < 0 else start), words

    found = yield from together(list(map(placed, own)))
    flags = [flag for flag in whole.flags if flag.reason != LOST_SPAN]  # An update keeps flags.
    for each, (start, words) in zip(own, found, strict=True):
        if start < 0 and each.text and (flag := Flag(LOST_SPAN, each.text, words)) not in flags:
            flags.append(flag)
        if start >= 0 and each.own_cell is not None:
            done[each.own_cell] = done[each.own_cell]._replace(text=words, flags=(), doubt=None)
    done[own[0].cell] = whole._replace(flags=flags, annotations=found)


def annotation_values(record: Record, translations: Sequence[Translation]) -> dict[Keys, Any]:
    values: dict[Keys, Any] = {}
    for cell, own in _by_cell(record).items():
        for each, (start, words) in zip(own, translations[cell].annotations, strict=True):
            offsets = start, start + len(words) if start >= 0 else -1
            first, last = map(str, offsets) if each.has_quoted_offsets else offsets
            for keys, value in (each.start_at, first), (each.end_at, last), (each.text_at, words):
                if keys and record.cells[cell].target and isinstance(keys[-1], int):
                    values.setdefault(keys[:-1], []).append(value)  # The list is new.
                elif keys and (each.text or record.cells[cell].target):
                    values[keys] = value
    return values
