"""Makes a format of a parser: a record for each text, and a last one that writes the whole."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Protocol, TypeVar

from accel_pipelines.formats.base.inline import Text
from accel_pipelines.formats.base.lines import GZIP_ERRORS, damaged_gzip, too_large
from accel_pipelines.formats.base.records import ReadOptions, Record, Values
from accel_pipelines.translate.protect.edited_tags import APPROVED
from accel_pipelines.translate.units import Unit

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


Parse = Callable[[bytes, str, ReadOptions], Parsed]
_Result = TypeVar("_Result")


def parsed_stream(
    parse: Callable[[bytes, str, ReadOptions], _Result],
    largest: int,
    stream: IO[bytes],
    name: str,
    options: ReadOptions,
) -> _Result:
    try:
        data = stream.read(largest + 1)
    except GZIP_ERRORS as error:
        raise damaged_gzip(name, error) from None
    if len(data) > largest:
        raise too_large(name, largest, "bytes")
    if data.startswith(b"%PDF-"):
        raise ValueError(f"{name} {PDF}.")
    try:
        return parse(data, name, options)
    except RecursionError:
        raise ValueError(f"{name} is nested too deeply.") from None


def read_document(
    parse: Parse, largest: int, stream: IO[bytes], name: str, options: ReadOptions
) -> Iterator[Record]:
    document = parsed_stream(parse, largest, stream, name, options)
    options.links[name] = document.links
    record = _as_written if options.is_output else _record
    for number, text in enumerate(document.texts[: options.limit], 1):
        yield record(text, number)
    frame, size = document.rest if options.is_output else "", document.size
    yield Record(None, None, "", lambda _: document.write(), rows=0, further_size=size, frame=frame)


def _record(text: Text, number: int) -> Record:
    unit = Unit(
        text.label, text.tagged, text.target, text.existing, None, text.syntax, text.code_digests,
        text.key, text.context, text.is_draft,
    )  # fmt: skip
    content = "\n".join([text.key, text.tagged, text.existing or ""])
    render = partial(_accept, text)
    return Record(
        text.line, number, content, render, [unit], fields=lambda: text.fields, check=text.flags,
        annotations=text.annotations, render_with=render,
    )  # fmt: skip


def _accept(text: Text, translations: Sequence[str], values: Values | None = None) -> bytes:
    [text.translation], text.values = translations, values
    return b""


def _as_written(text: Text, number: int) -> Record:
    shown = (APPROVED if text.is_approved else "") + text.as_read_back
    unit = Unit(None, text.beside, text.target, shown) if text.target else Unit(None, shown)
    units, frame = [unit._replace(key=text.key, context=text.context)], repr(text.fields)
    return Record(
        text.line, number, "", list, units, fields=lambda: text.fields,
        frame=frame if text.fields else "", identity=text.key, list_marker=text.list_marker,
    )  # fmt: skip
