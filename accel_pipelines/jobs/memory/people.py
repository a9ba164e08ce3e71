"""People's translations. None is ever removed, and the latest for a text is the one in force."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from accel_pipelines.jobs.memory.database import Memory, digest
from accel_pipelines.languages.codes import (
    base_language,
    may_be_same_language,
    same_variety,
    standard_tag,
)

_MOST_NEWS = 100_000
_WORD = re.compile("[A-Za-z]+")
_READ_OTHERWISE = re.compile(r"&#?\w+;|\\|''|[\r\n].")  # with escapes, or perhaps wrapped
_FIELDS = "id, source_language, target_language, source, translation, is_imported, time"


class Unit(NamedTuple):
    """A text with its translation, as it is imported or exported."""

    source_language: str | None
    target_language: str
    source: str
    translation: str
    is_by_model: bool = False
    date: str = ""  # of its last change, as TMX writes it


class _Entry(NamedTuple):
    id: int
    source_language: str | None
    target_language: str
    source: str
    translation: str
    is_imported: bool
    time: float


def normalized(text: str) -> str:
    """Without what saving a file may change."""
    text = text.replace("\r\n", "\n").strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _key(source: str, target: str) -> bytes:
    return digest(base_language(target), normalized(source))


class People:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    @property
    def revision(self) -> int:
        """The newest entry's id."""
        return self._memory.one("SELECT coalesce(max(id), 0) FROM people")

    def translation(
        self, text: str, source: str | None, target: str, after: int = 0, imported: bool = False
    ) -> str | None:
        """Of the entries newer than `after`, and perhaps only of the imported ones."""
        for entry in self._entries(text, source, target):
            if entry.id > after and (entry.is_imported or not imported):
                return entry.translation
        return None

    def filter_since(self, revision: int) -> Callable[[str], bool]:
        """A quick test, which is false only for a text that has no newer entry's source in it."""
        if self.revision - revision > _MOST_NEWS:
            return lambda _: True
        by_word: dict[str, list[str]] = {}
        for [source] in self._memory.each("SELECT source FROM people WHERE id > ?", revision):
            by_word.setdefault(max(_WORD.findall(source), key=len, default=""), []).append(source)

        def may_have_one(text: str) -> bool:
            if not by_word or _READ_OTHERWISE.search(text):
                return bool(by_word)
            text = normalized(text)
            words = {"", *_WORD.findall(text)} & by_word.keys()
            return any(source in text for word in words for source in by_word[word])

        return may_have_one

    def add(self, unit: Unit, is_imported: bool, time: float) -> tuple[int, bool]:
        """Returns the entry's id, and whether it is news."""
        source, target = (code and (standard_tag(code) or code) for code in unit[:2])
        translation, languages = normalized(unit.translation), (source, target)
        for entry in self._entries(unit.source, source, unit.target_language)[:1]:
            if entry[1:3] == languages and entry.translation == translation:
                return entry.id, False
        self._memory.run(
            "INSERT INTO people VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            _key(unit.source, unit.target_language), *languages, normalized(unit.source),
            translation, is_imported, time,
        )  # fmt: skip
        return self._memory.one("SELECT last_insert_rowid()"), True

    def add_edit(self, unit: Unit, time: float) -> int:
        """Returns its entry's id. What was imported since that time stays in force."""
        latest = self._entries(unit.source, unit.source_language, unit.target_language)[:1]
        number, _ = self.add(unit, False, time)
        for entry in latest:
            if entry.is_imported and entry.time > time:
                self.add(Unit(*entry[1:5]), True, entry.time)
        return number

    def has_had(self, unit: Unit) -> bool:
        entries = self._entries(unit.source, unit.source_language, unit.target_language)
        return any(entry.translation == normalized(unit.translation) for entry in entries)

    def units(self) -> Iterator[Unit]:
        """Those in force."""
        latest = "SELECT max(id) FROM people GROUP BY key, source_language, target_language"
        query = f"SELECT {_FIELDS} FROM people WHERE id IN ({latest}) ORDER BY id"
        return (Unit(*row[1:5]) for row in self._memory.each(query))

    def _entries(self, text: str, source: str | None, target: str) -> list[_Entry]:
        """The newest first. A source language that is not known matches any."""
        query = f"SELECT {_FIELDS} FROM people WHERE key = ? ORDER BY id DESC"
        return [
            entry
            for entry in map(_Entry._make, self._memory.run(query, _key(text, target)))
            if same_variety(entry.target_language, target)
            and may_be_same_language(source, entry.source_language)
        ]
