"""Reads a text as a person would: without its escapes and wrapping, and with its spans marked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from accel_pipelines.common.splicing import spliced
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.protect.acronyms import is_acronym_anywhere
from accel_pipelines.translate.protect.alphabet import Alphabet
from accel_pipelines.translate.protect.bare_code import calls, with_bare_code
from accel_pipelines.translate.protect.code_blocks import code_spans
from accel_pipelines.translate.protect.escapes import PlainText, Replacement, escapes
from accel_pipelines.translate.protect.formulas import with_formulas
from accel_pipelines.translate.protect.identifiers import identifiers, short_codes
from accel_pipelines.translate.protect.message_syntax import with_message_syntax
from accel_pipelines.translate.protect.protection import Protection
from accel_pipelines.translate.protect.spans import (
    Span,
    gaps,
    marked_spans,
    spans_in_prose,
    with_more,
)
from accel_pipelines.translate.protect.tags import TAG, Syntax, span_of
from accel_pipelines.translate.segment.sentences import Layout


@dataclass(frozen=True)
class Reader:
    glossary: Glossary
    protection: Protection
    alphabet: Alphabet = field(default_factory=lambda: Alphabet(bool, []))  # It has every sign.
    find_soft_breaks: Callable[[Layout], Iterable[Replacement]] | None = None

    def layout(self, text: str, syntax: Syntax = Syntax.GUESSED) -> Layout:
        spans: Sequence[Span]
        if syntax is Syntax.PROSE:
            plain = PlainText(text, ())
            spans = with_more(list(map(span_of, TAG.finditer(text))), spans_in_prose, text)
        else:
            has_tags = syntax is not Syntax.GUESSED and bool(TAG.search(text))
            plain, spans = self._guessed(text, may_be_code=not has_tags)
        if syntax in (Syntax.STRING, Syntax.MESSAGE):
            tags = ((span, TAG.fullmatch(span.output)) for span in spans)
            spans = [span_of(tag, span.start) if tag else span for span, tag in tags]
        if syntax is Syntax.MESSAGE:
            spans = with_message_syntax(spans, plain.text)
        spans = with_more(spans, short_codes, plain.text) if ":" in plain.text else spans
        if spans := with_formulas(spans, plain.text):
            spans = [self._term_for(plain.text, span) for span in spans]
        spans = self.protection.added_to(spans, plain, syntax)
        names = [] if syntax is Syntax.MESSAGE else [identifiers]  # There, `E_xit` is a word.
        terms, alphabet = [self.glossary.spans] if self.glossary.terms else [], self.alphabet
        for find in *terms, alphabet.special_tokens, *names, alphabet.foreign_spans:
            spans = with_more(spans, find, plain.text)
        return Layout(plain, spans, syntax)

    def _guessed(self, text: str, may_be_code: bool) -> tuple[PlainText, Sequence[Span]]:
        spans = _markup(text, may_be_code)
        replacements = list(escapes(text, spans))
        plain = PlainText(text, replacements)
        if replacements:
            spans = _markup(plain.text, may_be_code)
        if breaks := self._soft_breaks(text, plain, spans):
            plain = PlainText(text, replacements + breaks)
            spans = _markup(plain.text, may_be_code)
        return plain, spans

    def _soft_breaks(self, text: str, plain: PlainText, spans: Sequence[Span]) -> list[Replacement]:
        """At their places in the written text."""
        if self.find_soft_breaks is None or not ("\n" in text or "\r" in text):
            return []
        place = plain.written_place
        layout = Layout(plain, self.protection.added_to(spans, plain, Syntax.GUESSED))
        return [Replacement(place(a), place(b), new) for a, b, new in self.find_soft_breaks(layout)]

    def _term_for(self, text: str, span: Span) -> Span:
        """The glossary holds for a whole span too, such as a site's name."""
        term = self.glossary.span_at(text, span.start, span.end)
        return term if term and term.end == span.end else span


def prose_of(text: str) -> str:
    """Without code, addresses and markup. An acronym is in no language."""
    spans = _markup(text, True)
    prose = " ".join(text[a:b] for a, b in gaps(spans, 0, len(text))) if spans else text
    return "" if is_acronym_anywhere(prose) else prose


@lru_cache(1)  # A text's language is found just before its layout.
def _markup(text: str, may_be_code: bool) -> Sequence[Span]:
    """A parser's tags must stay spans of their own, so no code is sought around them."""
    if not may_be_code:
        return _around(code_spans(text), text)
    spans = _around(with_bare_code(code_spans(text), text), text)
    return with_more(spans, calls, text) if "(" in text else spans


def _around(blocks: Sequence[Span], text: str) -> Sequence[Span]:
    """The blocks of code, and the spans in the rest."""
    if not blocks:
        return marked_spans(text)
    # No other span may reach into a block, so the search sees only line breaks there.
    spans = marked_spans(spliced(text, ((*own[:2], "\n" * len(own.output)) for own in blocks)))
    merged: list[Span] = []
    for span in sorted([*spans, *blocks], key=lambda span: span.start):
        if not merged or span.start >= merged[-1].end:  # A block may lie within a <pre>.
            merged.append(span._replace(output=text[span.start : span.end]))
    return merged
