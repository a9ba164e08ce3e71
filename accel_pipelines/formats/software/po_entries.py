"""The entries of a gettext catalog at their places in its text, and its header."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from accel_pipelines.formats.base.locales import gettext_name, is_for_target, needed_tag
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.backslashes import escape_table
from accel_pipelines.formats.software.messages.plurals import (
    Form,
    gettext_rule,
    numbered_forms,
    rule_in,
)
from accel_pipelines.formats.software.review import EntryTexts, is_template

_STRING = r'"(?:[^"\\\r\n]|\\.)*"'
_TOKEN = re.compile(
    r"\s*(?:(?P<comment>#[^\r\n]*)|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\s*\[\d+\])?)"
    rf"(?P<strings>(?:\s*{_STRING})+)|domain\s+{_STRING}|\Z)"
)
_ESCAPE = re.compile(r"((?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{1,2})+)|\\(.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_WRITTEN = escape_table(_CONTROLS, '"\\')


class _Field(NamedTuple):
    value: str
    start: int
    end: int


@dataclass
class PoEntry:
    fields: dict[str, _Field] = field(default_factory=dict)  # by keyword
    translations: list[_Field] = field(default_factory=list)
    flag_lines: list[_Field] = field(default_factory=list)
    start: int | None = None  # after its comments, where flags go
    notes: list[_Field] = field(default_factory=list)  # the translators' comments
    notes_end: int | None = None  # where another goes
    previous_lines: list[_Field] = field(default_factory=list)  # with `#|`
    places: str = ""  # its `#:` lines

    def value(self, keyword: str) -> str | None:
        return self.fields[keyword].value if keyword in self.fields else None

    @property
    def flags(self) -> list[str]:
        return [flag for line in self.flag_lines for flag in _flags_in(line.value)]

    @property
    def sources(self) -> list[str]:
        return [
            self.fields[each].value for each in ("msgid", "msgid_plural") if each in self.fields
        ]

    @property
    def values(self) -> list[str]:
        return [each.value for each in self.translations]

    @property
    def previous(self) -> dict[str, str]:
        """By keyword, the source from which msgmerge took the translation."""
        text = "\n".join(line.value[2:] for line in self.previous_lines)
        tokens = (each for each in _TOKEN.finditer(text) if each["keyword"])
        return {each["keyword"]: _value_of(each["strings"]) for each in tokens}

    @property
    def is_stale(self) -> bool:
        """Whether it is a guess, made for other words.

        Another context alone is no reason: a model sees none, and so would do no better.
        """
        if "fuzzy" not in self.flags or not (old := self.previous).keys() - {"msgctxt"}:
            return False
        singular, plural = self.value("msgid"), self.value("msgid_plural")
        return (old.get("msgid", singular), old.get("msgid_plural")) != (singular, plural)


def _flags_in(line: str) -> list[str]:
    return [flag.strip() for flag in line[2:].split(",") if flag.strip()]


def entries(document: SourceDocument) -> Iterator[PoEntry]:
    """Obsolete ones are comments."""
    source, place, entry = document.source, 0, PoEntry()
    while place < len(source):
        if not (token := _TOKEN.match(source, place)):
            raise document.error(
                len(source) - len(source[place:].lstrip()), "is not part of a PO entry"
            )
        place, keyword, comment = token.end(), token["keyword"] or "", token["comment"] or ""
        start = token.start("keyword" if keyword else "comment")
        if entry.translations and not keyword.startswith("msgstr"):
            yield entry
            entry = PoEntry()
        if comment.startswith("#~"):
            entry = PoEntry()
        elif keyword or comment:
            _place(entry, _Field(comment, start, place))
        if not keyword:
            continue
        own = _Field(_value_of(token["strings"]), start, place)
        if keyword in entry.fields or (
            keyword.startswith("msgstr") and "msgid" not in entry.fields
        ):
            raise document.error(start, f"has a {keyword} where none can stand")
        if keyword.startswith("msgstr"):
            entry.translations.append(own)
        else:
            entry.fields[keyword] = own
    if entry.translations:
        yield entry
    elif entry.fields:
        raise document.error(entry.start or 0, "starts an entry that has no msgstr")


def _place(entry: PoEntry, comment: _Field) -> None:
    """An empty comment stands for a keyword."""
    kind = comment.value[:2]
    if kind not in ("", "#,", "#|", "#.", "#:"):
        entry.notes.append(comment)
    elif entry.notes_end is None:
        entry.notes_end = comment.start
    if kind == "#:":
        entry.places += comment.value
    if kind in ("#,", "#|"):
        (entry.flag_lines if kind == "#," else entry.previous_lines).append(comment)
    if kind in ("", "#|") and entry.start is None:
        entry.start = comment.start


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


def whole_line(document: SourceDocument, comment: _Field) -> tuple[int, int]:
    return comment.start, document.line_starts[document.line_at(comment.start)]


def set_fuzzy(
    document: SourceDocument, entry: PoEntry, is_fuzzy: Callable[[], bool | None]
) -> None:
    """None leaves its flags."""
    lines, newline = entry.flag_lines, document.newline
    line = next(
        (each for each in lines if "fuzzy" in _flags_in(each.value)), lines[-1] if lines else None
    )
    flags = [flag for flag in _flags_in(line.value) if flag != "fuzzy"] if line else []

    def write() -> str | None:
        if (wanted := is_fuzzy()) in (None, "fuzzy" in entry.flags):
            return None
        own = ["fuzzy", *flags] if wanted else flags
        return f"#, {', '.join(own)}{newline}" if own else ""

    start = entry.start or 0
    document.replace(*(whole_line(document, line) if line else (start, start)), write)


CHARSET = re.compile(r'(?im)^"Content-Type:[^"]*?charset=([\w.:-]+)')


def header_in(entries: Iterable[PoEntry]) -> tuple[PoEntry | None, dict[str, str]]:
    """With its fields, by their names in lower case."""
    entry = next((e for e in entries if e.value("msgid") == "" and "msgctxt" not in e.fields), None)
    lines = (line.partition(":") for line in (entry.values[0] if entry else "").split("\n"))
    return entry, {name.strip().lower(): value.strip() for name, _, value in lines}


class Header:
    def __init__(self, document: SourceDocument, entries: Sequence[PoEntry]) -> None:
        """Sets what the target needs, and leaves a header that has it all."""
        entry, fields = header_in(entries)
        self.messages = messages = [each for each in entries if each is not entry]
        self._document, self._text = document, entry.values[0] if entry else ""
        tag, language = needed_tag(document.options, document.name), fields.get("language")
        wordings = [EntryTexts(each.sources, each.values) for each in messages]
        self.is_template = is_template(wordings, language, fields.get("x-source-language"), tag)
        has_translations = not self.is_template and any(any(each.values) for each in messages)
        is_ours = is_for_target(language, tag, has_translations, document.name)
        self.keeps_charset = is_ours or has_translations

        new = {} if is_ours else {"Language": gettext_name(tag)}
        if not re.search(r"charset=(?!CHARSET|(?i:(?:us-)?ascii))", fields.get("content-type", "")):
            new["Content-Type"] = "text/plain; charset=UTF-8"
            self.keeps_charset = False
        rule = rule_in(fields.get("plural-forms", "")) if is_ours or has_translations else None
        has_plurals = any("msgid_plural" in each.fields for each in messages)
        if not rule and (has_plurals or ("plural-forms" in fields and not is_ours)):
            new["Plural-Forms"] = gettext_rule(tag, document.name)
            rule = rule_in(new["Plural-Forms"])
        self.forms = self._forms(*rule) if rule and has_plurals else []

        if entry is None:
            document.replace(0, 0, document.newline.join(['msgid ""', self._with(new), "", ""]))
            return
        if new:
            document.replace(*entry.translations[0][1:], self._with(new))
        set_fuzzy(document, entry, lambda: None if is_ours else False)

    def _forms(self, count: int, expression: str) -> list[Form]:
        try:
            return numbered_forms(count, expression)
        except ValueError:
            raise ValueError(
                f"The Plural-Forms of {self._document.name} cannot be read: {expression}."
            ) from None

    def _with(self, fields: dict[str, str]) -> str:
        text = self._text.removesuffix("\n") + "\n" if self._text else ""
        for name, value in fields.items():
            text, count = re.subn(rf"(?im)^{name}:.*$", f"{name}: {value}", text)
            text += "" if count else f"{name}: {value}\n"
        return written("msgstr", text, self._document.newline)
