"""The models' outputs for sentences, kept in the memory as well as by the job."""

import sqlite3
from collections.abc import Callable, Sequence

from accel_pipelines.memory.store import TranslationMemory, digest
from accel_pipelines.translate.batching.sentence_cache import SentenceCache, key_of
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.tasks import Request


class LastingCache(SentenceCache):
    def __init__(
        self,
        database: sqlite3.Connection,
        memory: TranslationMemory,
        scope_of: Callable[[str], str],
    ) -> None:
        """`scope_of` gives the digest of a pair's model and settings."""
        super().__init__(database)
        self._memory, self._scope_of = memory, scope_of

    def _read(self, request: Request) -> Output | None:
        key = self._lasting_key(request)
        for _, text, cut, has_unknown in self._memory.select("sentences", "key = ?", key):
            return Output(text, bool(cut), bool(has_unknown))
        return super()._read(request)

    def _write(self, requests: Sequence[Request], outputs: Sequence[Output]) -> None:
        keys = map(self._lasting_key, requests)
        rows = (
            (key, str(text), int(cut), int(has_unknown))
            for key, (text, cut, has_unknown) in zip(keys, outputs, strict=True)
        )
        self._memory.put("sentences", sorted(rows))
        super()._write(requests, outputs)

    def _lasting_key(self, request: Request) -> bytes:
        return digest(self._scope_of(request.pair), key_of(request))
