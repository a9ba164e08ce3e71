"""The check in each row that we write, by which an import knows what nobody has edited."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from accel_pipelines.common.digests import digest
from accel_pipelines.formats.tabular.tables import unguarded
from accel_pipelines.memory.human_entries import normalized
from accel_pipelines.memory.resaving import is_reformatted, readings_of, repaired
from accel_pipelines.memory.update.displacement import Change

_BY_MODEL, _BY_PERSON = "c", "p"
_CHECK = re.compile(rf"([{_BY_MODEL}{_BY_PERSON}])([0-9a-f]{{8}})-([0-9a-f]{{8}})(.*)")
# A spreadsheet writes these in its own way, which cannot be undone. So the check spells them out.
_VALUE = re.compile(r"[-+.,]*[0-9][-+.,%0-9e]{0,400}|true|false", re.IGNORECASE)


def check_of(source: str, translation: str, is_by_model: bool = True) -> str:
    digests = f"{_BY_MODEL if is_by_model else _BY_PERSON}{_digest(source)}-{_digest(translation)}"
    return " ".join([digests, *filter(_VALUE.fullmatch, map(normalized, (source, translation)))])


def _digest(text: str) -> str:
    return digest(normalized(text), size=4).hex()


class RowCheck(NamedTuple):
    is_by_model: bool
    source: str  # digests
    translation: str
    values: list[str]

    @classmethod
    def read(cls, text: str) -> "RowCheck":
        """One that was mangled fits no text."""
        found = _CHECK.search(text)
        author, source, translation, values = found.groups() if found else ("",) * 4
        return cls(author != _BY_PERSON, source, translation, values.split())

    def fits(self, source: str, translation: str) -> bool:
        return (_digest(source), _digest(translation)) == (self.source, self.translation)

    def written_source(self, cell: str) -> str | None:
        """As it was before any spreadsheet saved it. None if a person has changed it."""
        return next((text for text in self._origins(cell) if _digest(text) == self.source), None)

    def written_translation(self, cell: str) -> str | None:
        return self._replace(source=self.translation).written_source(cell)

    def change_to(self, cell: str) -> Change:
        """Of the translation, with digests for its texts."""
        new = _digest(repaired(unguarded(cell))) if cell.strip() else ""
        return Change(self.translation, new, frozenset([self.source]), is_by_model=False)

    def _origins(self, cell: str) -> Iterator[str]:
        for text in readings_of(cell):
            yield from (text, unguarded(text))
        yield from (value for value in self.values if is_reformatted(value, unguarded(cell)))
