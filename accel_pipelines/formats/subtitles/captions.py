"""A line of a cue: its words, the styling around them, and what it repeats of the cue before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import regex

from accel_pipelines.formats.base.lines import Line
from accel_pipelines.formats.subtitles.spreading import WordTags, with_word_tags
from accel_pipelines.languages.scripts import LETTER, UNSPACED, space_between
from accel_pipelines.translate.protect.spans import WORDS, marked_spans, partners

_MARKS = regex.compile(r"(?:\s|[-\u2013\u2014](?!\d)|>>|&gt;&gt;|&(?:lrm|rlm|nbsp);)*+")
_TIME = r"<[\d:.]{5,20}>"
_WORD_TIME = regex.compile(rf"{_TIME}|\{{\\[kK][fo]?\d++\}}")
_TAG = rf"{_TIME}|</?(?:[cibuv]|font|lang|ruby|rt)\b[^<>]*+>|\{{\\[^{{}}]++\}}"
_TAGS = regex.compile(rf"(?<!\s)\s*+(?:(?:{_TAG})\s*+)++|(?:(?:{_TAG})\s*+)++")
_FIRST_SPACE = regex.compile(rf"((?:{_TAG})*+)(\s*+)(.*)")
_BETWEEN_TAGS = regex.compile(r"(?<=[>}])\s++")
_NEXT_WORD = regex.compile(rf" |[{UNSPACED}]")
_MOST_REPEATED_LINES, _MOST_PHRASES = 8, 100
_BARE_AMPERSAND = r"&(?!#\d++;|#[xX][\da-fA-F]++;|[A-Za-z][A-Za-z\d]*+;)"
_SPECIAL_IN_WEBVTT = regex.compile(rf"(?P<tag><[^\s<>][^<>]*+>)|<|{_BARE_AMPERSAND}|(?<=--)>")
_WEBVTT_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


@dataclass(eq=False)
class Phrase:
    """Words that are translated once, however many cues show them.

    Records are rendered in order, so a repeat finds the translation here.
    """

    text: str
    before: str = ""  # the tags and dashes that start its line
    translation: str = ""  # its share of its sentence's
    substitute: str = ""  # for a cue that would be left empty


@dataclass(frozen=True)
class Caption:
    line: Line
    before: str
    text: str
    after: str
    word_tags: Sequence[WordTags]  # They stay on this line, and the model does not see them.
    phrases: Sequence[Phrase]
    repeated: int = 0  # of the phrases

    @property
    def new_phrases(self) -> Sequence[Phrase]:
        return self.phrases[self.repeated :]

    def translated(self, may_be_empty: bool) -> str:
        text = joined([phrase.translation for phrase in self.phrases])
        if not text and not may_be_empty:
            text = self.phrases[-1].substitute
        if self.repeated and self.text != joined([phrase.text for phrase in self.phrases]):
            text = _without_tags(text)[0]  # The repeat has a styling of its own.
        return with_word_tags(text, self.word_tags) if self.word_tags else text


def joined(texts: Sequence[str]) -> str:
    filled = [text for text in texts if text]
    spaces = (space_between(one[-1], other[0]) for one, other in pairwise(filled))
    return "".join(map(str.__add__, filled, [*spaces, ""]))


def captions(lines: Sequence[Line], previous: Sequence[Caption], touches: bool) -> list[Caption]:
    """Captions that scroll start with the last lines of the cue before, and may add to the last.

    `touches` says that no pause parts the two cues.
    """
    own, shown = list(map(_caption, lines)), [each for each in previous if each.text]
    filled = [at for at, each in enumerate(own) if each.text][:_MOST_REPEATED_LINES]
    words = [_without_tags(own[at].text)[0] for at in filled]
    earlier = [_without_tags(each.text)[0] for each in shown[-_MOST_REPEATED_LINES:]]
    for count in range(min(len(words), len(earlier)), 0, -1):
        last, line = earlier[-1], words[count - 1]
        has_grown = touches and line.startswith(last) and _NEXT_WORD.match(line, len(last))
        has_grown = has_grown and len(shown[-1].phrases) < _MOST_PHRASES
        if words[: count - 1] == earlier[-count:-1] and (line == last or has_grown):
            if LETTER.search(last):
                for at, original in zip(filled, shown[-count:], strict=False):
                    own[at] = _repeat(own[at], original)
            break
    return own


def escaped_for_webvtt(text: str, sources: Sequence[str]) -> str:
    """Only the tags that the source had are tags."""
    tags = {each["tag"] for source in sources for each in _SPECIAL_IN_WEBVTT.finditer(source)}

    def escaped(found: regex.Match) -> str:
        if not found["tag"]:
            return _WEBVTT_ESCAPES[found[0]]
        is_tag = found[0] in tags and not found[0].endswith("-->")
        return found[0] if is_tag else "&lt;" + _SPECIAL_IN_WEBVTT.sub(escaped, found[0][1:])

    return _SPECIAL_IN_WEBVTT.sub(escaped, text)


def _caption(line: Line) -> Caption:
    text = line.text
    spans = [span for span in marked_spans(text) if span.role not in WORDS]
    start, end = _MARKS.match(text).end(), len(text.rstrip())
    for span in spans:
        if span.start == start:
            start = _MARKS.match(text, span.end).end()
    for span in reversed(spans):
        if span.end == end and span.start >= start:
            end = span.start
            while end and text[end - 1].isspace():
                end -= 1
    is_timed = bool(_WORD_TIME.search(text, start, max(start, end)))
    for one, other in partners(spans).items():  # A pair around some words moves with them.
        if start <= one.start < end and not is_timed:
            start, end = min(start, other.start), max(end, other.end)
    end = max(start, end)
    words, tags = _without_tags(text[start:end]) if is_timed else (text[start:end], [])
    return Caption(line, text[:start], words, text[end:], tags, [Phrase(words, text[:start])])


def _repeat(caption: Caption, original: Caption) -> Caption:
    words, tags = _without_tags(caption.text)
    added = words[len(_without_tags(original.text)[0]) :].strip()
    phrases = [*original.phrases, *([Phrase(added)] if added else [])]
    if caption.text != joined([phrase.text for phrase in phrases]):
        caption = replace(caption, text=words, word_tags=caption.word_tags or tags)
    return replace(caption, phrases=phrases, repeated=len(original.phrases))


def _without_tags(text: str) -> tuple[str, list[WordTags]]:
    words, found, length, place = [], [], 0, 0
    for tags in _TAGS.finditer(text):
        before, space, after = _FIRST_SPACE.match(tags[0]).groups()
        length += tags.start() - place
        is_inner = bool(space) and tags.start() > 0 and tags.end() < len(text)
        words += [text[place : tags.start()], " " if is_inner else ""]
        found.append((length, before, _BETWEEN_TAGS.sub("", after)))
        length, place = length + is_inner, tags.end()
    whole = "".join([*words, text[place:]])
    return whole, [WordTags(at / max(len(whole), 1), *halves) for at, *halves in found]
