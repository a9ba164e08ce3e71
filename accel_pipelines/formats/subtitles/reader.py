"""Subtitles. A sentence that runs over lines or cues is translated whole, and spread back."""

import html
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import IO, NamedTuple

import regex

from accel_pipelines.formats.base.lines import Lines
from accel_pipelines.formats.base.records import END_OF_PLACE, ReadOptions, Record, copied
from accel_pipelines.formats.subtitles import substation
from accel_pipelines.formats.subtitles.captions import (
    Caption,
    Phrase,
    captions,
    escaped_for_webvtt,
    joined,
)
from accel_pipelines.formats.subtitles.cues import CueBlock, blocks
from accel_pipelines.formats.subtitles.line_length import within
from accel_pipelines.formats.subtitles.spreading import spread
from accel_pipelines.languages.scripts import LETTER, TITLE
from accel_pipelines.translate.units import Location, Unit

_LONGEST_PAUSE, _MOST_CUES = 3000, 8  # within one sentence; the pause is in milliseconds
_SHORTEST_PAUSE = 100
_MOST_REPEATS = 40  # cues with no new words, which do not count among the others
_NEW_SPEAKER = regex.compile(r"[-\u2013\u2014♪♫]|>>|&gt;|<v\b")
_STANDS_ALONE = regex.compile(r"[\[(]|[\p{Lu} ]{2,20}:")  # as in "[music]" and "ANNA: Hello"
_ENDS = regex.compile(r"(?:[\p{STerm}…\]]|^\(.*\))[\p{QMark})]*$")
_GOES_ON = regex.compile(r"(?:\.\.\.|…)?\s*\p{Ll}")
_INITIALS = regex.compile(r"\b\p{L}\.\p{L}\.$")


class _SourceCue(NamedTuple):
    block: CueBlock
    times: tuple[int, int]
    captions: Sequence[Caption]
    new_phrases: Sequence[Phrase]


class _Shown(NamedTuple):
    """Where a phrase first stands."""

    phrase: Phrase
    cue: int  # within its record
    line: int  # among that cue's `lines` with words
    lines: int
    is_alone: bool  # on that line


class _CueSyntax(NamedTuple):
    blocks: Callable[[Lines], Iterator[CueBlock]]
    escaped: Callable[[str, Sequence[str]], str]  # a translation, given its sources
    arrow: str = "-->"  # as a cue's text may have it


def _read(
    dialect: _CueSyntax, stream: IO[bytes], name: str, options: ReadOptions
) -> Iterator[Record]:
    lines = options.lines(stream, name, True)
    if options.is_output:
        return map(_as_written, dialect.blocks(lines))
    return _groups(lines, dialect, options)


read_srt = partial(_read, _CueSyntax(partial(blocks, is_webvtt=False), lambda text, _: text))
read_webvtt = partial(
    _read, _CueSyntax(partial(blocks, is_webvtt=True), escaped_for_webvtt, "--&gt;")
)
read_substation = partial(_read, _CueSyntax(substation.blocks, substation.escaped))
read_substation_without_drawings = partial(
    _read, _CueSyntax(partial(substation.blocks, skips_drawings=True), substation.escaped)
)


def _as_written(block: CueBlock) -> Record:
    """An output's sentences may end elsewhere than its source's, so it is read cue by cue."""
    line = block.head[0].number
    if not block.times:
        text = "\n".join(each.text for each in block.head)
        return copied(text, line, line if block.problem else None, block.problem)
    own = captions(block.text, (), False)
    styling = "".join(each.before + each.after for each in own).split()
    frame = repr([block.times, block.head[-1].text.split()[3:], styling])
    units = [Unit(None, each.text) for each in own if each.text]
    return Record(line, None, frame, "".join, units, frame=frame, identity=repr(block.times))


def _groups(lines: Lines, dialect: _CueSyntax, options: ReadOptions) -> Iterator[Record]:
    group: list[_SourceCue] = []
    count, cue, write = 0, None, partial(_render, dialect, options.max_line_length)
    for block in dialect.blocks(lines):
        if block.lines[0].number == 1:
            yield copied(lines.mark, 1)
        if count == options.limit:
            break
        if block.times:
            is_said_again = len(group) == 1 and _is_said_again(group[0], block, block.times)
            cue = _cue(block, block.times, None if is_said_again else cue)
        if group and not (block.times and cue and _runs_on(group, cue)):
            yield _record(group, count, write)
            group = []
        count += bool(block.times or block.problem)
        if block.times and cue:
            group.append(cue)
        else:
            text = "".join(line.whole for line in block.head)
            yield copied(
                text, block.head[0].number, count if block.problem else None, block.problem
            )
    if group:
        yield _record(group, count, write)


def _cue(block: CueBlock, times: tuple[int, int], previous: _SourceCue | None) -> _SourceCue:
    touches = previous is not None and abs(times[0] - previous.times[1]) < _SHORTEST_PAUSE
    own = captions(block.text, previous.captions if previous else (), touches)
    return _SourceCue(block, times, own, [phrase for each in own for phrase in each.new_phrases])


def _is_said_again(last: _SourceCue, block: CueBlock, times: tuple[int, int]) -> bool:
    """A whole utterance that recurs is a text of its own, which a person may correct apart."""
    is_equal = [line.text for line in block.text] == [line.text for line in last.block.text]
    if not (is_equal and last.new_phrases) or any(each.repeated for each in last.captions):
        return False
    has_ended = bool(_ENDS.search(last.new_phrases[-1].text.rstrip()))
    return has_ended or times[0] - last.times[1] > _LONGEST_PAUSE


def _continues(one: Phrase, other: Phrase) -> bool:
    text, following = html.unescape(one.text).rstrip(), html.unescape(other.text)
    if not LETTER.search(text + following) or not text or not following:
        return False
    if _NEW_SPEAKER.search(other.before) and not _same_voice(one, other):
        return False
    if _STANDS_ALONE.match(following):
        return False
    if text.endswith(("...", "…")) or _INITIALS.search(text):
        return bool(_GOES_ON.match(following))
    return not _ENDS.search(text) or bool(TITLE.search(text))


def _same_voice(one: Phrase, other: Phrase) -> bool:
    return "<v" in other.before and one.before == other.before


def _runs_on(group: Sequence[_SourceCue], following: _SourceCue) -> bool:
    last, spoken = group[-1], [cue for cue in group if cue.new_phrases]
    if not spoken or not following.captions or following.times == last.times:
        return False
    if (
        following.times[0] - last.times[1] > _LONGEST_PAUSE
        or last.block.speaker != following.block.speaker
    ):
        return False
    if not following.new_phrases:
        return len(group) - len(spoken) < _MOST_REPEATS
    phrases = [phrase for phrase in following.new_phrases if phrase.text]
    goes_on = bool(phrases) and _continues(spoken[-1].new_phrases[-1], phrases[0])
    return goes_on and len(spoken) < _MOST_CUES


def _record(cues: Sequence[_SourceCue], last: int, write: Callable[..., str]) -> Record:
    runs: list[list[_Shown]] = []
    for shown in _new_phrases(cues):
        if runs and _continues(runs[-1][-1].phrase, shown.phrase):
            runs[-1].append(shown)
        else:
            runs.append([shown])
    content = "\n".join(line.text for cue in cues for line in (*cue.block.head, *cue.block.text))
    units = [
        Unit(None, joined([each.phrase.text for each in run]), places=_places(run)) for run in runs
    ]
    render, first = partial(write, cues, runs), last - len(cues) + 1
    return Record(
        cues[0].block.head[0].number, first, content, render, units, rows=len(cues),
        fields=lambda: [("times", cues[0].times)],
    )  # fmt: skip


def _new_phrases(cues: Sequence[_SourceCue]) -> Iterator[_Shown]:
    for row, cue in enumerate(cues):
        filled = [each for each in cue.captions if each.text]
        for line, caption in enumerate(filled):
            for phrase in filter(lambda each: each.text, caption.new_phrases):
                yield _Shown(phrase, row, line, len(filled), is_alone=not caption.repeated)


def _by_cue(run: Sequence[_Shown]) -> list[list[_Shown]]:
    return [list(own) for _, own in groupby(run, lambda each: each.cue)]


def _places(run: Sequence[_Shown]) -> list[Location]:
    """There are none if one of its lines has repeated words too."""
    return [
        Location(own[0].cue)
        if len(own) == own[0].lines
        else Location(own[0].cue, own[0].line, own[-1].line + 1, own[0].lines)
        for own in (_by_cue(run) if all(each.is_alone for each in run) else ())
    ]


def _shares(translation: str, run: Sequence[_Shown]) -> list[str]:
    """For each phrase. An edit of these very cues keeps the lines that a person gave it."""
    counts, (*parts, rest) = list(map(len, _by_cue(run))), translation.split(END_OF_PLACE)
    if rest or len(parts) != len(counts):
        whole = joined([line.strip() for line in translation.split("\n")])
        return spread(whole, [each.phrase.text for each in run])
    lines = (
        (part.split("\n", count - 1), count) for part, count in zip(parts, counts, strict=True)
    )
    return [line for own, count in lines for line in own + [""] * (count - len(own))]


def _render(
    dialect: _CueSyntax,
    longest_line: int | None,
    cues: Sequence[_SourceCue],
    runs: Sequence[Sequence[_Shown]],
    translations: Sequence[str],
) -> str:
    for run, translation in zip(runs, translations, strict=True):
        phrases, shown = [each.phrase for each in run], ""
        translation = dialect.escaped(translation, [phrase.text for phrase in phrases])
        for phrase, part in zip(phrases, _shares(translation, run), strict=True):
            # With too few words for its cues, the last stay on the screen.
            shown = part or shown or phrase.text
            phrase.translation, phrase.substitute = part, shown
    return "".join(_written(cue, dialect.arrow, longest_line) for cue in cues)


def _written(cue: _SourceCue, arrow: str, longest_line: int | None) -> str:
    block, texts, endings, has_words = cue.block, list[str](), list[str](), False
    line_break = block.line_break or block.head[-1].ending
    for caption in cue.captions:
        text = caption.before + caption.translated(may_be_empty=has_words) + caption.after
        if has_words and caption.text and not any(each.translation for each in caption.phrases):
            text = texts.pop() + text  # An empty line would end the cue, so its tags join the last.
            endings.pop()
        texts += text.split("\n")
        endings += [*[line_break] * text.count("\n"), caption.line.ending]
        has_words = has_words or bool(caption.text)
    if longest_line and (shorter := within(texts, longest_line)) != texts:
        texts, endings = shorter, [*[line_break] * (len(shorter) - 1), endings[-1]]
    text = "".join(map(str.__add__, texts, endings)).replace("-->", arrow)
    head, tail = ("".join(line.whole for line in own) for own in (block.head, block.tail))
    return head + text.translate(str.maketrans(dict(block.spellings))) + tail
