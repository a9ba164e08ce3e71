"""Whisper writes a window in one language, and may pass over speech. Where either seems to have
lost something, the window's halves are heard alone, and theirs, until the place is found."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from accel_pipelines.speech.audio.windows import Window
from accel_pipelines.speech.segments import Segment, Word
from accel_pipelines.speech.transcript import flag
from accel_pipelines.translate.checks.registry import NO_SPEECH, OTHER_LANGUAGE

_CLEAR, _RIVALLED, _SURELY_MIXED = 0.65, 0.45, 0.9  # languages' probabilities
_MISSED_SECONDS = 1.5  # of speech without a word
_UNLIKELY, _LONGEST_UNLIKELY = 0.3, 0.4  # a word's probability, and its seconds
# The detector's clear frames, of 32 ms. It takes some music for speech, but seldom clearly.
_IN_A_PHRASE, _IN_A_WORD = 20, 8


class Hearing(NamedTuple):
    window: Window
    segments: Sequence[Segment]  # with the recording's times
    flags: Sequence[dict[str, Any]] = ()

    @property
    def spoken(self) -> list[Segment]:
        return [each for each in self.segments if each.verdict != NO_SPEECH]

    @property
    def language(self) -> str | None:
        return self.spoken[0].language if self.spoken else None

    @property
    def clear_language(self) -> str | None:
        is_clear = self.spoken and self.spoken[0].language_probability >= _CLEAR
        return self.language if is_clear else None

    @property
    def may_be_mixed(self) -> bool:
        return any(each.rival_probability >= _RIVALLED for each in self.spoken)

    @property
    def missed(self) -> list[tuple[float, float]]:
        """The times in its stretches that have a voice, but no words."""
        times = [_surely_spoken(word) for each in self.spoken for word in each.words]
        gaps: list[tuple[float, float]] = []
        for stretch in self.window.stretches:
            own = [each for each in times if stretch.start <= each[0] <= stretch.end]
            ends, starts = (
                [stretch.start, *(e for _, e in own)],
                [*(s for s, _ in own), stretch.end],
            )
            gaps += (
                (start, end)
                for start, end in zip(ends, starts, strict=True)
                if end - start >= _MISSED_SECONDS
                and len(stretch.voiced_in(start, end)) >= _IN_A_PHRASE
            )
        return gaps

    @property
    def is_a_false_alarm(self) -> bool:
        """Whisper finds no speech, and the detector had its doubts."""
        own = self.window.stretches
        return not (self.spoken or any(x.is_sure or len(x.voiced) >= _IN_A_WORD for x in own))


def _surely_spoken(word: Word) -> tuple[float, float]:
    """The first word after speech that Whisper passed over is unlikely, and takes that in."""
    is_unlikely = word.probability is not None and word.probability < _UNLIKELY
    return max(word.start, word.end - _LONGEST_UNLIKELY) if is_unlikely else word.start, word.end


Hear = Callable[[Sequence[tuple[Window, str | None]]], list[Hearing]]  # each in a language, or any


class SecondHearing(NamedTuple):
    hear: Hear
    language: str | None  # as the user named it
    seeks_missed: bool = True  # speech

    def of(
        self, first: Hearing, before: str | None, after: str | None, so_far: Counter[str]
    ) -> list[Hearing]:
        """`before` and `after` are its neighbours' clear languages. `so_far` has the seconds of
        each language in the track, which decide for a part whose own is unclear."""
        searcher = self._replace(seeks_missed=self._may_lack_words(first))
        parts = searcher._parts(first, before, after)
        known = [before, *(each.clear_language for each in parts), after]
        usual = next((name for name, _ in so_far.most_common(1)), None)
        for at, part in enumerate(parts):
            near = (
                next(filter(None, known[at::-1]), None),
                next(filter(None, known[at + 2 :]), None),
            )
            likely = near[0] or near[1] or usual
            if part.spoken and not part.clear_language and part.language not in (*near, likely):
                parts[at] = self._again(part, likely) if likely else part
        return list(map(_flagged_if_mixed, parts))

    def _parts(self, whole: Hearing, before: str | None, after: str | None) -> list[Hearing]:
        language, missed = whole.language, self._missed_seconds(whole)
        is_settled = {before, after} <= {None, language} and not (missed or whole.may_be_mixed)
        if (language is None and not missed) or (is_settled and whole.clear_language):
            return [whole]
        if (halves := whole.window.halves(whole.may_be_mixed or missed > 0)) is None:
            return [whole]
        one, other = self.hear([(each, self.language) for each in halves])
        if is_settled and {one.clear_language, other.clear_language} <= {None, language}:
            return [whole]
        parts = self._parts(one, before, other.clear_language)
        parts += self._parts(other, one.clear_language, after)
        has_more = sum(map(self._missed_seconds, parts)) < missed - _MISSED_SECONDS / 2
        is_mixed = any(each.clear_language not in (None, language) for each in parts)
        return parts if has_more or is_mixed else [whole]

    def _may_lack_words(self, whole: Hearing) -> bool:
        """The detector takes music after speech for more of it. One window of the gaps shows that,
        where the halves would take several."""
        if not (whole.spoken and (gaps := whole.missed)):
            return True
        return bool(self.hear([(whole.window.parts(gaps), self.language)])[0].spoken)

    def _missed_seconds(self, hearing: Hearing) -> float:
        return sum(end - start for start, end in hearing.missed) * self.seeks_missed

    def _again(self, first: Hearing, language: str) -> Hearing:
        [second] = self.hear([(first.window, language)])
        texts = (" ".join(each.text for each in own.spoken) for own in (first, second))
        where = first.spoken[0].start, first.spoken[-1].end
        return second._replace(flags=[flag(OTHER_LANGUAGE, *where, *texts)])


def _flagged_if_mixed(part: Hearing) -> Hearing:
    """Some of it sounds like another language, and no cut has set that apart."""
    if part.flags or not any(each.rival_probability >= _SURELY_MIXED for each in part.spoken):
        return part
    where, text = (part.spoken[0].start, part.spoken[-1].end), (each.text for each in part.spoken)
    return part._replace(flags=[flag(OTHER_LANGUAGE, *where, None, " ".join(text))])
