"""The cues of an SRT or WebVTT file. All but their text is kept as it was written."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import regex

from accel_pipelines.formats.base.lines import LONGEST_RECORD, Line, Lines, too_large

_TIME = r"(?:(\d++):)?(\d{1,2}):(\d{1,2})(?:[,.](\d++))?(?![\d:.,])"
_TIMES = regex.compile(rf"\s*+{_TIME}\s*+-->\s*+{_TIME}")
_ARROW = r"[-\u2013\u2014 ]++>"
_START = r"[^\w<]*+"  # A word's time has angle brackets.
# What was meant as times, where a cue starts. Within a cue's text, it may be "10:30 -> we leave".
_LIKE_TIMES = regex.compile(rf"{_START}\d++[:.] ?\d[\d:., ]*+{_ARROW}")
_SURELY_TIMES = regex.compile(
    rf"{_START}(?:(?:\d++: ?){{1,2}}\d++[.,]\d[\d:., ]*+{_ARROW}(?! ?\p{{L}}++ )"
    rf"|\d++: ?\d++: ?\d[\d:., ]*+{_ARROW}\s*+\d"
    r"|\d++:\d++:\d++[.,]\d++\W++\d++:\d++:\d++[.,]\d)"
)
_UNSEEN = " \t\u200e\u200f\ufeff"  # Files that were joined have a byte-order mark within.
_NO_CUES = regex.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")


@dataclass(frozen=True)
class CueBlock:
    """A cue, if it has times. Otherwise all of it is `head`."""

    head: list[Line]
    text: list[Line]
    tail: list[Line]
    times: tuple[int, int] | None = None  # in milliseconds
    problem: str | None = None
    line_break: str | None = None  # within its text, if that is not the file's line end
    speaker: str = ""  # No sentence goes on from one to another.
    spellings: Mapping[str, str] = field(default_factory=dict)  # of characters in its text

    @property
    def lines(self) -> list[Line]:
        return [*self.head, *self.text, *self.tail]


def blocks(lines: Lines, is_webvtt: bool) -> Iterator[CueBlock]:
    for run, at in _runs(lines, is_webvtt):
        problem = lines.problem_in("".join(line.text for line in run))
        times = None if at is None else times_in(run[at].text.lstrip(_UNSEEN))
        if at is not None and times is None:
            problem = problem or f"starts a cue whose times cannot be read: {run[at].text!r:.80}"
        elif at is None and run[0].text.strip() and not _NO_CUES.match(run[0].text):
            problem = problem or "is not part of a cue, as no times come before it"
        if at is None or problem:
            yield CueBlock(run, [], [], problem=problem)
            continue
        end = max(index for index, line in enumerate(run) if line.text.strip()) + 1
        yield CueBlock(run[: at + 1], run[at + 1 : end], run[end:], times)


def times_in(text: str) -> tuple[int, int] | None:
    if not (match := _TIMES.match(text)):
        return None
    start, end = (_milliseconds(*match.groups("0")[at : at + 4]) for at in (0, 4))
    return None if start is None or end is None else (start, end)


def _milliseconds(hours: str, minutes: str, seconds: str, fraction: str) -> int | None:
    if len(hours) > 10 or len(fraction) > 3 or max(int(minutes), int(seconds)) > 59:
        return None
    whole = (int(hours) * 60 + int(minutes)) * 60 + int(seconds)
    return whole * 1000 + int(fraction.ljust(3, "0"))


def _runs(lines: Lines, is_webvtt: bool) -> Iterator[tuple[list[Line], int | None]]:
    """The lines of each block, and which has its times.

    Players let a cue lack its empty line, and in SRT hold one.
    """
    run: list[Line] = []
    filled: list[int] = []  # the places of the lines with text
    size, timing = 0, None
    for line in lines:
        cut, is_timing = None, _is_timing(line, run, timing)
        if is_timing:
            label = run[filled[-1]].text.strip(_UNSEEN) if filled else ""
            is_name = is_webvtt and len(filled) == len(run) == 1 and timing is None
            is_label = label.isdecimal() or (is_name and not label.startswith("WEBVTT"))
            cut = filled[-1] if is_label else len(run)
        elif line.text.strip() and run and not run[-1].text.strip():
            follows_times = timing is not None and filled[-1] == timing and run[-1].text
            cut = len(run) if timing is None or (is_webvtt and not follows_times) else None
        if cut:
            yield run[:cut], timing
            run, size, timing = run[cut:], 0, None
            filled = [0] if run else []
        if is_timing:
            timing = len(run)
        if line.text.strip():
            filled.append(len(run))
        run.append(line)
        if (size := size + len(line.whole)) > LONGEST_RECORD:
            raise too_large(f"The block from line {run[0].number} of {lines.name}")
    if run:
        yield run, timing


def _is_timing(line: Line, run: Sequence[Line], timing: int | None) -> bool:
    """`run` has the block's lines so far."""
    if _SURELY_TIMES.match(line.text):
        return True
    if timing is None:
        return bool(_LIKE_TIMES.match(line.text)) and not (run and _is_open_note(run))
    last = run[-1].text.strip(_UNSEEN)
    if last.isdecimal() and not run[-2].text.strip():
        return bool(_LIKE_TIMES.match(line.text))
    return not last and bool(_TIMES.match(line.text))


def _is_open_note(run: Sequence[Line]) -> bool:
    return run[0].text.startswith("NOTE") and bool(run[-1].text.strip())
