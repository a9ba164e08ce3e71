"""A recording's cues, with what Whisper made up left out, and flags for all that is doubtful."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from accel_pipelines.jobs.speech.recognizer import Segment
from accel_pipelines.jobs.speech.verdicts import NO_SPEECH
from accel_pipelines.pipelines.replies import weighted_length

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
        for reason, run in groupby(segments, attrgetter("verdict")):
            own = list(run)
            text = " ".join(each.text for each in own)
            if reason == NO_SPEECH:
                self.flags.append(flag(reason, own[0].start, own[-1].end, text, None))
                continue
            self.cues += [Cue(each.start, each.end, each.text) for each in own]
            if reason is not None:
                self.flags.append(flag(reason, own[0].start, own[-1].end, None, text))

    def flag_gaps(self, seconds: float) -> None:
        """Whisper also passes over speech that it cannot make out."""
        known = [(each["start"], each["end"]) for each in self.flags] + [c[:2] for c in self.cues]
        edges = [(0.0, 0.0), *sorted(known), (seconds, seconds)]
        self.flags += [
            flag(NO_SPEECH, start, end, None, None)
            for (_, start), (end, _) in pairwise(edges)
            if end - start > _LONGEST_GAP or not known
        ]


def languages_in(windows: Sequence[Sequence[Segment]]) -> Counter[str]:
    """The length of each one's text."""
    lengths: Counter[str] = Counter()
    for each in chain.from_iterable(windows):
        if each.verdict != NO_SPEECH:
            lengths[each.language] += round(weighted_length(each.text))
    return lengths
