"""The languages of each file and column, from an even sample of its texts."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from accel_pipelines.jobs.cell_translator import evidence_in
from accel_pipelines.jobs.formats.key_paths import with_wildcards
from accel_pipelines.jobs.formats.records import Cell
from accel_pipelines.jobs.inputs import Entry
from accel_pipelines.languages.detection import shares_of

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


class FileLanguages:
    def __init__(self) -> None:
        self._samples: dict[Hashable, Sample] = defaultdict(Sample)

    def note(self, entry: Entry) -> None:
        for cell in {cell[:2]: cell for cell in entry.record.cells}.values():
            self._sample(entry, cell).add(cell.text)

    def shares(self, entry: Entry, cell: Cell) -> Mapping[str, float]:
        return self._sample(entry, cell).shares()

    def _sample(self, entry: Entry, cell: Cell) -> Sample:
        column = cell.shared_column
        return self._samples[entry.document, column and with_wildcards(column)]
