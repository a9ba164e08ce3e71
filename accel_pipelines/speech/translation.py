"""Translates a transcript by sentences, and lays each one's new words over its source's times."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter

import numpy as np

from accel_pipelines.languages.codes import short_code
from accel_pipelines.languages.conversion import Conversion, as_written_in, conversion_between
from accel_pipelines.speech.phrasing import SENTENCE, break_costs
from accel_pipelines.speech.segments import Word, shared_by_length
from accel_pipelines.speech.transcript import Transcript, Utterance, between_pauses, flag
from accel_pipelines.translate.batching.executors import InlineExecutor
from accel_pipelines.translate.checks.registry import UNSUPPORTED
from accel_pipelines.translate.translator import Translator

_LONGEST_PAUSE, _MOST_WORDS = 3.0, 60  # within one sentence


def conversion_for(spoken: Utterance, target: str) -> Conversion | None:
    """Whisper writes Chinese in either script, whichever was asked for."""
    return conversion_between(as_written_in(spoken.text, spoken.language), target)


def _converted(sentence: Utterance, target: str) -> Utterance:
    if (conversion := conversion_for(sentence, target)) is None:
        return sentence
    words = _laid_over(conversion(sentence.text), sentence.words)
    return sentence._replace(words=words, language=target)


def translated(
    transcript: Transcript,
    target: str,
    translator_from: Callable[[str], Translator],
    database: sqlite3.Connection,
) -> Transcript:
    """A model that lacks the main language raises. Any other language's text is kept."""
    result = Transcript(target, [], list(transcript.flags), is_translated=True)
    sentences = [each for run in transcript.by_speaker() for each in _sentences(run)]
    for language in dict.fromkeys(each.language for each in sentences):
        own, translator = [each for each in sentences if each.language == language], None
        try:
            if short_code(language) != short_code(target):
                translator = translator_from(language)
        except ValueError:
            if language == transcript.language:
                raise
            result.flags += (flag(UNSUPPORTED, x.start, x.end, *[x.text] * 2) for x in own)
        if translator is None:
            result.utterances += (_converted(each, target) for each in own)
            continue
        work = [(translator.translate(each.text, target, {}), len(each.text), 1) for each in own]
        with (
            translator.cache(database) as cache,
            translator.run(work, InlineExecutor, cache) as scheduler,
        ):
            for source, found in zip(own, scheduler.results(), strict=True):
                words = _laid_over(found.text.strip() or source.text, source.words)
                result.utterances.append(source._replace(words=words, language=target))
                times = source.start, source.end
                result.flags += (flag(x.reason, *times, x.source, x.output) for x in found.flags)
    result.utterances.sort(key=attrgetter("start"))
    return result


def _sentences(run: Utterance) -> Iterator[Utterance]:
    """Speech without punctuation is parted where that disturbs least."""
    for words in between_pauses(run.words, _LONGEST_PAUSE):
        costs, first = break_costs(words, run.language), 0
        while first < len(words):
            places = range(first + 1, min(first + _MOST_WORDS, len(words)) + 1)
            last = next((at for at in places if costs[at] == SENTENCE), None)
            last = last or min(places[len(places) // 2 :], key=costs.__getitem__)
            yield run._replace(words=words[first:last])
            first = last


def _laid_over(text: str, source: Sequence[Word]) -> list[Word]:
    """Evenly over the time in which the source is spoken, so that no word falls into a pause."""
    runs = [(words[0].start, words[-1].end) for words in between_pauses(source)]
    edges = list(accumulate((end - start for start, end in runs), initial=0.0))
    words = shared_by_length(" ".join(text.split()), 0, edges[-1])
    found: list[Word] = []
    owners = np.searchsorted(edges[1:-1], [(word.start + word.end) / 2 for word in words])
    for at, (start, end) in enumerate(runs):
        own = [word for word, owner in zip(words, owners, strict=True) if owner == at]
        marks = list(accumulate((word.end - word.start + 1e-9 for word in own), initial=0.0))
        times = pairwise(start + (end - start) * mark / (marks[-1] or 1) for mark in marks)
        found += (Word(*pair, word.text) for pair, word in zip(times, own, strict=True))
    return found
