"""A recording's cues, with what Whisper made up left out, and flags for all that is doubtful."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from accel_pipelines.jobs.speech.recognizer import DOUBTFUL, Segment
from accel_pipelines.jobs.text.checks import loops
from accel_pipelines.pipelines.replies import weighted_length

# On music and noise, Whisper writes a stock phrase, or else words that it finds very unlikely.
_PHRASE_LENGTH, _NO_SPEECH, _SURE, _NONSENSE = 40, 0.5, -0.6, -1.5
_LONGEST_GAP = 10  # seconds without text that draw no flag


class Cue(NamedTuple):
    start: float  # in seconds
    end: float
    text: str


def flag(reason: str, start: float, end: float, source: str | None, output: str | None) -> Any:
    times = {"start": round(start, 2), "end": round(end, 2)}
    return {**times, "source": source, "output": output, "reason": reason}


@dataclass
class Transcript:
    language: str | None
    cues: list[Cue] = field(default_factory=list)
    flags: list[dict[str, Any]] = field(default_factory=list)

    def add(self, segments: Sequence[Segment]) -> None:
        """One window's."""
        for own, text, is_invented in _passes(segments):
            start, end = own[0].start, own[-1].end
            if is_invented:
                self.flags.append(flag("no_speech", start, end, text, None))
                continue
            self.cues += [Cue(each.start, each.end, each.text) for each in own]
            if loops(text):
                self.flags.append(flag("loop", start, end, None, text))
            elif own[0].confidence < DOUBTFUL:
                self.flags.append(flag("low_confidence", start, end, None, text))

    def flag_gaps(self, seconds: float) -> None:
        """Whisper also passes over speech that it cannot make out."""
        edges = [Cue(0.0, 0.0, ""), *self.cues, Cue(seconds, seconds, "")]
        self.flags += [
            flag("no_speech", one.end, other.start, None, None)
            for one, other in pairwise(edges)
            if other.start - one.end > _LONGEST_GAP or not self.cues
        ]


def languages_in(windows: Sequence[Sequence[Segment]]) -> Counter[str]:
    """The length of each one's text."""
    lengths: Counter[str] = Counter()
    for segments in windows:
        for own, text, is_invented in _passes(segments):
            lengths[own[0].language] += 0 if is_invented else weighted_length(text)
    return +lengths


def _passes(segments: Sequence[Segment]) -> Iterator[tuple[list[Segment], str, bool]]:
    """The segments of each search, their text, and whether that is invented."""
    scores = attrgetter("confidence", "no_speech", "is_silent")
    for (confidence, no_speech, is_silent), run in groupby(segments, scores):
        own = list(run)
        text = " ".join(each.text for each in own)
        is_phrase, is_quiet = weighted_length(text) <= _PHRASE_LENGTH, no_speech > _NO_SPEECH
        is_unsure = confidence < (_SURE if is_quiet else DOUBTFUL)
        is_invented = (is_phrase and is_unsure) or (is_quiet and loops(text))
        yield own, text, is_invented or is_silent or confidence < _NONSENSE
