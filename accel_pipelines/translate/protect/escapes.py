"""Characters that a text spells in another way, such as `&apos;` and `\\'`."""

import html
import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from html.entities import html5
from itertools import accumulate
from types import MappingProxyType
from typing import NamedTuple

import regex

from accel_pipelines.translate.protect.spans import Role, Span, gaps

_ESCAPE = regex.compile(
    r"&(?:amp;){0,3}(?P<entity>#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)"
    r"|(?P<json>(?i:\\ud[89ab][0-9a-f]{2})?\\u[0-9a-fA-F]{4})"
    r"""|\\{1,3}(?P<plain>['"/\u2019])"""
    r"|(?<=[\p{L}}])'(?P<plain>')(?=\p{L})"  # as in SQL and Java's messages
)
_CHARACTER = regex.compile(r"[^\p{Cs}\ufffd]")
_MARKUP = regex.compile(r"[<`]|[A-Z]:\\")
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_BOUND_WORDS = regex.compile(r"(?<!\S)(\S++)\xa0(?=(\w++|\S))")
_SPACE_BETWEEN_WORDS = regex.compile(r"(?<=[\w,]) (?=\w)")


class Replacement(NamedTuple):
    start: int
    end: int
    text: str


def escapes(text: str, spans: Iterable[Span]) -> Iterator[Replacement]:
    """Within a tag, code or a path, an escape is part of the syntax."""
    if "&" not in text and "\\" not in text and "''" not in text:
        return
    markup = [span for span in spans if span.role is Role.BREAK or _MARKUP.match(span.output)]
    for start, end in gaps(markup, 0, len(text)):
        while match := _ESCAPE.search(text, start, end):
            found = _replacement(match)
            yield from filter(None, [found])
            start = found.end if found else match.end()


def _replacement(match: regex.Match) -> Replacement | None:
    if match["json"]:
        character = json.loads(f'"{match[0].replace("U", "u")}"')
    elif match["plain"]:
        character = match["plain"]
    elif (name := match["entity"]) in html5 or name[0] == "#":
        character = html.unescape(f"&{name}")
    elif match[0].startswith("&amp;"):  # A word follows it, as in "R&amp;D;".
        return Replacement(match.start(), match.start() + len("&amp;"), "&")
    else:
        return None
    is_one = _CHARACTER.fullmatch(character)
    return Replacement(match.start(), match.end(), character) if is_one else None


class PlainText:
    """A text as its reader sees it, and the way back to how it was written."""

    _starts: Sequence[int] = ()  # of the replacements, in the plain text
    _shifts: Sequence[int] = (0,)
    _spellings: Mapping[int, str] = MappingProxyType({})

    def __init__(self, written: str, replacements: Sequence[Replacement]) -> None:
        self._written = self.text = written
        if not replacements:
            return
        starts, growth, spellings = list[int](), list[int](), dict[int, str]()
        parts, place, length = [], 0, 0
        for start, end, text in sorted(replacements):
            if start < place:
                continue
            starts.append(length := length + start - place)
            growth.append(end - start - len(text))
            parts += [written[place:start], text]
            place, length = end, length + len(text)
            # Letters need no escape, and a wrapped line's break is no spelling of a space.
            if len(text) == 1 and text != " " and not text.isalnum():
                spellings.setdefault(ord(text), written[start:end])
        self.text = "".join([*parts, written[place:]])
        self._starts, self._shifts, self._spellings = starts, [0, *accumulate(growth)], spellings

    def written_place(self, place: int) -> int:
        return place + self._shifts[bisect_left(self._starts, place)]

    def plain_place(self, written_place: int) -> int:
        return bisect_left(range(len(self.text)), written_place, key=self.written_place)

    def as_written(self, start: int, end: int) -> str:
        if not self._starts:
            return self._written[start:end]
        return self._written[self.written_place(start) : self.written_place(end)]

    def output_of(self, span: Span) -> str:
        is_kept = span.output == self.text[span.start : span.end]
        return self.as_written(span.start, span.end) if is_kept else self.escaped(span.output)

    def escaped(self, translation: str) -> str:
        """A sign that the source escapes is escaped in the same way."""
        return translation.translate(self._spellings) if self._spellings else translation

    def with_no_break_spaces(self, translation: str, stretches: Iterable[str]) -> str:
        """Models write none. Each `&nbsp;` binds the same words again, or those in their place."""
        if ord(_NO_BREAK_SPACE) not in self._spellings:
            return translation
        source = " ".join(stretch.strip() for stretch in stretches)
        for bound in _BOUND_WORDS.finditer(source):
            spaces = [space.start() for space in _SPACE_BETWEEN_WORDS.finditer(translation)]
            ideal = len(translation) * bound.end(1) / len(source)
            if (same := translation.find(f"{bound[1]} {bound[2]}")) >= 0:
                spaces = [same + len(bound[1])]
            if spaces:
                _, at = min((abs(space - ideal), space) for space in spaces)
                translation = translation[:at] + _NO_BREAK_SPACE + translation[at + 1 :]
        return translation
