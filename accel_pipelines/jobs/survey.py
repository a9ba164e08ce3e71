"""A job's first reading, before any model is opened: its size, its fingerprint and its languages.

It also finds what would stop the job in the night.
"""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from accel_pipelines.errors import warn
from accel_pipelines.formats.datasets.key_paths import with_wildcards
from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.plan import JobPlan
from accel_pipelines.jobs.planning.options import Shard
from accel_pipelines.jobs.resuming import Fingerprint
from accel_pipelines.translate.detection import Sample
from accel_pipelines.translate.units import Unit

_MARKS_FOR_EACH_SHARD = 256

_SOON_REACHED = 100  # records


class FileLanguages:
    """Those of each file and column, from an even sample of its texts."""

    def __init__(self) -> None:
        self._samples: dict[Hashable, Sample] = defaultdict(Sample)

    def note(self, entry: Entry) -> None:
        for unit in {unit[:2]: unit for unit in entry.record.units}.values():
            self._sample(entry, unit).add(unit.text)

    def shares(self, entry: Entry, unit: Unit) -> Mapping[str, float]:
        return self._sample(entry, unit).shares()

    def all_shares(self) -> Iterator[Mapping[str, float]]:
        return (sample.shares() for sample in self._samples.values())

    def _sample(self, entry: Entry, unit: Unit) -> Sample:
        column = unit.shared_column
        return self._samples[entry.document, column and with_wildcards(column)]


class _Mark(NamedTuple):
    """A place between two records, by how much comes before it."""

    work: int  # characters to translate, and one for each record
    records: int
    rows: int


class _ShardCuts:
    """Cuts the records into runs of equal work. It keeps every n-th place, and n doubles whenever
    there are too many."""

    def __init__(self, shard: Shard) -> None:
        self._shard, self._stride = shard, 1
        self._marks = [end := _Mark(0, 0, 0)]
        self._end = end

    def note(self, entry: Entry) -> None:
        record, (work, records, rows) = entry.record, self._end
        work += 1 + sum(len(unit.text) for unit in record.units)
        self._end = _Mark(work, records + 1, rows + record.rows)
        if self._end.records % self._stride == 0:
            self._marks.append(self._end)
            if len(self._marks) > _MARKS_FOR_EACH_SHARD * self._shard.total:
                self._marks, self._stride = self._marks[::2], 2 * self._stride

    def ends(self) -> tuple[_Mark, _Mark]:
        marks, (number, total) = [*self._marks, self._end], self._shard
        first, last = ((self._end.work * at // total,) for at in (number, number + 1))
        return marks[bisect_left(marks, first)], marks[bisect_left(marks, last)]


class Survey:
    """The rows and the records are those of the run, and the rest is of the whole input."""

    def __init__(self, plan: JobPlan) -> None:
        self._plan, start = plan, time.monotonic()
        self.fingerprint = Fingerprint(plan.source, plan.paths, plan.record_settings)
        self.languages, self._detects = FileLanguages(), plan.languages.detects
        self.rows: int | None = None  # A pipe's are not known.
        self.records = range(0)
        if plan.paths.rereadable:
            self._read()
        self.seconds = time.monotonic() - start

    def entries(self, skip_bad: bool = True) -> Iterator[Entry]:
        """A new reading of the run's own."""
        entries, own = self._plan.inputs.entries(skip_bad), self.records
        return islice(entries, own.start, own.stop) if self._plan.options.own_shard else entries

    def shares(self, entry: Entry, unit: Unit) -> Mapping[str, float]:
        return self.languages.shares(entry, unit) if self._detects else {}

    def all_shares(self, entry: Entry) -> Sequence[Mapping[str, float]]:
        """For each of its units, if languages are detected."""
        return [self.shares(entry, unit) for unit in entry.record.units] if self._detects else ()

    def _read(self) -> None:
        plan, options = self._plan, self._plan.options
        rows, records, has_text, has_warned = 0, 0, False, False
        cuts = _ShardCuts(options.own_shard) if options.own_shard else None
        entries = plan.inputs.entries()
        for entry in entries if options.update else self.fingerprint.taking_in(entries):
            rows, records = rows + entry.record.rows, records + 1
            has_text = has_text or bool(entry.record.units)
            if cuts:
                cuts.note(entry)
            if plan.memory.update:
                plan.memory.update.note(entry)
            if self._detects:
                self.languages.note(entry)
            if entry.record.problem and not options.skip_bad and not has_warned:
                # Mending the row later would outdate every shard's part.
                if not has_text or options.shard or options.merge or options.dry_run:
                    raise entry.error()
                if records > _SOON_REACHED:  # Or else its error follows at once.
                    warn(f"The job will stop early, with its work kept. {entry.error()}")
                has_warned = True
        first, last = cuts.ends() if cuts else (_Mark(0, 0, 0), _Mark(0, records, rows))
        self.rows, self.records = last.rows - first.rows, range(first.records, last.records)
