"""The cues of an SRT or WebVTT file. All but their text is kept as it was written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from webvtt.errors import MalformedCaptionError
from webvtt.models import Timestamp
from webvtt.srt import SRTCueBlock
from webvtt.vtt import WebVTTCueBlock

from accel_pipelines.jobs.formats.lines import LONGEST_RECORD, Line, Lines, too_large

_LIKE_TIMES = re.compile(
    r"\W*\d+[:.] ?\d[\d:., ]*[-\u2013\u2014 ]+>|\W*\d+:\d+:\d+[.,]\d+\W+\d+:\d+:\d+[.,]\d+"
)
_UNSEEN = " \t\u200e\u200f\ufeff"  # Files that were joined have a byte-order mark within.
_NO_CUES = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")


@dataclass(frozen=True)
class Block:
    """A cue, if it has times. Otherwise all of it is `head`."""

    head: list[Line]
    text: list[Line]
    tail: list[Line]
    times: tuple[int, int] | None = None  # in milliseconds
    problem: str | None = None

    @property
    def lines(self) -> list[Line]:
        return [*self.head, *self.text, *self.tail]


def blocks(lines: Lines, is_webvtt: bool) -> Iterator[Block]:
    for run in _runs(lines, is_webvtt):
        problem = lines.problem_in("".join(line.text for line in run))
        at = next((at for at, line in enumerate(run) if _is_timing(line)), None)
        times = None if at is None else _times(run[at].text.lstrip(_UNSEEN))
        if at is not None and times is None:
            problem = problem or f"starts a cue whose times cannot be read: {run[at].text!r:.80}"
        elif at is None and run[0].text.strip() and not _NO_CUES.match(run[0].text):
            problem = problem or "is not part of a cue, as no times come before it"
        if at is None or problem:
            yield Block(run, [], [], problem=problem)
            continue
        end = max(index for index, line in enumerate(run) if line.text.strip()) + 1
        yield Block(run[: at + 1], run[at + 1 : end], run[end:], times)


def _is_timing(line: Line) -> bool:
    return bool(_LIKE_TIMES.match(line.text))


def _times(text: str) -> tuple[int, int] | None:
    match = SRTCueBlock.CUE_TIMINGS_PATTERN.match(text)
    if not (match := match or WebVTTCueBlock.CUE_TIMINGS_PATTERN.match(text)):
        return None
    try:
        start, end = (Timestamp.from_string(each.replace(",", ".")) for each in match.groups())
    except MalformedCaptionError:
        return None
    return start.in_milliseconds(), end.in_milliseconds()


def _runs(lines: Lines, is_webvtt: bool) -> Iterator[list[Line]]:
    """The lines of each block. Players let a cue lack its empty line, and in SRT hold one."""
    run: list[Line] = []
    filled: list[int] = []  # the places of the lines with text
    size, timed = 0, False
    for line in lines:
        cut = None
        if _is_timing(line):
            label = run[filled[-1]].text.strip(_UNSEEN) if filled else ""
            is_name = is_webvtt and len(filled) == len(run) == 1 and not timed
            is_label = label.isdecimal() or (is_name and not label.startswith("WEBVTT"))
            cut = filled[-1] if is_label else len(run)
        elif line.text.strip() and run and not run[-1].text.strip():
            follows_times = timed and _is_timing(run[filled[-1]]) and run[-1].text
            cut = len(run) if not timed or (is_webvtt and not follows_times) else None
        if cut:
            yield run[:cut]
            run, size, timed = run[cut:], 0, False
            filled = [0] if run else []
        timed |= _is_timing(line)
        filled += [len(run)] * bool(line.text.strip())
        run.append(line)
        if (size := size + len(line.whole)) > LONGEST_RECORD:
            raise too_large(f"The block from line {run[0].number} of {lines.name}")
    if run:
        yield run
