"""The entries of a gettext catalog, at their places in its text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.software.backslashes import escape_table

_STRING = r'"(?:[^"\\\r\n]|\\.)*"'
_TOKEN = re.compile(
    r"\s*(?:(?P<comment>#[^\r\n]*)|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\s*\[\d+\])?)"
    rf"(?P<strings>(?:\s*{_STRING})+)|domain\s+{_STRING}|\Z)"
)
_ESCAPE = re.compile(r"((?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{1,2})+)|\\(.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_WRITTEN = escape_table(_CONTROLS, '"\\')


class Field(NamedTuple):
    value: str
    start: int
    end: int


@dataclass
class Entry:
    fields: dict[str, Field] = field(default_factory=dict)  # by keyword
    translations: list[Field] = field(default_factory=list)
    flag_lines: list[Field] = field(default_factory=list)
    start: int | None = None  # after its comments, where flags go

    def value(self, keyword: str) -> str | None:
        return self.fields[keyword].value if keyword in self.fields else None

    @property
    def flags(self) -> list[str]:
        return [flag for line in self.flag_lines for flag in flags_in(line.value)]


def flags_in(line: str) -> list[str]:
    return [flag.strip() for flag in line[2:].split(",") if flag.strip()]


def entries(draft: Draft) -> Iterator[Entry]:
    """Obsolete ones are comments."""
    source, place, entry = draft.source, 0, Entry()
    while place < len(source):
        if not (token := _TOKEN.match(source, place)):
            raise draft.error(
                len(source) - len(source[place:].lstrip()), "is not part of a PO entry"
            )
        place, keyword, comment = token.end(), token["keyword"] or "", token["comment"] or ""
        start = token.start("keyword" if keyword else "comment")
        if entry.translations and not keyword.startswith("msgstr"):
            yield entry
            entry = Entry()
        if comment.startswith("#~"):
            entry = Entry()
        elif comment.startswith("#,"):
            entry.flag_lines.append(Field(comment, start, place))
        elif entry.start is None and (keyword or comment.startswith("#|")):
            entry.start = start
        if not keyword:
            continue
        own = Field(_value_of(token["strings"]), start, place)
        if keyword in entry.fields or (
            keyword.startswith("msgstr") and "msgid" not in entry.fields
        ):
            raise draft.error(start, f"has a {keyword} where none can stand")
        if keyword.startswith("msgstr"):
            entry.translations.append(own)
        else:
            entry.fields[keyword] = own
    if entry.translations:
        yield entry
    elif entry.fields:
        raise draft.error(entry.start or 0, "starts an entry that has no msgstr")


def _value_of(strings: str) -> str:
    def character(escape: re.Match[str]) -> str:
        if escape[2]:
            return _CONTROLS.get(escape[2], escape[2])
        codes = (
            int(x[1:], 16) if x[0] == "x" else int(x, 8) % 256 for x in escape[1].split("\\")[1:]
        )
        return bytes(codes).decode(errors="replace")

    return _ESCAPE.sub(character, "".join(each[1:-1] for each in re.findall(_STRING, strings)))


def written(keyword: str, value: str, newline: str) -> str:
    lines = re.findall(r"[^\n]*\n|[^\n]+", value)
    lines = ["", *lines] if len(lines) > 1 else [value]
    return f"{keyword} " + newline.join(f'"{line.translate(_WRITTEN)}"' for line in lines)
