"""A job's records, from all its documents in turn."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from accel_pipelines.errors import ResumeError, warn
from accel_pipelines.formats.base.records import ExistingTarget, ReadOptions
from accel_pipelines.formats.datasets.standoff import judged_records
from accel_pipelines.formats.entries import Document, Entry, options_for
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.jobs.input_file import InputFile
from accel_pipelines.parallel.prefetching import Prefetcher


class Inputs:
    def __init__(
        self,
        documents: Sequence[Document],
        read_options: ReadOptions,
        existing: Mapping[Document, ExistingTarget] | None = None,
    ) -> None:
        self._existing = existing or {}
        self._sources = {document: InputFile(document) for document in documents}
        self._read_options, self._readings = read_options, ExitStack()

    @property
    def documents(self) -> list[Document]:
        return list(self._sources)

    def entries(self, skip_bad: bool = True) -> Iterator[Entry]:
        """A new reading, from the start. `close` ends it, wherever it was left."""
        return self._readings.enter_context(closing(self._entries(list(self._sources), skip_bad)))

    def arrivals(self, skip_bad: bool) -> Prefetcher[Entry]:
        """A pipe's one reading, as it comes."""
        entries = self._entries(list(self._sources), skip_bad)
        return self._readings.enter_context(closing(Prefetcher(entries)))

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
            read_options = options_for(document, self._read_options)
            read_options = replace(read_options, existing=existing, output=document.target)
            with self._sources[document].open() as stream:
                records = FORMATS[document.format].read(stream, document.name, read_options)
                for record in judged_records(records):
                    entry = Entry(document, record, read_options.targets[0])
                    if record.problem and not skip_bad:
                        raise entry.error()
                    yield entry
