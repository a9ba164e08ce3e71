"""Messages in JSON: i18next's and the like, Flutter's ARB, and browser extensions'."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from accel_pipelines.formats.base.inline import has_words
from accel_pipelines.formats.base.json_object import read_object
from accel_pipelines.formats.base.json_text import Member, members, on_one_line, skip
from accel_pipelines.formats.base.locales import arb_locale, check_arb_name
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.i18next import Plurals, plurals_in
from accel_pipelines.formats.software.messages.counts import Count
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.string_syntax import (
    PRINTF_AMONG_OTHERS,
    StringSyntax,
)
from accel_pipelines.formats.software.messages.strings import Key

_I18NEXT = StringSyntax(
    re.compile(
        rf"\$t\((?:[^()]|\([^()]*\))*\)|\{{\{{.+?\}}\}}|%?\{{\w+\}}|\{{'[{{}}]'\}}"
        rf"|@(?:\.\w+)?:(?:[\w.-]*\w|\([\w.-]+\)|\{{[^{{}}]+\}})|{PRINTF_AMONG_OTHERS}"
    ),
    quotable="{}<",
    refuses_bad_icu=True,
    has_bars=True,
)
_ARB = replace(_I18NEXT, is_icu=True, has_bars=False)
_EXTENSION = StringSyntax(
    re.compile(r"\$\$|\$\w+\$|\$\d"), {"$": "$$"}, always_escapes=True, refuses_bad_icu=True
)
_Write = Callable[[], str | None]


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document, start = read_object(data, name, options)
    found, messages = list(members(document.source, start)), _Messages(document, is_arb=False)
    for field, dialect in ("message", _EXTENSION), ("defaultMessage", _I18NEXT):
        if all(isinstance(x.value, dict) and isinstance(x.value.get(field), str) for x in found):
            for entry in found:  # The rest of each is for translators.
                own = next(
                    each for each in members(document.source, entry.start) if each.key == field
                )
                messages.in_place(own, str(entry.key), dialect)
            return document
    messages.object(start, "")
    return document


def parse_arb(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    check_arb_name(options, name)
    document, start = read_object(data, name, options)
    _Messages(document, is_arb=True).object(start, "")
    return document


class _Messages:
    def __init__(self, document: SourceDocument, is_arb: bool) -> None:
        self._document, self._is_arb = document, is_arb

    def object(self, start: int, path: str) -> None:
        """Or an array."""
        document, found = self._document, list(members(self._document.source, start))
        values = {str(each.key): each for each in found}
        plurals: Plurals = {} if self._is_arb else plurals_in(document, values, _I18NEXT)
        last = max((at for at, each in enumerate(found) if plurals.get(each.key) != []), default=0)
        for at, member in enumerate(found):
            key = f"{path}.{member.key}".lstrip(".")
            begin = skip(document.source, found[at - 1].end if at else start + 1)
            if (forms := plurals.get(member.key)) == []:  # The target has no such form.
                span = (
                    (begin, skip(document.source, member.end))
                    if at < last
                    else (found[at - 1].end, member.end)
                )
                document.replace(*span, "")
            elif forms is not None:
                writers = [
                    (name, own, self._writer(own, f"{path}.{known_as}".lstrip("."), _I18NEXT, n))
                    for name, known_as, own, n in forms
                ]
                document.replace(begin, member.end, partial(self._forms, member, begin, writers))
            elif member.key == "@@locale" and (locale := arb_locale(document.options)):
                document.replace(member.start, member.end, on_one_line(locale))
            elif str(member.key).startswith("@" if self._is_arb else ("$schema", "@metadata")):
                continue
            elif isinstance(member.value, str):
                self.in_place(member, key, _ARB if self._is_arb else _I18NEXT)
            elif isinstance(member.value, dict | list):
                self.object(member.start, key)

    def _forms(
        self, member: Member, begin: int, forms: Sequence[tuple[str, Member, _Write]]
    ) -> str:
        source = self._document.source
        name, lines = source[begin : member.start], []
        for key, own, write in forms:
            head = name if key == member.key else on_one_line(key) + name[name.rindex('"') + 1 :]
            lines.append(head + (write() or source[own.start : own.end]))
        return f",{member.indent}".join(lines)

    def in_place(self, member: Member, key: str, dialect: StringSyntax) -> None:
        self._document.replace(member.start, member.end, self._writer(member, key, dialect, None))

    def _writer(
        self, member: Member, key: str, dialect: StringSyntax, count: Count | None
    ) -> _Write:
        if not has_words(member.value):
            return lambda: None
        own = Key("arb" if self._is_arb else "messages", key)
        message = Message(member.value, dialect, self._document, own, member.start, count)
        return lambda: None if (new := message.value()) is None else on_one_line(new)
