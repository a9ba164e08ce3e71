"""Java's `.properties`."""

import json
import re
from functools import partial

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import has_words
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.formats.software.strings import (
    PRINTF,
    Dialect,
    String,
    with_whole_characters,
)

_GOES_ON = r"\\(?:\r\n?|\n)[ \t\f]*"
_ENTRY = re.compile(
    rf"[ \t\f]*(?:[#!][^\r\n]*|(?P<key>(?:{_GOES_ON}|\\.|[^\\=: \t\f\r\n])*)(?:[ \t\f]|{_GOES_ON})*"
    rf"[=:]?(?:[ \t\f]|{_GOES_ON})*(?P<value>(?:{_GOES_ON}|\\.?|[^\\\r\n])*))(?:\r\n?|\n|\Z)"
)
_ESCAPE = re.compile(rf"{_GOES_ON}|\\u([0-9a-fA-F]{{4}})|\\(.?)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}
_WRITTEN = str.maketrans({sign: f"\\{name}" for name, sign in _CONTROLS.items()} | {"\\": "\\\\"})
_ARGUMENT = r"\{\d+(?:,(?:[^{}]|\{[^{}]*\})*)?\}"
_PLAIN = Dialect(re.compile(rf"%%|(?<!\d){PRINTF}|\$?\{{[^{{}}]+\}}"), {"%": "%%"})
_MESSAGE_FORMAT = Dialect(re.compile(_ARGUMENT))
_QUOTED = re.compile(r"''|'([{}]+)'")


def parse(data: bytes, name: str, reading: Reading) -> Draft:
    draft = Draft(data, name, reading)
    # Java 8 reads these as Latin-1, so only a file that has UTF-8 already gets more.
    in_ascii = draft.source.isascii() or reading.encoding != "utf-8"
    for entry in _ENTRY.finditer(draft.source):
        if not has_words(value := _value_of(entry["value"] or "")) or value in ("true", "false"):
            continue
        is_message = bool(re.search(_ARGUMENT, value)) or "''" in value
        value = _QUOTED.sub(lambda each: each[1] or "'", value) if is_message else value
        string = String([value], _MESSAGE_FORMAT if is_message else _PLAIN, _value_of(entry["key"]))
        draft.add(string.text, entry.start())
        draft.replace(*entry.span("value"), partial(_written, string, is_message, in_ascii))
    return draft


def _value_of(written: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return chr(int(escape[1], 16)) if escape[1] else _CONTROLS.get(escape[2], escape[2] or "")

    return with_whole_characters(_ESCAPE.sub(character, written))


def _written(string: String, is_message: bool, in_ascii: bool) -> str | None:
    if not string.text.is_changed:
        return None
    text = string.value()
    if is_message:  # MessageFormat quotes with apostrophes.

        def quoted(each: re.Match[str]) -> str:
            if each[0] in string.placeholders:
                return each[0]
            own = each[0].replace("'", "''")
            return f"'{own}'" if each[0].strip("'") else own

        kept = "".join(f"{re.escape(each)}|" for each in string.placeholders)
        text = re.sub(rf"{kept}(?:(?!{kept}\Z)[{{}}'])+", quoted, text)
    text = re.sub(r"^(?=[ =:])", r"\\", text.translate(_WRITTEN))
    return re.sub(r"[^\0-\x7f]", lambda each: json.dumps(each[0])[1:-1], text) if in_ascii else text
