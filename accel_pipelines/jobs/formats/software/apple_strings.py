"""Apple's `.strings`."""

import re
from collections.abc import Iterator
from functools import partial

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import has_words
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.formats.software.backslashes import escape_table, unescaped
from accel_pipelines.jobs.formats.software.dialects import PRINTF, Dialect
from accel_pipelines.jobs.formats.software.messages import Message
from accel_pipelines.jobs.formats.software.strings import Key

APPLE = Dialect(
    re.compile(rf"%%|%(?:\d+\$)?#@\w+@|%arg|(?<!\d){PRINTF}|\$[({{]\w+[)}}]"), {"%": "%%"}
)
_BETWEEN = r"(?:\s|//[^\r\n]*(?![^\r\n])|/\*(?:(?!\*/).)*\*/)*"
_WORD = r'"(?:[^"\\]|\\.)*"|[\w.$:/-]+'
_SPACE = re.compile(_BETWEEN, re.S)
_ENTRY = re.compile(rf"({_WORD}){_BETWEEN}(?:={_BETWEEN}({_WORD}){_BETWEEN})?;", re.S)
_ESCAPE = re.compile(r"\\(?:[uU]([0-9a-fA-F]{4})|(.))", re.S)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_WRITTEN = escape_table(_CONTROLS, '"\\')


def parse(data: bytes, name: str, reading: Reading) -> Draft:
    if data.startswith(b"bplist"):
        raise ValueError(f"{name} was compiled into a binary property list. Translate its source.")
    draft = Draft(data, name, reading)
    for key, value, entry in entries(draft):
        if has_words(value):
            message = Message(value, APPLE, draft, Key("strings", key), entry.start())
            span = entry.span(2) if entry[2] else (entry.end(1), entry.end(1))
            draft.replace(*span, partial(_written, message, "" if entry[2] else " = "))
    return draft


def _value_of(word: str) -> str:
    return unescaped(word[1:-1] if word.startswith('"') else word, _ESCAPE, _CONTROLS)


def _written(message: Message, before: str) -> str | None:
    value = message.value()
    return None if value is None else f'{before}"{value.translate(_WRITTEN)}"'


def entries(draft: Draft) -> Iterator[tuple[str, str, re.Match[str]]]:
    """Each with its key and its value. A key alone is its own value."""
    place = 0
    while (place := _SPACE.match(draft.source, place).end()) < len(draft.source):  # type: ignore[union-attr]
        if not (entry := _ENTRY.match(draft.source, place)):
            raise draft.error(place, 'is no entry of the form "key" = "value";')
        yield _value_of(entry[1]), _value_of(entry[2] or entry[1]), entry
        place = entry.end()
