"""Carries a row's annotations, such as SQuAD's answers, over to its translated text."""

from collections.abc import Sequence
from typing import Any

from accel_pipelines.formats.base.records import Annotation, Keys, Record
from accel_pipelines.formats.datasets.offset_units import UNKNOWN, values_of
from accel_pipelines.formats.datasets.packed import repacked
from accel_pipelines.formats.datasets.standoff import nearest
from accel_pipelines.translate.checks.registry import LOST_SPAN
from accel_pipelines.translate.protect.tags import without_tags
from accel_pipelines.translate.tasks import TranslationTask, together
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import MODEL, Flag, Translation, Unit


def with_annotations(
    units: Sequence[Unit],
    annotations: Sequence[Annotation],
    target: str | None,
    task: TranslationTask[list[Translation]],
    translator: Translator,
) -> TranslationTask[list[Translation]]:
    """They are placed after the translation, so they may overlap, and do not change it."""
    done, groups = list((yield from task)), _by_unit(annotations).items()
    yield from together([_place(units[at], target, own, done, translator) for at, own in groups])
    return done


def _by_unit(annotations: Sequence[Annotation]) -> dict[int, list[Annotation]]:
    found: dict[int, list[Annotation]] = {}
    for each in annotations:
        found.setdefault(each.cell, []).append(each)
    return found


def _plain(unit: Unit, text: str) -> str:
    """Offsets do not count the tags that stand for a unit's formatting."""
    return without_tags(text) if unit.codes else text


def _place(
    unit: Unit,
    target: str | None,
    own: Sequence[Annotation],
    done: list[Translation],
    translator: Translator,
) -> TranslationTask[None]:
    whole = done[own[0].cell]
    source, text = _plain(unit, unit.text), _plain(unit, whole.text)
    target, shares = unit.target or target, {whole.language: 1.0} if whole.language else {}
    ranges = {(each.start, each.start + len(each.text)) for each in own if each.start >= 0}
    carried = yield from translator.carried(
        source, whole._replace(text=text), target, sorted(ranges)
    )

    def placed(each: Annotation) -> TranslationTask[tuple[int, str]]:
        given = None if each.own_cell is None else done[each.own_cell]
        start, end = carried.get((each.start, each.start + len(each.text)), (-1, -1))
        if start >= 0 and (given is None or given.origin == MODEL):
            return start, text[start:end]
        words = (given or (yield from translator.translate(each.text, target, shares))).text
        likely = each.start * len(text) // max(len(source), 1)
        return nearest(words, text, likely if start < 0 else start), words

    found = yield from together(list(map(placed, own)))
    flags = [flag for flag in whole.flags if flag.reason != LOST_SPAN]  # An update keeps flags.
    answers: dict[object, str] = {}  # One text may stand for several spans.
    for at, (each, (start, words)) in enumerate(zip(own, found, strict=True)):
        if (answer := each.text_at or each.own_cell) is not None:
            first = answers.setdefault(answer, words)
            start, words = (
                (start, words) if first == words else (nearest(first, text, start), first)
            )
        found[at] = -1 if each.unit == UNKNOWN else start, words
        is_lost = each.unit == UNKNOWN or (start < 0 and each.text and each.start_at)
        if is_lost and (flag := Flag(LOST_SPAN, each.text, words)) not in flags:
            flags.append(flag)
        if start >= 0 and each.own_cell is not None:
            done[each.own_cell] = done[each.own_cell]._replace(text=words, flags=(), doubt=None)
    done[own[0].cell] = whole._replace(flags=flags, annotations=found)


def annotation_values(record: Record, translations: Sequence[Translation]) -> dict[Keys, Any]:
    values: dict[Keys, Any] = {}
    for at, own in _by_unit(record.annotations).items():
        unit, text = record.units[at], _plain(record.units[at], translations[at].text)
        for each, (start, words) in zip(own, translations[at].annotations, strict=True):
            for keys, value in values_of(each, text, start, words).items():
                if unit.target and isinstance(keys[-1], int):
                    values.setdefault(keys[:-1], []).append(value)  # The list is new.
                elif each.has_content or unit.target:
                    values[keys] = value
    return repacked(values, record.annotations[0].packed or {})
