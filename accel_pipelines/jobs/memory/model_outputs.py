"""The models' outputs for sentences, kept in the memory as well as by the job."""

import sqlite3
from collections.abc import Callable, Sequence

from accel_pipelines.jobs.memory.database import Memory, digest
from accel_pipelines.jobs.models import prefix_of
from accel_pipelines.jobs.sentence_cache import SentenceCache
from accel_pipelines.pipelines.sentence_model import Output


class LastingCache(SentenceCache):
    def __init__(
        self, database: sqlite3.Connection, memory: Memory, scope_of: Callable[[str], str]
    ) -> None:
        """`scope_of` gives the digest of a prefix's model and settings."""
        super().__init__(database)
        self._memory, self._scope_of = memory, scope_of

    def get(self, sentence: str) -> Output | None:
        key = self._lasting_key(sentence)
        for _, text, cut, has_unknown in self._memory.select("sentences", "key = ?", key):
            return Output(text, bool(cut), bool(has_unknown))
        return super().get(sentence)

    def add(self, sentences: Sequence[str], outputs: Sequence[Output]) -> None:
        keys = map(self._lasting_key, sentences)
        rows = (
            (key, str(text), int(cut), int(has_unknown))
            for key, (text, cut, has_unknown) in zip(keys, outputs, strict=True)
        )
        self._memory.put("sentences", sorted(rows))
        super().add(sentences, outputs)

    def _lasting_key(self, sentence: str) -> bytes:
        prefix = prefix_of(sentence)
        return digest(self._scope_of(prefix), sentence[len(prefix) :])
