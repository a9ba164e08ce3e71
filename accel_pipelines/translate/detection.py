"""The language of a text, and the languages' shares in an even sample of many."""

from collections.abc import Mapping
from functools import lru_cache

from accel_pipelines.languages.detection import Evidence, evidence_of, shares_of
from accel_pipelines.languages.scripts import LETTER
from accel_pipelines.translate.segment.layout import prose_of


@lru_cache(16)  # A text comes once for each target.
def evidence_in(text: str) -> Evidence | None:
    prose = prose_of(text)
    return evidence_of(prose) if LETTER.search(prose) else None


READ_AHEAD = 200  # of what can be read only once

_MOST_TEXTS, _LONGEST = 512, 1000


class Sample:
    """It keeps every n-th text, and n doubles whenever there are too many."""

    def __init__(self, expected: Mapping[str, float] | None = None) -> None:
        self._expected = expected
        self._texts: list[str] = []
        self._count, self._stride = 0, 1
        self._shares: Mapping[str, float] | None = None

    def add(self, text: str) -> None:
        if not text.strip():
            return
        if self._count % self._stride == 0:
            self._texts.append(text[:_LONGEST])
            if len(self._texts) == _MOST_TEXTS:
                self._texts, self._stride = self._texts[::2], 2 * self._stride
        self._count += 1
        if self._count.bit_count() == 1:  # A pipe's sample grows while it is in use.
            self._shares = None

    def shares(self) -> Mapping[str, float]:
        if self._shares is None:
            found = list(filter(None, map(evidence_in, self._texts)))
            if self._expected:
                found = [each.leaning(self._expected) for each in found]
            self._shares = shares_of(found)
        return self._shares
