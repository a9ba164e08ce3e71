"""`list_memory`, `search_memory` and `remove_from_memory`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime, timezone
from typing import Any

from accel_pipelines.common.publishing import File
from accel_pipelines.memory.exchange.transfer import is_between
from accel_pipelines.memory.human_entries import HumanEntries, MemoryEntry, normalized
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.protect.tags import without_tags

Listed = dict[str, Any]
_LARGEST_ID = 2**63 - 1  # SQLite's


def list_memory(
    memory: File, *, src_lang: str | None = None, tgt_lang: str | None = None
) -> list[Listed]:
    """People's translations that are in force, the oldest first."""
    return list(map(_listed, _entries(memory, src_lang, tgt_lang)))


def search_memory(
    memory: File, text: str, *, src_lang: str | None = None, tgt_lang: str | None = None
) -> list[Listed]:
    """Those of `list_memory` whose source or translation has the text, in any letter case."""
    wanted = normalized(text).casefold()

    def has_it(entry: MemoryEntry) -> bool:
        texts = entry.source, entry.translation, *(entry.unit.inline or ())[:2]
        return any(wanted in each.casefold() for own in texts for each in (own, without_tags(own)))

    return list(map(_listed, filter(has_it, _entries(memory, src_lang, tgt_lang))))


def remove_from_memory(
    memory: File, ids: Iterable[int], *, src_lang: str | None = None, tgt_lang: str | None = None
) -> dict[str, list[Listed]]:
    """Remove people's translations by their ids: all of them, or none.

    Returns those `removed`, and the earlier ones that are `in_force_again`.
    """
    if isinstance(ids, str):
        raise TypeError(f"ids must be numbers, such as [12], and not {ids!r}.")
    with closing(TranslationMemory(memory, creates=False)) as opened, opened.transaction():
        people, entries = HumanEntries(opened), []
        for number in dict.fromkeys(ids):
            entry = people.entry(number) if 0 < number <= _LARGEST_ID else None
            if entry is None or not is_between(entry.unit, src_lang, tgt_lang):
                languages = " in those languages" if entry else ""
                raise ValueError(f"{memory} has no entry {number}{languages}. Nothing was removed.")
            entries.append(entry)
        before = {*map(people.latest_like, entries)}
        for entry in entries:
            people.remove(entry)
        again = filter(None, {*map(people.latest_like, entries)} - before)
        return {
            "removed": list(map(_listed, entries)),
            "in_force_again": list(map(_listed, sorted(again))),
        }


def _entries(memory: File, source: str | None, target: str | None) -> Iterator[MemoryEntry]:
    with closing(TranslationMemory(memory, creates=False, salvages=True)) as opened:
        yield from (e for e in HumanEntries(opened).entries() if is_between(e.unit, source, target))


def _listed(entry: MemoryEntry) -> Listed:
    return {
        "id": entry.id,
        "source_language": entry.source_language,
        "target_language": entry.target_language,
        "context": entry.context,
        "origin": "imported" if entry.is_imported else "edited",
        "date": datetime.fromtimestamp(entry.time, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "source": entry.source,
        "translation": entry.translation,
    }
