"""Where a text's sentences are. What lies between them is copied, as are bullets and numbers."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, starmap

import regex
import sentencex

from accel_pipelines.common.splicing import spliced
from accel_pipelines.languages import scripts
from accel_pipelines.languages.conversion import Conversion
from accel_pipelines.languages.scripts import LINE_BREAKS
from accel_pipelines.translate.protect.escapes import PlainText
from accel_pipelines.translate.protect.spans import WORDS, Role, Span, gaps, partners
from accel_pipelines.translate.protect.tags import Syntax

_BULLET = r"[-*+•◦▪‣·●○■□→\u2013\u2014]|\[[ xX]\]"
_COUNTER = r"(?:\d{1,3}|\p{Ll}|\p{Lu}|[ivx]{2,6}|[IVX]{2,6})"
_SECTION = r"(?:\d{1,3}|\p{Lu})(?:\.\d{1,3}){1,5}"
# "1.5 million" and "1.5 Million" start with an amount.
_NO_AMOUNT = r"(?=\s++(?![MB]illi|Trilli|Thousand)\p{Lu}\p{Ll})"
_ABBREVIATION = r"\p{Ll}\.\s\p{L}\."  # as in German "z. B."
_LABEL = (
    rf"\(?{_COUNTER}\)|\[\p{{L}}\]|(?!{_ABBREVIATION}){_COUNTER}\.|\p{{Lu}}:"
    rf"|{_SECTION}(?:[.)]|{_NO_AMOUNT})"
)

ITEM = regex.compile(rf"(?:{_BULLET}|{_LABEL})\s")
_LINE_START = regex.compile(rf"\s*+(?:(?:{_BULLET}|>++|#{{1,6}})\s++)*+")
_SENTENCE_START = regex.compile(rf"\s*+(?:(?:{_LABEL})\s++){{0,3}}+")
# Of all labels, only this may as well be a name's initial.
INITIALS = regex.compile(r"(?r)(?<![\w.])(?:\p{Lu}\.\s++){1,3}")
_MONSIEUR = regex.compile(r"\s*+M\.\s")
_NO_LABEL = re.compile("[A-Z][a-z ]")
_USUAL_LETTERS = "ABCDEFGHIVX"


def is_likely_a_label(initials: str) -> bool:
    """Few lists get as far as "J."."""
    return len(initials.split()) == 1 and initials[0] in _USUAL_LETTERS


Range = tuple[int, int]

_LINE = regex.compile(rf"[^{LINE_BREAKS}]+")
# The splitter would not look inside these. An apostrophe within a word is none of them.
_ENCLOSING = regex.compile(
    r"(?<!\p{L})['\u2019]|['\u2019](?!\p{L})|[[\p{QMark}()]--['\u2019]]", regex.V1
)
_INNER_STOP = re.compile("[.!?:;](?!$)")  # in ASCII, and in any language
_ENCLOSES = re.compile("['\"()]")  # in ASCII
_WIDE_SPACE = regex.compile(r"[^\S ]")  # The splitter panics at one between a capital and a stop.
_OPENS_NEXT = regex.compile(r"""(?r)(?<=\s)(?:«\s|[\p{QMark}(])+|[\p{Ps}\p{Pi}]+""")
# As in: "Why?" she asked. Or in: Yahoo! is a firm, and: wait... what.
_GOES_ON = regex.compile(r"(?<=(?:[\p{QMark})]|\.\.|…)\s*)\p{Ll}")
_BLANK = regex.compile(" *")
_DOUBLE_QUOTE = re.compile(r'["“”„«»]')
_CUTS = [
    regex.compile(pattern)
    for pattern in (
        r"(?<=[;:\u2013\u2014]|\s-)\s+|(?<=[\uff1b\uff1a])",
        r"(?<=,)\s+|(?<=[\uff0c\u3001\u060c])",
        r"\s+",
        r"(?!\p{M})",
    )
]


class Layout:
    shadow: str  # the text with a plain word, spaces or line breaks in each span's place
    _starts: Sequence[int] = ()

    def __init__(
        self, plain: PlainText, spans: Sequence[Span], syntax: Syntax = Syntax.GUESSED
    ) -> None:
        self.plain, self._spans, self.syntax = plain, spans, syntax
        self.text = self.shadow = text = plain.text
        if spans:
            self._starts, self._partners = [span.start for span in spans], partners(spans)
            self.shadow = spliced(text, ((span.start, span.end, _filler(span)) for span in spans))

    def spans_in(self, start: int, end: int) -> Sequence[Span]:
        if not self._spans:
            return ()
        return self._spans[bisect_left(self._starts, start) : bisect_left(self._starts, end)]

    def stretches(self, start: int, end: int) -> list[str]:
        """The text around the spans."""
        if not self._spans:
            return [self.text[start:end]]
        return [self.text[a:b] for a, b in gaps(self.spans_in(start, end), start, end)]

    def copied(self, start: int, end: int) -> str:
        """Text with nothing to translate, in which the glossary still holds."""
        return self._with_spans(self.plain.as_written, start, end)

    def converted(self, conversion: Conversion) -> str:
        """All of it, with the text around the spans in another script."""

        def prose(start: int, end: int) -> str:
            new = conversion(old := self.text[start:end])
            return self.plain.as_written(start, end) if new == old else self.plain.escaped(new)

        return self._with_spans(prose, 0, len(self.text))

    def _with_spans(self, between: Callable[[int, int], str], start: int, end: int) -> str:
        if not (spans := self.spans_in(start, end)):
            return between(start, end)
        stretches = starmap(between, gaps(spans, start, end))
        return "".join(map(str.__add__, stretches, [*map(self.plain.output_of, spans), ""]))

    def has_words(self, start: int, end: int) -> bool:
        """Whether there is anything to translate."""
        return any(map(scripts.has_letters, self.stretches(start, end)))

    def lines(self) -> Iterator[Range]:
        if self.shadow[:1].isalpha() and self.shadow.isprintable():
            yield 0, len(self.shadow)
            return
        for line in _LINE.finditer(self.shadow):
            yield _LINE_START.match(self.shadow, *line.span()).end(), line.end()

    def after_label(self, start: int, end: int, language: str) -> int:
        if _NO_LABEL.match(self.shadow, start, end):
            return start
        if language == "fr" and _MONSIEUR.match(self.shadow, start, end):
            return start
        return int(_SENTENCE_START.match(self.shadow, start, end).end())

    def sentences(self, start: int, end: int, language: str) -> Iterable[Range]:
        if (line := self.shadow[start:end]).isascii() and not _INNER_STOP.search(line):
            return [(start, end)]
        bare = _ENCLOSING.sub(" ", line) if not line.isascii() or _ENCLOSES.search(line) else line
        bare = bare if bare.isprintable() else _WIDE_SPACE.sub(" ", bare)
        if len(pieces := sentencex.segment(language, bare)) == 1:
            return [(start, end)]
        cuts = [
            opening.start() if (opening := _OPENS_NEXT.match(line, 0, cut)) else cut
            for cut in accumulate(map(len, pieces[:-1]))
            if not _GOES_ON.match(line, cut)
        ]
        return pairwise([start, *(start + cut for cut in cuts), end])

    def fitting(self, start: int, end: int, fits: Callable[[int, int], bool]) -> Iterator[Range]:
        """The stretch without its edges, and in halves for as long as it does not fit."""
        start, end = self._trimmed(start, end)
        if not self.has_words(start, end):
            return
        if fits(start, end) or (cut := self._middle(start, end)) is None:
            yield start, end
        else:
            yield from self.fitting(start, cut, fits)
            yield from self.fitting(cut, end, fits)

    def _trimmed(self, start: int, end: int) -> Range:
        """Spaces, ornaments and what opens or closes elsewhere stay out of the model's way."""
        first, last = _stripped(self.shadow, start, end)
        quotes = _DOUBLE_QUOTE.findall(self.shadow, first, last)
        if len(quotes) == 1 and quotes[0] in (self.shadow[first], self.shadow[last - 1]):
            leads = self.shadow[first] == quotes[0]
            first, last = _stripped(self.shadow, first + leads, last - (not leads))
        for span in self.spans_in(first, last):
            partner = self._partners.get(span)
            if partner and self._is_at_hand(partner, start, end):
                first, last = min(first, partner.start), max(last, partner.end)
        return self._unwrapped(first, last) if self.syntax is not Syntax.GUESSED else (first, last)

    def _is_at_hand(self, tag: Span, start: int, end: int) -> bool:
        """A parser's tag just before a sentence is its own, since its words may move."""
        if tag.start < start and self.syntax is not Syntax.GUESSED:
            return bool(_BLANK.fullmatch(self.shadow, tag.start, start))
        return start <= tag.start and tag.end <= end

    def _unwrapped(self, start: int, end: int) -> Range:
        """Pairs around the whole of it need no model."""
        while (spans := self.spans_in(start, end)) and self._partners.get(spans[0]) == spans[-1]:
            if (spans[0].start, spans[-1].end) != (start, end):
                break
            start, end = _stripped(self.text, spans[0].end, spans[-1].start)
        return start, end

    def without_spaces(self, start: int, end: int) -> Range:
        return _stripped(self.text, start, end)

    def _middle(self, start: int, end: int) -> int | None:
        """The best place to cut: a clause near the middle, or else any word, or any character."""
        quarter, middle = (end - start) // 4, (start + end) // 2
        for pattern, margin in zip([*_CUTS, _CUTS[-1]], [*[quarter] * 4, 0], strict=True):
            matches = pattern.finditer(self.shadow, start + margin, end - margin)
            cuts = [each.start() for each in matches if start < each.start() < end]
            if cuts := [cut for cut in cuts if not self._inside_span(cut)]:
                return min(cuts, key=lambda cut: abs(cut - middle))
        return None

    def _inside_span(self, place: int) -> bool:
        before = bisect_left(self._starts, place) - 1
        return before >= 0 and place < self._spans[before].end


def _stripped(text: str, start: int, end: int) -> Range:
    stretch = text[start:end]
    first = end - len(stretch.lstrip())
    return first, first + len(stretch.strip())


def _filler(span: Span) -> str:
    length = span.end - span.start
    if span.role in WORDS:
        return "X".ljust(length, "x")
    return ("\n" if span.role is Role.BREAK else " ") * length
