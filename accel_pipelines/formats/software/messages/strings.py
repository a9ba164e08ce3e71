"""A program's string, with codes for the placeholders that are not known by their looks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from accel_pipelines.formats.base.inline import (
    Escape,
    InlineCode,
    Piece,
    Text,
    literal,
    markup_of,
    merged,
    plain_text,
    split,
)
from accel_pipelines.formats.base.locales import target_tag
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.messages.bars import forms_between_bars
from accel_pipelines.formats.software.messages.counts import Count, with_count
from accel_pipelines.formats.software.messages.habits import (
    doubtful_names,
    habits_of,
    with_bracket_names,
)
from accel_pipelines.formats.software.messages.string_syntax import (
    CHOICE,
    JAVA_WITH_CHOICES,
    StringSyntax,
)
from accel_pipelines.translate.checks.registry import CHANGED_BRACKETS, PLURAL_FORMS
from accel_pipelines.translate.protect.access_keys import access_key_in, with_access_key
from accel_pipelines.translate.protect.spans import marked_spans
from accel_pipelines.translate.protect.tags import BREAK, COUNT, MARK, POSITIONAL, WORD, Syntax

_IN_ORDER = re.compile(r"%(?![\d]+\$|\(|L?\d\d?$|L?n$|m$|[\w.-]*%|<\w+>.)|\{\}|~")
# A command's option, and the gap before its description.
_OPTION = re.compile(
    r"(?<![^\s,\[('\"`|])(?:--[a-z][\w-]*|-[A-Za-z]\b(?!-))(?:\[?=[\w-]+\]?)?|(?<=\S) {3,}"
)

_ORDINAL = re.compile(rf"\W*<{COUNT}\d+/>\w{{1,3}}\W*")
_BARE_NUMBER = re.compile(rf"(\W*)<({COUNT}\d+)/>(\W*)")


class _CountedString(Text):
    count: InlineCode | None = None  # if its text has the number itself, which may become `first`
    doubtful: Sequence[str] = ()  # words in brackets that may be placeholders

    def flags(self, translation: str) -> list[str]:
        is_changed = any(each not in translation for each in self.doubtful)
        return [*self.faults, *[CHANGED_BRACKETS] * is_changed]

    def translated(self) -> Sequence[Piece]:
        if count := self.count:
            number = re.compile(rf"(?<!\d)(?<!\d[.,]){count.sample}(?![.,]?\d)")
            pieces = super().translated()
            texts = [each for each in pieces if isinstance(each, str)]
            if len(number.findall("\n".join(texts))) != 1:
                return pieces
            return split(pieces, number.finditer, lambda _: count)
        # An ordinal needs no letters: `24th` is `24.` in German.
        found = _BARE_NUMBER.fullmatch(self.translation or "")
        if found and found[2] in self.codes and _ORDINAL.fullmatch(self.tagged):
            return merged([found[1], self.codes[found[2]], found[3]])
        return super().translated()


class Key(NamedTuple):
    kind: str  # of file
    value: str  # names a text within its file
    name: str | None = None  # for its context, if that is not the value

    def within(self, path: str) -> "Key":
        return Key(self.kind, self.value + path, None if self.name is None else self.name + path)

    def text(
        self, pieces: Sequence[Piece], existing: str | None = None, is_fixed: bool = False
    ) -> _CountedString:
        counts = (each for each in pieces if isinstance(each, InlineCode) and each.kind == COUNT)
        if count := next(counts, None) if is_fixed else None:
            pieces = [str(count.sample) if each is count else each for each in pieces]
        text = _CountedString(pieces, Syntax.MESSAGE, self.value, existing, is_portable=True)
        text.context = f"{self.kind}:{self.value if self.name is None else self.name}"
        text.count = count
        return text


class String:
    def __init__(
        self,
        source: str | Sequence[Piece],
        dialect: StringSyntax,
        document: SourceDocument,
        key: Key,
        count: Count | None = None,
        existing: str | None = None,
    ) -> None:
        self._source, self._dialect, self._count = source, dialect, count or Count()
        self._access_key, self._doubles_ampersands = "", False
        self._document, self._suits_target, self.has_new_forms = document, True, False
        is_output = document.options.is_output
        pieces = self._label(source, is_output) if isinstance(source, str) else source
        if not is_output:
            pieces = self._in_target_form(pieces)
        self._placeholders = dialect.placeholder.findall(plain_text(pieces))
        # The last of several, as in "%d of %d files".
        self._until_count = self._placeholders.count(self._count.placeholder)
        self.text = key.text(self._with_codes(pieces), existing, self._count.is_fixed)
        self.text.faults += [] if self._suits_target else [PLURAL_FORMS]
        self.text.doubtful = doubtful_names(self.text.tagged, document)

    def _in_target_form(self, pieces: Sequence[Piece]) -> Sequence[Piece]:
        count, document, text = self._count, self._document, plain_text(pieces)
        if count.placeholder and count.sample == 1 and not (count.in_singular or count.is_fixed):
            self.has_new_forms, self._suits_target = bool(count.around), bool(count.around)
            return with_count(pieces, count.around, count.placeholder) if count.around else pieces
        self._suits_target = not count.is_unseen_in(text)
        may_have_bars = self._dialect.has_bars and "|" in text and count.placeholder is None
        if may_have_bars and [*pieces] == [text] and (tag := target_tag(document.options)):
            is_php = habits_of(document).is_php
            pieces, self._suits_target = forms_between_bars(text, is_php, tag, document.name)
            self.has_new_forms = pieces != [text]
        return pieces

    def _label(self, text: str, is_output: bool) -> list[Piece]:
        """Only where a person may have moved it does an access key keep its place."""
        text, signs = self._dialect.unquoted(text), self._dialect.access_key
        pieces: list[Piece] = [text]
        if (at := access_key_in(text, signs)) is not None:
            self._access_key = text[at : at + 2]
            pieces = [text[:at], literal(MARK, text[at]), text[at + 1 :]]
            pieces = pieces if is_output else [text[:at] + text[at + 1 :]]
        self._doubles_ampersands = "&" in self._access_key or (signs == "&" and "&&" in text)
        if self._doubles_ampersands:
            return [each.replace("&&", "&") if isinstance(each, str) else each for each in pieces]
        return pieces

    def _with_codes(self, pieces: Sequence[Piece]) -> list[Piece]:
        found: list[Piece] = []
        for piece in pieces:
            if isinstance(piece, str):
                own = with_bracket_names(self._split(piece), self._document)
                found += split(own, _OPTION.finditer, _option)
            elif piece.kind != WORD:
                found.append(replace(piece, children=self._with_codes(piece.children)))
            else:
                found.append(self._as_count(piece, plain_text(piece.children)) or piece)
        return found

    def _split(self, text: str) -> list[Piece]:
        """A placeholder that is known by its looks stays in the text, for the memory's sake."""
        spans = marked_spans(text) if self._placeholders else []
        known = {place for span in spans for place in range(span.start, span.end)}
        has_choices = self._dialect is JAVA_WITH_CHOICES

        def piece(match: re.Match[str]) -> Piece:
            if has_choices and CHOICE.fullmatch(match[0]):
                return literal(BREAK, match[0])
            code = literal(POSITIONAL if _IN_ORDER.match(match[0]) else WORD, match[0])
            is_known = known.issuperset(range(*match.span())) and not has_choices
            return self._as_count(code, match[0]) or (match[0] if is_known else code)

        return split([text], self._dialect.placeholder.finditer, piece)

    def _as_count(self, code: InlineCode, placeholder: str) -> InlineCode | None:
        if placeholder != self._count.placeholder or self._count.sample is None:
            return None
        self._until_count -= 1
        return None if self._until_count else replace(code, kind=COUNT, sample=self._count.sample)

    def _guarded(self, text: str) -> str:
        """The model's text has only the source's placeholders. A person may write others."""
        dialect = self._dialect
        own = dialect.placeholder.findall(text) if self.text.is_by_person else []
        if dialect is JAVA_WITH_CHOICES:  # A choice may be unquoted twice.
            text = text.replace("'", "\u2019")
        text = dialect.guarded(text, [*self._placeholders, *own])
        return re.sub(r"&(?!\w+;)", "&&", text) if self._doubles_ampersands else text

    def value(self, escape: Escape) -> str:
        """The translation. `escape` is the file's, for all but the source's own markup."""
        if not isinstance(source := self._source, str):
            return markup_of(self.text.translated(), lambda text: escape(self._guarded(text)))
        return escape(self._plain(source) if self.text.is_changed or self.has_new_forms else source)

    def _plain(self, source: str) -> str:
        pieces = self.text.translated()
        value = markup_of(pieces, self._guarded)
        if not self.text.is_by_person:
            value = self._dialect.mended(value, source)
        if not self._access_key or any(
            isinstance(p, InlineCode) and p.kind == MARK for p in pieces
        ):
            return value
        return with_access_key(value, self._access_key, self._dialect.placeholder)


def _option(match: re.Match[str]) -> InlineCode:
    return literal(BREAK if match[0].isspace() else WORD, match[0])
