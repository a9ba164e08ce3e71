"""Apple's `.strings`."""

import re
from collections.abc import Iterator
from functools import partial

from accel_pipelines.formats.base.inline import has_words
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.backslashes import escape_table, unescaped
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.string_syntax import StringSyntax
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.translate.protect.spans import PRINTF

APPLE = StringSyntax(
    re.compile(rf"%%|%(?:\d+\$)?#@\w+@|%arg|(?<!\d){PRINTF}|\$[({{]\w+[)}}]"), {"%": "%%"}
)
_BETWEEN = r"(?:\s|//[^\r\n]*(?![^\r\n])|/\*(?:(?!\*/).)*\*/)*"
_WORD = r'"(?:[^"\\]|\\.)*"|[\w.$:/-]+'
_SPACE = re.compile(_BETWEEN, re.S)
_ENTRY = re.compile(rf"({_WORD}){_BETWEEN}(?:={_BETWEEN}({_WORD}){_BETWEEN})?;", re.S)
_ESCAPE = re.compile(r"\\(?:[uU]([0-9a-fA-F]{4})|(.))", re.S)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_WRITTEN = escape_table(_CONTROLS, '"\\')


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    if data.startswith(b"bplist"):
        raise ValueError(f"{name} was compiled into a binary property list. Translate its source.")
    document = SourceDocument(data, name, options)
    for key, value, entry in entries(document):
        if has_words(value):
            message = Message(value, APPLE, document, Key("strings", key), entry.start())
            span = entry.span(2) if entry[2] else (entry.end(1), entry.end(1))
            document.replace(*span, partial(_written, message, "" if entry[2] else " = "))
    return document


def _value_of(word: str) -> str:
    return unescaped(word[1:-1] if word.startswith('"') else word, _ESCAPE, _CONTROLS)


def _written(message: Message, before: str) -> str | None:
    value = message.value()
    return None if value is None else f'{before}"{value.translate(_WRITTEN)}"'


def entries(document: SourceDocument) -> Iterator[tuple[str, str, re.Match[str]]]:
    """Each with its key and its value. A key alone is its own value."""
    place = 0
    while (place := _SPACE.match(document.source, place).end()) < len(document.source):  # type: ignore[union-attr]
        if not (entry := _ENTRY.match(document.source, place)):
            raise document.error(place, 'is no entry of the form "key" = "value";')
        yield _value_of(entry[1]), _value_of(entry[2] or entry[1]), entry
        place = entry.end()
