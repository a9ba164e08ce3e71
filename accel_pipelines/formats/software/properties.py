"""Java's `.properties`."""

import json
import re
from collections.abc import Iterator
from functools import partial

from accel_pipelines.formats.base.inline import has_words
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.backslashes import escape_table, unescaped
from accel_pipelines.formats.software.messages.icu_syntax import CHOICE
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.string_syntax import StringSyntax, message_format
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.translate.protect.spans import PRINTF

_GOES_ON = r"\\(?:\r\n?|\n)[ \t\f]*"
_ENTRY = re.compile(
    rf"[ \t\f]*(?:[#!][^\r\n]*|(?P<key>(?:{_GOES_ON}|\\.|[^\\=: \t\f\r\n])*)(?:[ \t\f]|{_GOES_ON})*"
    rf"[=:]?(?:[ \t\f]|{_GOES_ON})*(?P<value>(?:{_GOES_ON}|\\.?|[^\\\r\n])*))(?:\r\n?|\n|\Z)"
)
_ESCAPE = re.compile(rf"{_GOES_ON}|\\u([0-9a-fA-F]{{4}})|\\(.?)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_WRITTEN = escape_table(_CONTROLS, "\\")
_PLAIN = StringSyntax(
    re.compile(rf"%%|(?<!\d){PRINTF}|\$?\{{[^{{}}]+\}}"), {"%": "%%"}, refuses_bad_icu=True
)
_MESSAGE_FORMAT = re.compile(r"\{\d+[,}]|\A[^{]*''[^{]*\Z")


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document = SourceDocument(data, name, options)
    # Java 8 reads these as Latin-1, so only a file that has UTF-8 already gets more.
    in_ascii = document.source.isascii() or options.encoding != "utf-8"
    for key, value, entry in entries(document):
        if not has_words(value) or value.lower() in ("true", "false"):
            continue
        is_javas = _MESSAGE_FORMAT.search(value) and not CHOICE.search(value)
        dialect = message_format(value) if is_javas else _PLAIN
        message = Message(value, dialect, document, Key("properties", key), entry.start())
        document.replace(*entry.span("value"), partial(_written, message, in_ascii))
    return document


def _value_of(written: str) -> str:
    return unescaped(written, _ESCAPE, _CONTROLS)


def _written(message: Message, in_ascii: bool) -> str | None:
    if (value := message.value()) is None:
        return None
    text = re.sub(r"^(?=[ =:])", r"\\", value.translate(_WRITTEN))
    return re.sub(r"[^\0-\x7f]", lambda each: json.dumps(each[0])[1:-1], text) if in_ascii else text


def entries(document: SourceDocument) -> Iterator[tuple[str, str, re.Match[str]]]:
    """Each with its key and its value."""
    for entry in _ENTRY.finditer(document.source):
        if entry["key"] or entry["value"]:
            yield _value_of(entry["key"]), _value_of(entry["value"]), entry
