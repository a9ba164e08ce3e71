"""The memory as a `Translator` uses it: people's entries, and the models' outputs."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from functools import partial

from accel_pipelines.common.digests import digest
from accel_pipelines.common.publishing import File
from accel_pipelines.memory.human_entries import HumanEntries, MemoryEntry
from accel_pipelines.memory.near_index import NearEntries, loose_key, tagged_source
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.batching.sentence_cache import SentenceCache, StoredOutputs, key_of
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.near_matches import Match
from accel_pipelines.translate.tasks import Request


class MemoryLookup:
    """Implements `Memory`."""

    def __init__(self, memory: TranslationMemory) -> None:
        self._memory, entries = memory, HumanEntries(memory)
        self.revision = entries.revision
        self.translation, self.has_changed = entries.translation, entries.has_changed
        near = NearEntries(memory)
        self.loose_matches, self.nearest = near.loose_matches, near.nearest
        self.outline = partial(_EntriesOutline, memory)

    def cache(self, table: StoredOutputs, scope_of: Callable[[str], str]) -> SentenceCache:
        return LastingCache(table, self._memory, scope_of)


class _EntriesOutline:
    """Implements `People` without the memory's file, for the texts that have no entry."""

    def __init__(self, memory: TranslationMemory) -> None:
        keys = {
            loose_key(text, entry.target_language)
            for entry in map(MemoryEntry._make, memory.scan("people", "id", "1"))
            for text in {entry.source, tagged_source(entry)}
        }
        self._keys, self.revision = array("I", sorted(keys)), HumanEntries(memory).revision

    def _check_absent(self, text: str, target: str) -> None:
        at = bisect_left(self._keys, key := loose_key(text, target))
        if key in self._keys[at : at + 1]:
            raise LookupError("Only the memory itself has this text's entries.")

    def translation(
        self, text: str, source: str | None, target: str, context: str | None = None
    ) -> None:
        self._check_absent(text, target)

    def has_changed(
        self, text: str, source: str | None, target: str, context: str | None, revision: int
    ) -> bool:
        self._check_absent(text, target)
        return False

    def loose_matches(
        self, text: str, source: str | None, target: str, context: str | None
    ) -> list[Match]:
        self._check_absent(text, target)
        return []

    def nearest(self, text: str, source: str | None, target: str, count: int) -> list[Match]:
        raise LookupError("Only the memory itself knows what is near a text.")

    def outline(self) -> "_EntriesOutline":
        return self


@contextmanager
def opened_memory(file: File | None) -> Iterator[MemoryLookup | None]:
    with closing(TranslationMemory(file)) if file is not None else nullcontext() as memory:
        yield MemoryLookup(memory) if memory else None


class LastingCache(SentenceCache):
    def __init__(
        self, table: StoredOutputs, memory: TranslationMemory, scope_of: Callable[[str], str]
    ) -> None:
        super().__init__(table)
        self._memory, self._scope_of = memory, scope_of

    def _read(self, requests: Sequence[Request]) -> list[Output | None]:
        pairs = zip(requests, super()._read(requests), strict=True)
        return [self._lasting(request) or own for request, own in pairs]

    def _lasting(self, request: Request) -> Output | None:
        key = self._lasting_key(request)
        for _, text, cut, has_unknown in self._memory.select("sentences", "key = ?", key):
            return Output(text, bool(cut), bool(has_unknown))
        return None

    def _write(self, requests: Sequence[Request], outputs: Sequence[Output]) -> None:
        keys = map(self._lasting_key, requests)
        rows = (
            (key, str(text), int(cut), int(has_unknown))
            for key, (text, cut, has_unknown) in zip(keys, outputs, strict=True)
            if text  # An empty one may be a server's refusal, so a later job asks again.
        )
        self._memory.put("sentences", sorted(rows))
        super()._write(requests, outputs)

    def _lasting_key(self, request: Request) -> bytes:
        return digest(self._scope_of(request.pair), key_of(request))
