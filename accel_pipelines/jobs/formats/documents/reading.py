"""Makes a format of a parser: a record for each text, and a last one that writes the whole."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Protocol

from accel_pipelines.jobs.formats.documents.inline import Text
from accel_pipelines.jobs.formats.lines import GZIP_ERRORS, damaged_gzip
from accel_pipelines.jobs.formats.records import Cell, Reading, Record, Values
from accel_pipelines.jobs.text.edited_tags import APPROVED

PDF = (
    "is a PDF, which holds placed letters and no paragraphs. Translate the document that it was "
    "made from, or convert it to DOCX"
)


class Parsed(Protocol):
    texts: list[Text]
    links: list[str]
    size: int

    @property
    def rest(self) -> str: ...

    def write(self) -> bytes: ...


Parse = Callable[[bytes, str, Reading], Parsed]


class DocumentReader:
    def __init__(self, parse: Parse, largest: int) -> None:
        self._parse, self._largest = parse, largest

    def _parsed(self, stream: IO[bytes], name: str, reading: Reading) -> Parsed:
        try:
            data = stream.read(self._largest + 1)
        except GZIP_ERRORS as error:
            raise damaged_gzip(name, error) from None
        if len(data) > self._largest:
            raise ValueError(f"{name} has more than {self._largest:,} bytes, which is the limit.")
        if data.startswith(b"%PDF-"):
            raise ValueError(f"{name} {PDF}.")
        try:
            return self._parse(data, name, reading)
        except RecursionError:
            raise ValueError(f"{name} is nested too deeply.") from None

    def __call__(self, stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
        document = self._parsed(stream, name, reading)
        reading.links[name] = document.links
        record = _as_written if reading.is_output else _record
        for number, text in enumerate(document.texts[: reading.limit], 1):
            yield record(text, number)
        frame = document.rest if reading.is_output else ""
        yield Record(
            None,
            None,
            "",
            lambda _: document.write(),
            rows=0,
            further_size=document.size,
            frame=frame,
        )


def _record(text: Text, number: int) -> Record:
    cell = Cell(
        text.label, text.tagged, text.target, text.existing, None, text.syntax, text.code_digests,
        text.key, text.context, text.is_draft,
    )  # fmt: skip
    content = "\n".join([text.key, text.tagged, text.existing or ""])
    render = partial(_accept, text)
    return Record(
        text.line, number, content, render, [cell], fields=lambda: text.fields, check=text.flags,
        annotations=text.annotations, render_with=render,
    )  # fmt: skip


def _accept(text: Text, translations: Sequence[str], values: Values | None = None) -> bytes:
    [text.translation], text.values = translations, values
    return b""


def _as_written(text: Text, number: int) -> Record:
    shown = (APPROVED if text.is_approved else "") + text.as_read_back
    cell = Cell(None, text.beside, text.target, shown) if text.target else Cell(None, shown)
    cells, frame = [cell._replace(key=text.key, context=text.context)], repr(text.fields)
    return Record(
        text.line, number, "", list, cells, fields=lambda: text.fields,
        frame=frame if text.fields else "", identity=text.key, list_marker=text.list_marker,
    )  # fmt: skip


class BytesWriter:
    def __init__(self, stream: IO[bytes]) -> None:
        self.write, self.close = stream.write, stream.flush
