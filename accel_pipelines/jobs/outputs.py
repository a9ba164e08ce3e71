"""Writes each document of a job, and its flags."""

import codecs
import gzip
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from operator import attrgetter
from typing import IO, Any, Protocol

from accel_pipelines.formats.base.json_text import on_one_line
from accel_pipelines.formats.base.records import DROP, FLAGS_COLUMN, MARK, Record, Writer
from accel_pipelines.formats.entries import Document, Entry
from accel_pipelines.formats.registry import FORMATS, is_gzipped
from accel_pipelines.jobs.annotations import annotation_values
from accel_pipelines.jobs.planning.paths import Paths
from accel_pipelines.jobs.report import Tally
from accel_pipelines.jobs.review import ReviewSheet
from accel_pipelines.jobs.work_directory import WorkDirectory
from accel_pipelines.translate.checks.registry import BAD_ROW, SOURCE_CHANGED
from accel_pipelines.translate.units import MODEL, Flag, Translation, texts_to_render

_FLAGS = attrgetter("flags")
_Listener = Callable[[Entry, Sequence[Translation]], None]


class Destination(Protocol):
    """Takes a run's translations, in the input's order."""

    @property
    def rows(self) -> int: ...

    def write(self, entry: Entry, translations: Sequence[Translation]) -> None: ...

    def flush(self) -> None: ...


class Outputs:
    """Entries come in the order of their documents. One without any gets an empty file."""

    def __init__(
        self,
        paths: Paths,
        documents: Sequence[Document],
        place: WorkDirectory | None,
        flagged: str,
        on_written: _Listener,
        review: ReviewSheet | None,
    ) -> None:
        self._documents, self._place, self._flagged = iter(documents), place, flagged
        self._on_written, self.review = on_written, review
        self._flags_in_files = paths.resumable
        self._files = ExitStack()
        self._document: Document | None = None
        self._flags: IO[str] | None = None
        self.rows = 0
        self.tallies: dict[Document, Tally] = {}

    def write(self, entry: Entry, translations: Sequence[Translation]) -> None:
        while self._document is not entry.document:
            self._turn_to(next(self._documents))
        record, flags = entry.record, flags_of(entry.record, translations)
        self.rows += record.rows
        if self._flagged == DROP and any(each["reason"] != SOURCE_CHANGED for each in flags):
            self._writer.write(record.dropped)
            self._tally.dropped_rows += record.rows
        else:
            reasons = (each["reason"] for each in flags)
            mark = " ".join(dict.fromkeys(reasons)) if self._flagged == MARK else None
            self._writer.write(rendered(record, translations, mark))
            self._tally.rows += record.rows
            self._on_written(entry, translations)
        if self.review:
            self.review.add(entry, translations)
        self._tally.count(entry, translations, flags)
        for flag in flags:
            stream = self._flag_stream()
            # What Python writes for a character that an encoding lacks is no JSON.
            is_utf_8 = codecs.lookup(getattr(stream, "encoding", None) or "utf-8").name == "utf-8"
            print(on_one_line(flag) if is_utf_8 else json.dumps(flag), file=stream)

    def flush(self) -> None:
        if self._document is not None and self._document.target is None:
            self._stream.flush()

    def finish(self) -> None:
        for document in self._documents:
            self._turn_to(document)
        self._files.close()

    def close(self) -> None:
        """After a failure, whose error should stand."""
        with suppress(OSError):
            self._files.close()

    def _turn_to(self, document: Document) -> None:
        self._files.close()
        self._document, self._flags = document, None
        self._tally = self.tallies[document] = Tally()
        stream: Any
        if self._place is not None and document.target and document.flags:
            if self._flags_in_files:  # They get their name first, so a whole output has them.
                self._flags_draft = self._place.draft_of(document.flags)
            beside = replace(document, notes_folder=None).flags
            if document.notes_folder and beside and beside.is_file():  # as releases had them once
                self._place.expect({beside: None})
                self._place.draft_of(beside)
            self._tally.draft = self._place.draft_of(document.target)
            stream = self._files.enter_context(self._tally.draft.open("wb"))
        else:  # Only now, since a notebook's stdout has no buffer.
            stream = sys.stdout.buffer
        if is_gzipped(document.target):
            stream = self._files.enter_context(gzip.GzipFile("", "wb", 6, stream, mtime=0))
        self._stream = stream
        self._writer: Writer = FORMATS[document.format].writer(stream)
        self._files.callback(self._writer.close)

    def _flag_stream(self) -> IO[str]:
        if not self._flags_in_files:
            return sys.stderr
        if self._flags is None:
            assert self._document is not None
            self._tally.flag_file = str(self._document.flags)
            self._flags = self._files.enter_context(
                self._flags_draft.open("w", encoding="utf-8", errors="replace", newline="\n")
            )
        return self._flags


def rendered(record: Record, translations: Sequence[Translation], mark: str | None = None) -> Any:
    """For its format's writer. `mark` goes into the column of flags."""
    texts = texts_to_render(translations)
    values = annotation_values(record, translations) if record.annotations else {}
    if mark is not None:
        values[(FLAGS_COLUMN,)] = mark
    if values and record.render_with:
        return record.render_with(texts, values)
    return record.render(texts)


def flags_of(record: Record, translations: Sequence[Translation]) -> list[dict[str, Any]]:
    may_have_some = record.problem or record.oddities or record.check
    has_some = may_have_some or any(map(_FLAGS, translations))
    return list(_flags_of(record, translations)) if has_some else []


def _flags_of(record: Record, translations: Sequence[Translation]) -> Iterator[dict[str, Any]]:
    def flag(column: str | None, source: str, output: str | None, reason: str) -> dict[str, Any]:
        where = {"row": record.row, "line": record.line, "column": column}
        return {**where, "source": source, "output": output, "reason": reason}

    if record.problem:
        yield {**flag(None, record.content, None, BAD_ROW), "problem": record.problem}
    for reason, column in record.oddities:
        yield flag(column, record.content, None, reason)
    is_many = len({unit.target for unit in record.units}) > 1
    for unit, translation in zip(record.units, translations, strict=True):
        target = {"target": unit.target} if is_many else {}
        own = record.check(translation.text) if record.check and translation.origin == MODEL else ()
        for each in *translation.flags, *(Flag(x, unit.text, translation.text) for x in own):
            yield {
                **flag(unit.column, each.source, each.output, each.reason),
                **target,
                **each.details,
            }
