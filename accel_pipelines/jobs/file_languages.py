"""The languages of each file and column, from an even sample of its texts."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

from accel_pipelines.formats.datasets.key_paths import with_wildcards
from accel_pipelines.formats.entries import Entry
from accel_pipelines.translate.detection import Sample
from accel_pipelines.translate.units import Unit


class FileLanguages:
    def __init__(self) -> None:
        self._samples: dict[Hashable, Sample] = defaultdict(Sample)

    def note(self, entry: Entry) -> None:
        for cell in {cell[:2]: cell for cell in entry.record.units}.values():
            self._sample(entry, cell).add(cell.text)

    def shares(self, entry: Entry, cell: Unit) -> Mapping[str, float]:
        return self._sample(entry, cell).shares()

    def _sample(self, entry: Entry, cell: Unit) -> Sample:
        column = cell.shared_column
        return self._samples[entry.document, column and with_wildcards(column)]
