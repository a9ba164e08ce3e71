"""Subtitles. A sentence that runs over lines or cues is translated whole, and spread back."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, NamedTuple

import regex

from accel_pipelines.jobs.formats.cues import Block, blocks
from accel_pipelines.jobs.formats.lines import Line, Lines
from accel_pipelines.jobs.formats.records import Cell, Reading, Record, copied
from accel_pipelines.jobs.formats.spreading import spread
from accel_pipelines.jobs.text.scripts import LETTER, UNSPACED
from accel_pipelines.jobs.text.spans import WORDS, Role, marked_spans, partners

_LONGEST_PAUSE, _MOST_CUES = 3000, 8  # within one sentence; the pause is in milliseconds
_MARKS = regex.compile(r"(?:\s|[-\u2013\u2014](?!\d)|>>|&gt;&gt;)*")
_NEW_SPEAKER = regex.compile(r"[-\u2013\u2014♪♫]|>>|&gt;|<v\b")
_STANDS_ALONE = regex.compile(r"[\[(]|[\p{Lu} ]{2,20}:")  # as in "[music]" and "ANNA: Hello"
_ENDS = regex.compile(r"(?:[\p{STerm}…\]]|^\(.*\))[\p{QMark})]*$")
_GOES_ON = regex.compile(r"(?:\.\.\.|…)?\s*\p{Ll}")
_TITLE = regex.compile(r"\b(?:Mrs?|Ms|Dr|Prof|St)\.$")
_INITIALS = regex.compile(r"\b\p{L}\.\p{L}\.$")
_NO_SPACE = regex.compile(rf"[{UNSPACED}]{{2}}")


class _Styled(NamedTuple):
    """A line's text, between the tags and dashes that stay on that line."""

    line: Line
    before: str
    text: str
    after: str


def read_srt(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    return _read(Lines(stream, name, reading.encoding, True), False, reading.limit)


def read_webvtt(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    return _read(Lines(stream, name, reading.encoding, True), True, reading.limit)


def _read(lines: Lines, is_webvtt: bool, limit: int | None) -> Iterator[Record]:
    group: list[Block] = []
    count = 0
    for block in blocks(lines, is_webvtt):
        if block.lines[0].number == 1:
            yield copied(lines.mark, 1)
        if count == limit:
            break
        if group and not (len(group) < _MOST_CUES and _runs_on(group[-1], block)):
            yield _record(group, count)
            group = []
        count += bool(block.times or block.problem)
        if block.times:
            group.append(block)
        else:
            text = "".join(line.whole for line in block.head)
            yield copied(
                text, block.head[0].number, count if block.problem else None, block.problem
            )
    if group:
        yield _record(group, count)


def _styled(line: Line) -> _Styled:
    text = line.text
    spans = [span for span in marked_spans(text) if span.role not in WORDS]
    start, end = _MARKS.match(text).end(), len(text.rstrip())
    for span in spans:
        if span.start == start:
            start = _MARKS.match(text, span.end).end()
    for span in reversed(spans):
        if span.end == end and span.start >= start:
            end = len(text[: span.start].rstrip())
    for one, other in partners(spans).items():  # A pair around some words moves with them.
        if start <= one.start < end:
            start, end = min(start, other.start), max(end, other.end)
    end = max(start, end)
    return _Styled(line, text[:start], text[start:end], text[end:])


def _continues(one: _Styled, other: _Styled) -> bool:
    if not LETTER.search(one.text + other.text) or not one.text or not other.text:
        return False
    if _NEW_SPEAKER.search(other.before) and not _same_voice(one, other):
        return False
    if _STANDS_ALONE.match(other.text):
        return False
    if one.text.endswith(("...", "…")) or _INITIALS.search(one.text):
        return bool(_GOES_ON.match(other.text))
    return not _ENDS.search(one.text) or bool(_TITLE.search(one.text))


def _same_voice(one: _Styled, other: _Styled) -> bool:
    return "<v" in other.before and one.before == other.before


def _runs_on(cue: Block, following: Block) -> bool:
    if not (cue.times and following.times and cue.text and following.text):
        return False
    # A time inside the text must stay in its own cue.
    inner = [span for each in (*cue.text, *following.text) for span in marked_spans(each.text)]
    has_times = any(span.role is Role.ORNAMENT and span.output[0] == "<" for span in inner)
    close = following.times[0] - cue.times[1] <= _LONGEST_PAUSE and following.times != cue.times
    return close and not has_times and _continues(_styled(cue.text[-1]), _styled(following.text[0]))


def _record(cues: Sequence[Block], last: int) -> Record:
    runs: list[list[_Styled]] = []
    for styled in (_styled(line) for cue in cues for line in cue.text):
        if runs and _continues(runs[-1][-1], styled):
            runs[-1].append(styled)
        else:
            runs.append([styled])
    content = "\n".join(line.text for cue in cues for line in (*cue.head, *cue.text))
    cells = [Cell(None, _joined(run)) for run in runs]
    render, first = partial(_render, cues, runs), last - len(cues) + 1
    return Record(cues[0].head[0].number, first, content, render, cells, rows=len(cues))


def _joined(run: Sequence[_Styled]) -> str:
    text = run[0].text
    for styled in run[1:]:
        text += " " * (not _NO_SPACE.match(text[-1] + styled.text[0])) + styled.text
    return text


def _render(
    cues: Sequence[Block], runs: Sequence[Sequence[_Styled]], translations: Sequence[str]
) -> str:
    cue_of = {line: index for index, cue in enumerate(cues) for line in cue.text}
    written: list[list[Line]] = [[] for _ in cues]
    for run, translation in zip(runs, translations, strict=True):
        parts, shown = spread(translation, [styled.text for styled in run]), ""
        for (line, before, source, after), part in zip(run, parts, strict=True):
            own = written[cue_of[line]]
            if source and not part and own:  # An empty line would end the cue.
                own[-1] = own[-1]._replace(text=own[-1].text + before + after, ending=line.ending)
            else:  # With too few words for its cues, the last stay on the screen.
                shown = part or shown or source
                own.append(line._replace(text=before + shown + after))
    return "".join(
        line.whole
        for cue, text in zip(cues, written, strict=True)
        for line in (*cue.head, *text, *cue.tail)
    )
