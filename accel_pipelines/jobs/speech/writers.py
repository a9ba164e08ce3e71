"""A transcript as text, SRT, WebVTT or JSONL, with subtitles cut to a length that can be read."""

import html
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, count, pairwise

from accel_pipelines.jobs.formats.json_text import on_one_line
from accel_pipelines.jobs.formats.spreading import spread
from accel_pipelines.jobs.speech.transcript import Cue, Transcript

# The usual rules of broadcast subtitles: two lines, shown for one to seven seconds.
_LINE_WIDTH, _SHORTEST, _LONGEST = 42, 1.0, 7.0
_SLOWEST_SPEECH = 5  # columns in a second
_PART = "xx,"  # `spread` then makes equal parts, and prefers to cut at a pause.


def _width(text: str) -> int:
    marks = sum(unicodedata.category(each) == "Mn" for each in text)
    return len(text) - marks + sum(unicodedata.east_asian_width(each) in "WF" for each in text)


def _lines(text: str) -> list[str]:
    if _width(text) <= _LINE_WIDTH:
        return [text]
    choices = (list(filter(None, spread(text, [part] * 2))) for part in (_PART, _PART[:-1]))
    return min(choices, key=lambda lines: max(_LINE_WIDTH, *map(_width, lines)))


def _parted(cue: Cue) -> list[Cue]:
    """Whisper counts the pause before a segment to it, so one that is too slow starts later."""
    start = max(cue.start, cue.end - max(_LONGEST, _width(cue.text) / _SLOWEST_SPEECH))
    for number in count(1):
        parts = spread(cue.text, [_PART] * number)
        texts = [_lines(part) for part in parts if part]
        ends = list(accumulate((sum(map(_width, lines)) + 1 for lines in texts), initial=0))
        times = list(pairwise(start + (cue.end - start) * end / ends[-1] for end in ends))
        fits = all(len(_lines(line)) == 1 for own in texts for line in own)
        if not all(parts) or (fits and max(b - a for a, b in times) <= _LONGEST + 1e-6):
            break
    return [Cue(*own, "\n".join(lines)) for own, lines in zip(times, texts, strict=True)]


def readable(cues: Sequence[Cue]) -> Iterator[Cue]:
    parts = [part for cue in cues for part in _parted(cue)]
    for cue, following in pairwise([*parts, Cue(float("inf"), 0.0, "")]):
        yield cue._replace(end=max(cue.end, min(cue.start + _SHORTEST, following.start)))


def _times(cue: Cue, mark: str) -> str:
    def clock(seconds: float) -> str:
        minutes, rest = divmod(round(seconds * 1000), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}{mark}{rest % 1000:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"


def webvtt_of(cues: Sequence[Cue]) -> str:
    blocks = (f"{_times(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in cues)
    return "WEBVTT\n\n" + "".join(blocks)


def _srt(transcript: Transcript) -> str:
    cues = enumerate(readable(transcript.cues), 1)
    return "".join(f"{number}\n{_times(cue, ',')}\n{cue.text}\n\n" for number, cue in cues)


def _jsonl(transcript: Transcript) -> str:
    rows = (
        {"start": round(start, 2), "end": round(end, 2), "text": text}
        for start, end, text in transcript.cues
    )
    return "".join(on_one_line(row | {"language": transcript.language}) + "\n" for row in rows)


WRITERS: dict[str, Callable[[Transcript], str]] = {
    "text": lambda transcript: "".join(f"{cue.text}\n" for cue in transcript.cues),
    "srt": _srt,
    "vtt": lambda transcript: webvtt_of(list(readable(transcript.cues))),
    "jsonl": _jsonl,
}
