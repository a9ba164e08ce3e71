"""People's translations. For a text in one context, the latest is in force."""

import json
import re
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from accel_pipelines.common.digests import digest
from accel_pipelines.languages.codes import (
    base_language,
    may_be_same_language,
    same_variety,
    standard_tag,
)
from accel_pipelines.memory.inline_codes import InlineCodes, shape_of
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.protect.tags import TAG

SEGMENT_ID = "id"  # the kind of context that another tool gives its alternative for one segment
_MOST_NEWS = 100_000
_WORD = re.compile("[A-Za-z]+")
_READ_OTHERWISE = re.compile(r"&#?\w+;|\\|''|[\r\n].|<[a-z]+\d")  # escapes, wrapping or tags


class TmUnit(NamedTuple):
    """A text with its translation, as it is imported or exported."""

    source_language: str | None
    target_language: str
    source: str
    translation: str
    is_by_model: bool = False
    date: str = ""  # of its last change, as TMX writes it
    context: str | None = None  # a kind and a name, as in `po:door`
    inline: InlineCodes | None = None  # The texts above then have the codes' own markup.


class MemoryEntry(NamedTuple):
    """A row of `people`."""

    id: int
    key: bytes
    source_language: str | None
    target_language: str
    source: str
    translation: str  # An empty one notes that an entry for this text was removed.
    is_imported: int
    time: float
    context: str | None
    shape: bytes | None
    inline: str | None

    @property
    def unit(self) -> TmUnit:
        inline = InlineCodes(*json.loads(self.inline)) if self.inline else None
        return TmUnit(*self[2:6], context=self.context, inline=inline)

    @property
    def slot(self) -> tuple[object, ...]:
        """An entry outdates the earlier ones with the same."""
        return self.key, self.source_language, self.target_language, self.context, self.shape

    def serves(self, source: str | None, target: str) -> bool:
        """A source language that is not known matches any."""
        is_from = may_be_same_language(source, self.source_language)
        return is_from and same_variety(self.target_language, target)

    def translation_for(self, text: str) -> str:
        if self.inline and normalized(text) != self.source and (inline := self.unit.inline):
            return inline.translation_for(text)
        return self.translation


def normalized(text: str) -> str:
    """Without what saving a file may change."""
    text = text.replace("\r\n", "\n").strip()
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _key(source: str, target: str) -> bytes:
    return digest(base_language(target), normalized(source))


class HumanEntries:
    def __init__(self, memory: TranslationMemory) -> None:
        self._memory = memory

    @property
    def revision(self) -> int:
        """The newest entry's id."""
        return self._memory.one("SELECT coalesce(max(id), 0) FROM people")

    def translation(
        self, text: str, source: str | None, target: str, context: str | None = None
    ) -> str | None:
        entry = _in_force(self._history(text, source, target), context)
        return entry and entry.translation_for(text)

    def has_changed(
        self, text: str, source: str | None, target: str, context: str | None, revision: int
    ) -> bool:
        """Whether another entry, or none, has come into force for it since that revision."""
        history = self._history(text, source, target)
        earlier = [entry for entry in history if entry.id <= revision]
        has_lost_one = any(entry.id > revision and not entry.translation for entry in history)
        return has_lost_one or _in_force(history, context) != _in_force(earlier, context)

    def imported_since(
        self, text: str, source: str | None, target: str, contexts: Sequence[str | None], after: int
    ) -> MemoryEntry | None:
        """The newest import for one of those contexts."""
        for entry in self._history(text, source, target):
            is_for_it = any(_is_same_context(entry.context, each) for each in contexts)
            if entry.id > after and entry.is_imported and entry.translation and is_for_it:
                return entry
        return None

    def was_removed(self, number: int, text: str, source: str | None, target: str) -> bool:
        """Of an entry for that text."""
        history = self._history(text, source, target)
        is_there = bool(self._memory.select("people", "id = ?", number))
        return not is_there and any(each.id > number and not each.translation for each in history)

    def filter_since(self, revision: int) -> Callable[[str], bool]:
        """A quick test, which is false only for a text that has no newer entry's source in it."""
        if self.revision - revision > _MOST_NEWS:
            return lambda _: True
        by_word: dict[str, list[str]] = {}
        for row in self._memory.scan("people", "id", "id > ?", revision):
            source = MemoryEntry._make(row).source
            by_word.setdefault(max(_WORD.findall(source), key=len, default=""), []).append(source)

        def may_have_one(text: str) -> bool:
            if not by_word or _READ_OTHERWISE.search(text):
                return bool(by_word)
            text = normalized(text)
            words = {"", *_WORD.findall(text)} & by_word.keys()
            return any(source in text for word in words for source in by_word[word])

        return may_have_one

    def add(self, unit: TmUnit, is_imported: bool, time: float) -> tuple[int, bool]:
        """Returns the id of the entry in force, and whether that is new. An import of what a person
        has since corrected is no news."""
        source, target = (code and (standard_tag(code) or code) for code in unit[:2])
        inline, language = unit.inline, unit.target_language
        with self._memory.transaction():
            new = MemoryEntry(
                self.revision + 1, _key(unit.source, language), source, str(target),
                normalized(unit.source), normalized(unit.translation), int(is_imported),
                float(time), unit.context, inline and _key(shape_of(inline.source), language),
                inline and json.dumps(inline),
            )  # fmt: skip
            rivals = [each for each in self._rivals(unit) if each.shape == new.shape]
            is_corrected = is_imported and rivals and not rivals[0].is_imported
            for old in rivals if is_corrected else rivals[:1]:
                if (old.slot, old.unit) == (new.slot, new.unit):
                    return rivals[0].id, False
            self._memory.put("people", [new])
        return new.id, True

    def add_edit(self, unit: TmUnit, time: float) -> int:
        """Returns its entry's id. What was imported since that time stays in force."""
        latest = self._rivals(unit)[:1]
        number, _ = self.add(unit, False, time)
        for entry in latest:
            if entry.is_imported and entry.time > time and entry.id != number:
                self._memory.put("people", [entry._replace(id=self.revision + 1)])
        return number

    def has_had(self, unit: TmUnit) -> bool:
        return any(each.translation == normalized(unit.translation) for each in self._rivals(unit))

    def entry(self, number: int) -> MemoryEntry | None:
        rows = self._memory.select("people", "id = ? AND translation != ''", number)
        return MemoryEntry._make(rows[0]) if rows else None

    def latest_like(self, entry: MemoryEntry) -> MemoryEntry | None:
        """The one in force for its text and context."""
        entries = map(MemoryEntry._make, self._memory.select("people", "key = ?", entry.key))
        return max((e for e in entries if e.slot == entry.slot and e.translation), default=None)

    def remove(self, entry: MemoryEntry) -> None:
        """The one that it outdated is in force again. A note tells updates to look again."""
        with self._memory.transaction():
            note = entry._replace(id=self.revision + 1, translation="", inline=None)
            self._memory.put("people", [note._replace(time=time.time())])
            self._memory.run("DELETE FROM people WHERE id = ?", entry.id)

    def entries(self) -> Iterator[MemoryEntry]:
        """Those in force, the oldest first."""
        condition = (
            "translation != '' AND NOT EXISTS (SELECT 1 FROM people AS later WHERE "
            "later.key = people.key AND later.id > people.id AND later.translation != '' AND "
            "(later.source_language, later.target_language, later.context, later.shape) IS "
            "(people.source_language, people.target_language, people.context, people.shape))"
        )
        return map(MemoryEntry._make, self._memory.scan("people", "id", condition))

    def _rivals(self, unit: TmUnit) -> list[MemoryEntry]:
        history = self._history(unit.source, unit.source_language, unit.target_language)
        return [each for each in history if each.translation and each.context == unit.context]

    def _history(self, text: str, source: str | None, target: str) -> list[MemoryEntry]:
        """The newest first."""
        rows = self._memory.select("people", "key = ?", _key(text, target))
        if TAG.search(text):
            rows += self._memory.select("people", "shape = ?", _key(shape_of(text), target))
        entries = map(MemoryEntry._make, sorted(set(rows), reverse=True))
        return [entry for entry in entries if entry.serves(source, target)]


def _in_force(history: Sequence[MemoryEntry], context: str | None) -> MemoryEntry | None:
    """That of the very context, or else of none. Another kind of file's contexts cannot be
    compared with this one, so its entries serve if they agree."""
    entries = [each for each in history if each.translation]
    for wanted in context, None:
        if own := next((each for each in entries if _is_same_context(each.context, wanted)), None):
            return own
    unfit = SEGMENT_ID, (context or "").partition(":")[0]
    latest = {str(each.context): each for each in reversed(entries)}
    others = {name: each for name, each in latest.items() if name.partition(":")[0] not in unfit}
    usual = [each for name, each in others.items() if name.endswith(":")] or [*others.values()]
    return usual[0] if len({each.translation for each in usual}) == 1 else None


def _is_same_context(stored: str | None, context: str | None) -> bool:
    """XLIFF names a segment by its path."""
    if stored and context and stored.startswith(f"{SEGMENT_ID}:"):
        return f"/{context.partition(':')[2]}".endswith(f"/{stored.partition(':')[2]}")
    return stored == context
