"""A recording's words, with what Whisper made up left out, and flags for all that is doubtful."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import groupby
from operator import attrgetter
from statistics import fmean
from typing import Any, NamedTuple

from accel_pipelines.speech.segments import LONG_PAUSE, Segment, Word
from accel_pipelines.translate.checks.registry import NO_SPEECH
from accel_pipelines.translate.checks.replies import weighted_length

_ECHO, _FEWEST_ECHOED, _ECHOED_SHARE = 0.6, 3, 0.7  # seconds; words; of an utterance's
_SHORTEST_WORD = 0.1  # seconds
_LONGEST_GAP = 10  # seconds without text that draw no flag


class Utterance(NamedTuple):
    words: Sequence[Word]
    language: str
    channel: int | None = None

    @property
    def start(self) -> float:
        return self.words[0].start

    @property
    def end(self) -> float:
        return self.words[-1].end

    @property
    def text(self) -> str:
        return text_of(self.words)


def text_of(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words).strip()


def between_pauses(words: Sequence[Word], seconds: float = LONG_PAUSE) -> Iterator[Sequence[Word]]:
    first = 0
    for at in range(1, len(words) + 1):
        if at == len(words) or words[at].start - words[at - 1].end > seconds:
            yield words[first:at]
            first = at


def _without_echoes(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Of what two channels both hold at one time, the less sure reading goes."""
    if len({each.channel for each in utterances}) < 2:
        return list(utterances)
    words = sorted((w.start, at, w.text) for at, each in enumerate(utterances) for w in each.words)
    starts, dropped = [start for start, *_ in words], set[int]()

    def sureness(at: int) -> float:
        return fmean(word.probability or 0 for word in utterances[at].words)

    for at in sorted(range(len(utterances)), key=sureness):
        own = utterances[at]
        near = words[bisect(starts, own.start - _ECHO) : bisect(starts, own.end + _ECHO)]
        others = (
            x for _, of, x in near if utterances[of].channel != own.channel and of not in dropped
        )
        ours, theirs = ([_letters(x) for x in xs] for xs in ([w.text for w in own.words], others))
        same = sum(size for *_, size in SequenceMatcher(None, ours, theirs).get_matching_blocks())
        fewest = 1 if own.end - own.start < _SHORTEST_WORD else _FEWEST_ECHOED
        if same >= max(fewest, _ECHOED_SHARE * len(ours)):
            dropped.add(at)
    return [each for at, each in enumerate(utterances) if at not in dropped]


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))


def flag(reason: str, start: float, end: float, source: str | None, output: str | None) -> Any:
    times = {"start": round(start, 2), "end": round(end, 2)}
    return {**times, "source": source, "output": output, "reason": reason}


@dataclass
class Transcript:
    language: str | None = None  # that of most of its text
    utterances: list[Utterance] = field(default_factory=list)
    flags: list[dict[str, Any]] = field(default_factory=list)
    is_translated: bool = False  # If so its words' times are only shares of their sentence's.

    def add(
        self,
        segments: Sequence[Segment],
        channel: int | None = None,
        flags: Sequence[dict[str, Any]] = (),
        missed: Sequence[tuple[float, float]] = (),
    ) -> None:
        """One window's. `missed` are the times of its speech without words."""
        flags, made_up = list(flags), []
        for reason, run in groupby(segments, attrgetter("verdict")):
            own = list(run)
            text, times = " ".join(each.text for each in own), (own[0].start, own[-1].end)
            if reason == NO_SPEECH:
                made_up.append(times)
                flags.append(flag(reason, *times, text, None))
                continue
            for each in own:
                parts = between_pauses(each.words)
                self.utterances += (Utterance(words, each.language, channel) for words in parts)
            if reason is not None:
                flags.append(flag(reason, *times, None, text))
        for start, end in missed:
            if not any(first < end and start < last for first, last in made_up):
                flags.append(flag(NO_SPEECH, start, end, None, None))
        self.flags += [each | {"channel": channel} for each in flags] if channel else flags

    def finish(self, seconds: float, language: str | None) -> None:
        """A long time without text may hold speech that nothing could make out."""
        self.utterances = _without_echoes(sorted(self.utterances, key=attrgetter("start")))
        lengths: Counter[str] = Counter()
        for each in self.utterances:
            lengths[each.language] += round(weighted_length(each.text))
        self.language = next((name for name, _ in lengths.most_common(1)), language)
        known = [(each["start"], each["end"]) for each in self.flags]
        known += [(each.start, each.end) for each in self.utterances]
        reached = 0.0
        for start, end in [*sorted(known), (seconds, seconds)]:
            if start - reached > _LONGEST_GAP or not known:
                self.flags.append(flag(NO_SPEECH, reached, start, None, None))
            reached = max(reached, end)

    def by_speaker(self) -> Iterator[Utterance]:
        """Each channel's words, for as long as they keep to one language."""
        in_order = sorted(self.utterances, key=lambda each: each.channel or 0)
        for (language, channel), run in groupby(in_order, attrgetter("language", "channel")):
            yield Utterance([word for each in run for word in each.words], language, channel)
