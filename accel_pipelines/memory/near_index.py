"""Finds people's entries that are like a text, in a time that does not grow with the memory.

Each entry has a key for its loose form, and one for each band of a MinHash of its letters. Texts
that share most of their letters in fours are likely to share a band. The table only proposes
entries, so it can be made again from them, and needs no checksums.
"""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice

import numpy as np
import regex

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.digests import digest
from accel_pipelines.languages.codes import base_language
from accel_pipelines.languages.scripts import UNSPACED
from accel_pipelines.memory.human_entries import HumanEntries, MemoryEntry, normalized
from accel_pipelines.memory.inline_codes import shape_of
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.near_matches import LEAST_SCORE, Match, loose_form, similarity
from accel_pipelines.translate.protect.tags import without_tags

# Memories hold keys that come from these. Narrow bands find far matches while a memory is small,
# and wide ones still single an entry out among millions.
_BANDS = (2,) * 4 + (3,) * 8  # each one's hashes
_BAND_STARTS = np.cumsum((0, *_BANDS[:-1]))
_FACTORS = np.frombuffer(b"".join(digest(f"{n}", size=4) for n in range(sum(_BANDS))), "<u4") | 1
_MIXER = np.uint32(0x9E3779B1)
_LONGEST = 2000  # characters, which are enough to know a text by
_UNSPACED = regex.compile(f"[{UNSPACED}]")

_IDS = 2**32  # A row is one number: a key times this, and an entry's id.
_LAST_INDEXED = 0  # the key whose one row has the revision that the table has reached
_ENTRIES_AT_ONCE, _ROWS_AT_ONCE = 500_000, 100_000
_FROM_A_BAND, _OF_ONE_FORM, _COMPARED = 12, 1000, 8


def loose_key(text: str, target: str) -> int:
    form = f"{base_language(target)}\0{loose_form(shape_of(normalized(text)))}"
    return zlib.crc32(form.encode(errors="surrogatepass")) >> 1 or 1


def _band_keys(text: str, target: str) -> Array:
    plain = loose_form(without_tags(text))[:_LONGEST]
    if not plain.isascii():  # Two such characters say as much as four letters.
        plain = _UNSPACED.sub(r"\g<0> ", plain)
    padded = f" {' '.join(plain.split()):<2} "
    codes = np.frombuffer(padded.encode("utf-32-le", "surrogatepass"), "<u4")
    twos = codes[:-1] * _MIXER + codes[1:]
    fours = (twos[:-2] ^ twos[:-2] >> 15) * _MIXER + twos[2:]
    least = np.multiply.outer(fours ^ fours >> 15, _FACTORS).min(0)
    language = np.uint32(zlib.crc32(base_language(target).encode()))
    bands = np.add.reduceat((least ^ language) * _FACTORS, _BAND_STARTS, dtype=np.uint32)
    return bands >> 1 | 1


def tagged_source(entry: MemoryEntry) -> str:
    """With tags for another tool's inline codes, as a document's text has them."""
    return inline.source if entry.inline and (inline := entry.unit.inline) else entry.source


def bring_up_to_date(memory: TranslationMemory) -> None:
    """In turns, between which other jobs may use the memory."""
    while _last_indexed(memory) < HumanEntries(memory).revision:
        with memory.transaction():
            memory.run("CREATE TABLE IF NOT EXISTS near (key INTEGER PRIMARY KEY)")
            rows = memory.scan("people", "id", "id > ?", first := _last_indexed(memory))
            keys, last = _rows_of(map(MemoryEntry._make, islice(rows, _ENTRIES_AT_ONCE)), first)
            memory.run("DELETE FROM near WHERE key < ?", _IDS)
            for start in range(0, len(keys), _ROWS_AT_ONCE):
                listed = json.dumps(keys[start : start + _ROWS_AT_ONCE].tolist())
                memory.run("INSERT OR IGNORE INTO near SELECT value FROM json_each(?)", listed)
        if last == first:  # The rest is damaged, and a salvaging reader passes over it.
            return


def _last_indexed(memory: TranslationMemory) -> int:
    if not memory.one("SELECT count(*) FROM sqlite_master WHERE name = 'near'"):
        return 0
    return memory.one("SELECT coalesce(max(key), 0) FROM near WHERE key < ?", _IDS)


def _rows_of(entries: Iterable[MemoryEntry], last: int) -> tuple[Array, int]:
    """In order, so that each page is written once. With the last entry's id."""
    keys, ids = bytearray(), []
    for entry in entries:
        last, text, target = entry.id, tagged_source(entry), entry.target_language
        if entry.translation:
            keys += (
                np.uint32(loose_key(text, target)).tobytes() + _band_keys(text, target).tobytes()
            )
            ids.append(entry.id)
    rows = np.frombuffer(keys, np.uint32).reshape(-1, 1 + len(_BANDS)).astype(np.int64) * _IDS
    rows += np.array(ids, np.int64)[:, None]
    return np.sort(np.append(rows, _LAST_INDEXED * _IDS + last)), last


@cache
def _query_for(keys: int, most: int) -> str:
    return " UNION ALL ".join(
        f"SELECT * FROM (SELECT key % {_IDS} FROM near WHERE key > ?{n} * {_IDS} "
        f"AND key <= ?{n} * {_IDS} + {_IDS - 1} ORDER BY key DESC LIMIT {most})"
        for n in range(1, keys + 1)
    )


def _name_of(context: str | None) -> str | None:
    """A kind alone, as in `po:`, is no context."""
    return context if context and context.partition(":")[2] else None


class NearEntries:
    def __init__(self, memory: TranslationMemory) -> None:
        self._memory, self._people = memory, HumanEntries(memory)

    def loose_matches(
        self, text: str, source: str | None, target: str, context: str | None
    ) -> list[Match]:
        """Those of its context that differ only in letter case or closing punctuation."""
        text, found = normalized(text), []
        ids = self._ids([loose_key(text, target)], _OF_ONE_FORM)
        for entry in self._entries(ids, source, target):
            own = tagged_source(entry)
            forms = map(shape_of, (own, text)) if entry.inline else (own, text)
            is_alike = len(set(map(loose_form, forms))) == 1 and own != text
            if is_alike and _name_of(entry.context) == _name_of(context) and self._holds(entry):
                found.append(Match(own, entry.translation_for(text), similarity(text, own)))
        return sorted(found, key=lambda match: -match.score)

    def nearest(self, text: str, source: str | None, target: str, count: int) -> list[Match]:
        """Up to that many, of any context, the nearest first."""
        shared = Counter(self._ids(_band_keys(text, target).tolist(), _FROM_A_BAND))
        entries = self._entries(
            [number for number, _ in shared.most_common(_COMPARED)], source, target
        )
        scored = [(similarity(text, tagged_source(entry)), entry) for entry in entries]
        ranked = sorted((each for each in scored if each[0] >= LEAST_SCORE), reverse=True)
        matches = (
            Match(*(entry.unit.inline or entry.unit[2:4])[:2], score)
            for score, entry in ranked
            if self._holds(entry)
        )
        return list(islice(matches, count))

    @cached_property
    def _has_entries(self) -> bool:
        bring_up_to_date(self._memory)
        return bool(_last_indexed(self._memory))

    def _ids(self, keys: Sequence[int], most: int) -> list[int]:
        """The newest for each key."""
        rows = self._memory.run(_query_for(len(keys), most), *keys) if self._has_entries else ()
        return [number for [number] in rows]

    def _entries(self, ids: list[int], source: str | None, target: str) -> Iterator[MemoryEntry]:
        """The newest first."""
        condition = "id IN (SELECT value FROM json_each(?)) ORDER BY id DESC"
        for row in self._memory.select("people", condition, str(ids)) if ids else ():
            if (entry := MemoryEntry._make(row)).serves(source, target):
                yield entry

    def _holds(self, entry: MemoryEntry) -> bool:
        return self._people.latest_like(entry) == entry
