"""A job's records, from all its documents in turn."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from accel_pipelines.errors import BadRowError, ResumeError, warn
from accel_pipelines.jobs.arrivals import Arrivals
from accel_pipelines.jobs.formats.records import Cell, ExistingTarget, Reading, Record
from accel_pipelines.jobs.formats.registry import FORMATS
from accel_pipelines.jobs.paths import Document
from accel_pipelines.jobs.sources import Source


@dataclass(frozen=True)
class Entry:
    document: Document
    record: Record
    target: str | None  # the language, where a cell names none

    def target_of(self, cell: Cell) -> str | None:
        return cell.target or self.target

    @property
    def content(self) -> str:
        return f"{self.document.key}\n{self.record.content}"

    @property
    def place(self) -> str:
        record = self.record
        where = f"line {record.line}" if record.line else f"row {record.row or 1}"
        return f"{where} of {self.document.name}"

    @property
    def size(self) -> int:
        return len(self.record.content) + self.record.further_size

    @property
    def fault(self) -> str:
        return f"{self.place[0].upper()}{self.place[1:]} {self.record.problem}."

    def error(self) -> BadRowError:
        return BadRowError(
            f"{self.fault} Mend that, or pass --skip-bad to carry the row over untranslated."
        )


def reading_of(document: Document, reading: Reading) -> Reading:
    return replace(reading, targets=[document.language]) if document.language else reading


class Inputs:
    def __init__(
        self,
        documents: Sequence[Document],
        reading: Reading,
        existing: Mapping[Document, ExistingTarget] | None = None,
    ) -> None:
        self._existing = existing or {}
        self._sources = {document: Source(document) for document in documents}
        self._reading, self._readings = reading, ExitStack()

    @property
    def documents(self) -> list[Document]:
        return list(self._sources)

    def entries(self, skip_bad: bool = True) -> Iterator[Entry]:
        """A new reading, from the start. `close` ends it, wherever it was left."""
        return self._readings.enter_context(closing(self._entries(list(self._sources), skip_bad)))

    def arrivals(self, skip_bad: bool) -> Arrivals[Entry]:
        """A pipe's one reading, as it comes."""
        entries = self._entries(list(self._sources), skip_bad)
        return self._readings.enter_context(closing(Arrivals(entries)))

    def close(self) -> None:
        self._readings.close()

    def drop_unreadable(self, skip_bad: bool) -> dict[Document, Exception]:
        """The optional files that would stop the job, and with `skip_bad` any that would."""
        errors: dict[Document, Exception] = {}
        for document in [each for each in self._sources if skip_bad or each.is_optional]:
            try:
                for _ in self._entries([document], skip_bad):
                    pass
            except ResumeError:
                raise
            except (PermissionError, ValueError) as error:
                errors[document] = error
                del self._sources[document]
        return errors

    def warn_of_changes(self) -> None:
        for document, source in self._sources.items():
            if source.has_changed():
                warn(
                    f"The input, {document.name}, changed while the job ran. The output is of "
                    "the text as it was read."
                )

    def _entries(self, documents: list[Document], skip_bad: bool) -> Generator[Entry, None, None]:
        for document in documents:
            existing = self._existing.get(document)
            reading = reading_of(document, self._reading)
            reading = replace(reading, existing=existing, output=document.target)
            with self._sources[document].open() as stream:
                for record in FORMATS[document.format].read(stream, document.name, reading):
                    entry = Entry(document, record, reading.targets[0])
                    if record.problem and not skip_bad:
                        raise entry.error()
                    yield entry
