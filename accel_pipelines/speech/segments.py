"""What Whisper heard in a window, and its words' places in the recording."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from accel_pipelines.formats.subtitles.spreading import UNSPACED_GAP
from accel_pipelines.languages.scripts import UNSPACED
from accel_pipelines.speech.audio.windows import Window
from accel_pipelines.translate.checks.registry import LOW_CONFIDENCE, NO_SPEECH
from accel_pipelines.translate.checks.replies import weighted_length

_SMALL_KANA = "ぁぃぅぇぉっゃゅょァィゥェォッャュョー々"  # No line begins with one.
ENDS_A_SENTENCE = regex.compile(r"[\p{STerm}…][\p{QMark})]*$")
_BEGINS_A_WORD = regex.compile(rf"\s|(?![\p{{M}}{_SMALL_KANA}])[{UNSPACED}]")
_GAP = regex.compile(rf"(?= [^?!:;»])|{UNSPACED_GAP}")
LONG_PAUSE = 1.2  # seconds
_LONGEST_PHRASE, _FASTEST_SPEECH = 8, 25  # seconds; characters in a second
_LONGEST_WORD, _SLOWEST_LETTER = 0.8, 0.12  # seconds, and more of them for each letter
_UNVOICED, _DETECTED_AFTER = 0.3, 0.1  # seconds: the most in a word; the detector's delay


class Word(NamedTuple):
    start: float  # in seconds
    end: float
    text: str  # with any space before it
    probability: float | None = None


class Segment(NamedTuple):
    """It is stored as JSON. Version 1 has only the first five fields."""

    start: float
    end: float
    text: str
    language: str
    verdict: str | None
    words: Sequence[Word] = ()
    language_probability: float = 1.0
    rival_probability: float = 0.0  # of another language, in some part of its window


def segments_from(stored: str) -> list[Segment]:
    found = (Segment(*each) for each in json.loads(stored))
    return [each._replace(words=[Word(*word) for word in each.words]) for each in found]


class Token(NamedTuple):
    number: int
    start: float
    end: float
    probability: float


def words_of(tokens: Sequence[Token], decode: Callable[[list[int]], str]) -> list[Word]:
    """Punctuation joins a word, but takes none of its time, since it holds the pause."""
    groups: list[list[tuple[str, Sequence[Token]]]] = []
    for text, own in _characters(tokens, decode):
        has_letters = bool(groups) and any(_is_spoken(each) for each, _ in groups[-1])
        if not groups or (has_letters and _BEGINS_A_WORD.match(text) and text not in " ? ! : ; »"):
            groups.append([])
        groups[-1].append((text, own))
    words = []
    for group in groups:
        spoken = [each for each in group if _is_spoken(each[0])] or group
        own = [token for _, some in spoken for token in some]
        probability = sum(token.probability for token in own) / len(own)
        text = regex.sub(r"\s+", " ", "".join(text for text, _ in group))
        words.append(Word(own[0].start, own[-1].end, text, round(probability, 3)))
    return [each for each in words if each.text.strip()]


def _is_spoken(text: str) -> bool:
    return any(map(str.isalnum, text))


def _characters(
    tokens: Sequence[Token], decode: Callable[[list[int]], str]
) -> Iterator[tuple[str, Sequence[Token]]]:
    """A token may end within a character's bytes."""
    first = 0
    for last in range(1, len(tokens) + 1):
        text = decode([token.number for token in tokens[first:last]])
        if not text.endswith("\ufffd") or last == len(tokens):
            yield text, tokens[first:last]
            first = last


def shared_by_length(text: str, start: float, end: float) -> list[Word]:
    """For a text whose words have no times of their own."""
    texts = _GAP.split(text if regex.match(f"[{UNSPACED}]", text) else f" {text}")
    texts = [each for each in texts if each]
    edges = list(accumulate(map(weighted_length, texts), initial=0.0))
    times = pairwise(start + (end - start) * edge / edges[-1] for edge in edges)
    return [Word(*own, each) for own, each in zip(times, texts, strict=True)]


def in_recording(segments: Sequence[Segment], window: Window) -> list[Segment]:
    """With the recording's times. Text for silence is made up, and that for padding is none."""
    found, earliest = [], 0
    if _is_a_short_phrase(segments, window):
        shared = shared_by_length(segments[0].text, 0, window.seconds)
        segments = [segments[0]._replace(verdict=LOW_CONFIDENCE, words=shared)]
    for each in segments:
        if not _is_spoken(each.text) or each.start >= window.seconds:
            continue
        at, start, end = window.placed(each.start, each.end)
        sounding = window.stretches[at].sounding(start, end)
        if each.verdict == NO_SPEECH or (sounding is None and len(window.stretches) == 1):
            start, end = (window.placed(own, own)[1] for own in each[:2])
            found.append(each._replace(start=start, end=end, verdict=NO_SPEECH, words=()))
            continue
        words = [] if each.words else shared_by_length(each.text, *(sounding or (start, end)))
        for word in each.words:
            earliest, start, end = window.placed(word.start, word.end, earliest)
            stretch = window.stretches[earliest]
            start, end = stretch.sounding(start, end) or (start, end)
            # A word's time takes in any pause before it, and any music.
            start = max(start, end - _LONGEST_WORD - _SLOWEST_LETTER * weighted_length(word.text))
            start = _onset(stretch.voiced_in(start, end + _DETECTED_AFTER / 2), start)
            words.append(word._replace(start=float(start), end=float(end)))
        words = _with_openings_joined(words)
        found.append(each._replace(start=words[0].start, end=words[-1].end, words=words))
    return found


def _onset(voiced: Sequence[float], start: float) -> float:
    """A word's start, or that of its voice if there is none for a while before."""
    onsets = (time for before, time in pairwise([start, *voiced]) if time - before > _UNVOICED)
    return max((time - _DETECTED_AFTER for time in onsets), default=start)


def _is_a_short_phrase(segments: Sequence[Segment], window: Window) -> bool:
    """In noise, one looks like what Whisper makes up, but the voice detector knows better."""
    if [each.verdict for each in segments] != [NO_SPEECH] or window.seconds > _LONGEST_PHRASE:
        return False
    is_sayable = 0 < len(segments[0].text) <= _FASTEST_SPEECH * window.seconds
    return is_sayable and all(each.is_sure for each in window.stretches)


def _with_openings_joined(words: Sequence[Word]) -> list[Word]:
    """Attention gives any sound before a sentence, such as music, to its first word."""
    found = list(words)
    for at, (word, following) in enumerate(pairwise(words)):
        opens = at == 0 or ENDS_A_SENTENCE.search(words[at - 1].text)
        if opens and word.text[-1].isalnum() and following.start - word.end > LONG_PAUSE:
            start = following.start - _SLOWEST_LETTER * weighted_length(word.text.strip()) / 2
            found[at] = word._replace(start=max(start, word.start), end=following.start)
    return found
