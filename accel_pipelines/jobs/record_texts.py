"""What translating a record needs of it, wherever that is done."""

from collections.abc import Callable, Mapping, Sequence
from itertools import repeat, starmap
from typing import Any, NamedTuple

from accel_pipelines.formats.base.records import Annotation
from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.annotations import with_annotations
from accel_pipelines.memory.update.carrying import Anew
from accel_pipelines.translate.tasks import TranslationTask, together
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import Translation, Unit

Shares = Sequence[Mapping[str, float]]  # for each unit, or none if no language is detected
Carry = Callable[[Anew], list[TranslationTask[Translation]]]


class RecordTexts(NamedTuple):
    units: Sequence[Unit]
    annotations: Sequence[Annotation]
    target: str | None  # the language, where a unit names none
    shares: Shares

    @staticmethod
    def packed(entry: Entry, shares: Shares) -> tuple[Any, ...]:
        """As a plain tuple, without the functions that only writing needs."""
        own = entry.record.annotations
        annotations = own and [each._replace(tokens=None, packed=None) for each in own]
        return [unit[:] for unit in entry.record.units], annotations, entry.target, shares

    @classmethod
    def unpacked(cls, packed: tuple[Any, ...]) -> "RecordTexts":
        return cls(list(starmap(Unit, packed[0])), *packed[1:])


def record_task(
    texts: RecordTexts, translator: Translator, carry: Carry | None = None
) -> TranslationTask[list[Translation]]:
    """With `carry`, an update decides which units are translated anew."""
    units, annotations, target, shares = texts
    if carry is None:
        tasks = list(map(translator.unit, units, repeat(target), shares or repeat({})))
    else:
        own = {unit.shared_column: each for unit, each in zip(units, shares, strict=False)}
        tasks = carry(lambda unit: translator.unit(unit, target, own.get(unit.shared_column, {})))
    task = together(tasks)
    return with_annotations(units, annotations, target, task, translator) if annotations else task
