"""Tells a line break in wrapped prose from one in a list, an address or a heading."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, pairwise
from typing import NamedTuple

import regex

from accel_pipelines.common.splicing import spliced
from accel_pipelines.languages.scripts import ABBREVIATION, UNSPACED, space_between
from accel_pipelines.translate.protect.escapes import Replacement
from accel_pipelines.translate.protect.spans import gaps, marked_spans
from accel_pipelines.translate.segment.sentences import ITEM, Layout

_LINE = regex.compile(r"(?<![^\r\n])(?P<quote>[ >]*+)(?P<text>[^\r\n]*+)(?:\r\n?|\n|$)")
# A table's row, a heading or a rule.
_STANDS_ALONE = regex.compile(r"\||#{1,6} |[-=_*~]{3}|.*?(?:\p{Cc}| \| |\S {3,}\S)")
_FIELD = regex.compile(r"\p{Lu}[\w-]*+(?: [\w-]++)?: ")  # as in "Name: Ann"
_HARD_BREAK = regex.compile(r"(?r)  |\\")  # Markdown's
_ENDS = regex.compile(r"(?r)[\p{STerm}…][\p{QMark})\]*_\s]*+")
_ENDS_WITHIN = regex.compile(r"\p{Ll}{3}\p{STerm}\p{QMark}? +\p{QMark}?\p{Lu}")
_WORD = regex.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_NO_CAPITAL = regex.compile(r"(?<!\S)[\p{QMark}(]?[\p{Ll}\p{Lo}]|[" + UNSPACED + "]")
_BROKEN_WORD = regex.compile(r"(?r)(\p{L}++)[-\xad]")
_LETTERS = regex.compile(r"\p{L}*")
_ENGLISH_I = regex.compile(r"I(?:['\u2019]\w+)?")
_LINE_END = regex.compile(r"(?<! ) *+(?:\r\n?|\n)[ >]*+")
_PLACE_TO_BREAK = regex.compile(
    rf"(?<=\S) (?![\s:;!?»])|(?<=[{UNSPACED}、。\uff0c])(?=[{UNSPACED}])(?![\p{{M}}ー])"
)
_FULL, _HALF_FULL = 0.85, 0.5  # of the longest line, with the next word
_USUAL_WIDTHS = range(55, 101)
# After these, a sentence goes on even with a capital.
_LEADS_ON = {
    "en": "a an the of to in on at by for from with and or but that as than into is was are were "
    "my our your his their its when if because",
    "de": "der die das dem den des eine einem einen einer eines und oder von vom zum zur im am in "
    "für nach bei",
    "fr": "le la les un une de du des et ou à au aux en dans par pour sur avec que",
    "es": "el la los las un una de del y o a al en por para con que",
}


class _WrappedLine(NamedTuple):
    start: int
    end: int
    text: str  # with a plain word in each span's place
    depth: int  # of quoting, as in a mail
    is_broken_by_hand: bool


def soft_breaks(
    layout: Layout, language: str, is_word: Callable[[str], bool]
) -> Iterator[Replacement]:
    """The line breaks that only wrap a sentence, each with what stands for it."""
    leads_on = _LEADS_ON.get(language, "").split()
    for lines in _paragraphs(layout):
        paragraph = _WrappedLines([line.text for line in lines], leads_on, is_word)
        for pair in compress(pairwise(lines), paragraph.which_breaks_are_soft()):
            yield _joint(layout.text, *pair, is_word)


def rewrapped(source: str, translation: str) -> str:
    """A sentence is translated in one piece, and then gets its source's line breaks again."""
    if not (breaks := _LINE_END.findall(source)) or _LINE_END.search(translation):
        return translation
    lines, between = _LINE_END.split(source), gaps(marked_spans(translation), 0, len(translation))
    places = [
        found.span()
        for start, end in between
        for found in _PLACE_TO_BREAK.finditer(translation, start, min(end + 1, len(translation)))
        if found.end() <= end
    ]
    scale, splices = len(translation) / len(" ".join(lines)), []
    first, length = 0, -1
    for at, (line, written) in enumerate(zip(lines, breaks[: len(places)], strict=False)):
        length += len(line) + 1
        last = max(first, len(places) - (len(breaks) - at))  # The later breaks need places too.
        after = bisect_left(places, (length * scale,), first, last)
        near = {max(first, after - 1), after}
        _, best = min((abs(places[each][0] - length * scale), each) for each in near)
        splices.append((*places[best], written))
        first = best + 1
    return spliced(translation, splices)


def _paragraphs(layout: Layout) -> Iterator[list[_WrappedLine]]:
    """Runs of lines with nothing in their form that parts them."""
    run: list[_WrappedLine] = []
    for match in _LINE.finditer(layout.text):
        start, written = match.start("text"), match["text"]
        end = start + len(written.rstrip())
        shadow = layout.shadow[start:end].strip(" ")
        # A tag such as <p> or <br> is a line break in the shadow.
        is_broken = bool(_HARD_BREAK.match(written)) or shadow.endswith("\n")
        line = _WrappedLine(start, end, shadow.strip(), match["quote"].count(">"), is_broken)
        is_alone = not line.text or _STANDS_ALONE.match(written)
        if run and (is_alone or shadow.startswith("\n") or _starts_anew(run[-1], line)):
            yield run
            run = []
        if not is_alone:
            run.append(line)
    if run:
        yield run


def _starts_anew(previous: _WrappedLine, line: _WrappedLine) -> bool:
    is_item = bool(ITEM.match(line.text))
    return is_item or previous.is_broken_by_hand or previous.depth != line.depth


class _WrappedLines:
    """Break N follows line N."""

    def __init__(
        self, lines: Sequence[str], leads_on: Sequence[str], is_word: Callable[[str], bool]
    ) -> None:
        self._lines, self._leads_on, self._is_word = lines, leads_on, is_word
        self._words = [_WORD.findall(line) for line in lines]
        self._small_words = [len(_NO_CAPITAL.findall(line)) for line in lines]
        self._width = max(map(len, lines))
        # The last line in which a sentence ends. In lists and addresses, none does.
        ends = [
            at for at, each in enumerate(lines) if _ENDS.match(each) or _ENDS_WITHIN.search(each)
        ]
        self._last_end = len(lines) - 1 if lines[-1].endswith(":") else max(ends, default=-1)

    def which_breaks_are_soft(self) -> list[bool]:
        """Some show it by their words. In such a paragraph, so is each after a full line."""
        breaks = range(len(self._lines) - 1)
        sure = [self._is_within_a_phrase(at) and self._shows_by_its_words(at) for at in breaks]
        if not any(sure):
            return sure
        last = max(compress(breaks, sure))
        soft: list[bool] = []
        for at in breaks:
            goes_on = at > 0 and soft[-1] and self._finishes_its_sentence(at)
            soft.append(sure[at] or goes_on or self._follows_a_full_line(at, is_inner=at < last))
        return soft

    def _fill(self, at: int) -> float:
        """Above 1, the next word had no room."""
        return (len(self._lines[at]) + 1 + len(self._words[at + 1][0])) / self._width

    def _goes_on(self, at: int) -> bool:
        return not _ENDS.match(self._lines[at]) or bool(ABBREVIATION.search(self._lines[at]))

    def _is_within_a_phrase(self, at: int) -> bool:
        line, words = self._lines[at], self._words[at]
        is_greeting = line.endswith(",") and len(words) <= 4 and self._small_words[at] <= 1
        is_apart = is_greeting or line.endswith(":") or _FIELD.match(self._lines[at + 1])
        return len(words) > 1 and self._goes_on(at) and not is_apart

    def _shows_by_its_words(self, at: int) -> bool:
        line, following = self._lines[at : at + 2]
        words, next_word, fill = self._words[at], self._words[at + 1][0], self._fill(at)
        is_open = (words[-1].lower() if line.isupper() else words[-1]) in self._leads_on
        if _NO_CAPITAL.match(following) or _ENGLISH_I.fullmatch(next_word):
            is_sentence = not _NO_CAPITAL.match(self._lines[0]) and len(words) > 3 and fill > _FULL
            return at < self._last_end or is_open or is_sentence
        if is_open and fill > 1 and at + 2 == len(self._lines):
            return True
        if at >= self._last_end or fill < _HALF_FULL or not _is_running_text(following):
            return False
        if is_open or _ENDS_WITHIN.search(line):
            return True
        # After a heading, a sentence mostly starts with a common word, and in a line of its own.
        first = _LETTERS.match(next_word)[0].lower()
        if first in self._leads_on and not line.isupper():
            return False
        is_name = not self._is_word(first)
        has_more = at + 2 <= self._last_end and self._fill(at + 1) > 1 and self._goes_on(at + 1)
        is_wide = self._width in _USUAL_WIDTHS
        is_prose = self._small_words[at] > 1 or (is_wide and line.isupper())
        return fill > 1 and is_prose and (is_name or has_more or is_wide)

    def _finishes_its_sentence(self, at: int) -> bool:
        """For a break within a sentence that is known to be wrapped, perhaps unevenly."""
        following, will_end = self._lines[at + 1], at < self._last_end
        if not self._goes_on(at) or self._lines[at].endswith(":"):
            return False
        if _NO_CAPITAL.match(following):
            return will_end or self._words[at + 1][0] in self._leads_on
        is_prose = self._small_words[at] > 0 and _is_running_text(following)
        return will_end and is_prose and self._fill(at) > _HALF_FULL

    def _follows_a_full_line(self, at: int, is_inner: bool) -> bool:
        if not self._goes_on(at) or not (is_inner or at < self._last_end):
            return False
        is_running = _is_running_text(self._lines[at + 1])
        return self._fill(at) > (_FULL if is_running else 1) and (is_running or is_inner)


def _is_running_text(line: str) -> bool:
    """A line of an address has only names and numbers."""
    return bool(_NO_CAPITAL.search(line) or _ENDS.match(line) or len(line) > 30)


def _joint(
    text: str, line: _WrappedLine, following: _WrappedLine, is_word: Callable[[str], bool]
) -> Replacement:
    end, start = line.end, following.start
    if broken := _BROKEN_WORD.match(text, line.start, end):
        # The hyphen goes if the halves are one word, as in "inter-national" and not "well-known".
        drops_hyphen = is_word(broken[1] + _LETTERS.match(text, start)[0])
        return Replacement(end - drops_hyphen, start, "")
    return Replacement(end, start, space_between(text[end - 1], text[start]))
