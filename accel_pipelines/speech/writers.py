"""A transcript as text, SRT, WebVTT or JSONL."""

import html
from collections.abc import Callable

from accel_pipelines.formats.base.json_text import on_one_line
from accel_pipelines.speech.cues import Cue, cues_of
from accel_pipelines.speech.segments import Word
from accel_pipelines.speech.transcript import Transcript, Utterance


def _times(cue: Cue, mark: str) -> str:
    def clock(seconds: float) -> str:
        minutes, rest = divmod(round(seconds * 1000), 60_000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}{mark}{rest % 1000:03}"

    return f"{clock(cue.start)} --> {clock(cue.end)}"


def _webvtt(transcript: Transcript) -> str:
    cues = cues_of(transcript)
    blocks = (f"{_times(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in cues)
    return "WEBVTT\n\n" + "".join(blocks)


def _srt(transcript: Transcript) -> str:
    cues = enumerate(cues_of(transcript), 1)
    return "".join(f"{number}\n{_times(cue, ',')}\n{cue.text}\n\n" for number, cue in cues)


def _timed(each: Utterance | Word) -> dict[str, object]:
    return {"start": round(each.start, 2), "end": round(each.end, 2), "text": each.text.strip()}


def _jsonl(transcript: Transcript) -> str:
    lines = []
    for each in transcript.utterances:
        row = _timed(each) | {"language": each.language}
        if each.channel:
            row["channel"] = each.channel
        if not transcript.is_translated:
            row["words"] = [_timed(word) | {"probability": word.probability} for word in each.words]
        lines.append(on_one_line(row) + "\n")
    return "".join(lines)


WRITERS: dict[str, Callable[[Transcript], str]] = {
    "text": lambda transcript: "".join(f"{each.text}\n" for each in transcript.utterances),
    "srt": _srt,
    "vtt": _webvtt,
    "jsonl": _jsonl,
}
