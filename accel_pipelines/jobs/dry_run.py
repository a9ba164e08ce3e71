"""Counts a job's work, and times the model on a sample of it. The plan's state is a scratch one."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from accel_pipelines.common.resources import peak_megabytes
from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.estimate import Estimate
from accel_pipelines.jobs.plan import JobPlan
from accel_pipelines.jobs.progress import LONG_JOB, int8_advice
from accel_pipelines.jobs.report import Report
from accel_pipelines.jobs.run import open_translator
from accel_pipelines.jobs.survey import Survey
from accel_pipelines.providers.named import OneModel
from accel_pipelines.translate.batching.sentence_cache import SentenceCache
from accel_pipelines.translate.interfaces import Provider
from accel_pipelines.translate.protect.tags import Syntax
from accel_pipelines.translate.routing import Router, pair_name
from accel_pipelines.translate.tasks import Request, TranslationTask, ready
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import Translation, Unit

_MOST_TEXTS, _MOST_CHARACTERS = 10_000, 3_000_000  # that are split into sentences
_LONGEST_TIMED = 2000  # characters of one text
# A sample must fill the model's batches, unless that takes too long.
_ENOUGH_SECONDS, _ENOUGH_TEXTS, _MOST_SECONDS, _FIRST_TEXTS, _GROWTH = 10, 64, 45, 2, 8
_READINGS = 3  # of the input, with the writing counted as one
_RECORD_BYTES, _SENTENCE_BYTES = 66, 32  # in the state, beside the text


@dataclass
class _SampledText:
    unit: Unit
    target: str | None
    shares: Mapping[str, float]
    count: int = 0

    def task(self, translator: Translator) -> TranslationTask[Translation]:
        return translator.unit(self.unit, self.target, self.shares)

    def requests(self, translator: Translator) -> list[Request]:
        """The first try at each of its sentences."""
        return next(self.task(translator), [])


class _TextSample:
    """The texts whose hash is below a bound, which halves whenever there are too many. So a text is
    in it with all its repeats, or not at all."""

    def __init__(self) -> None:
        self._texts: dict[int, _SampledText] = {}
        self._held, self.scale = 0, 1
        self.characters = self.bytes = self.replaced_bytes = 0  # of all texts

    def add(self, survey: Survey, entry: Entry, unit: Unit) -> TranslationTask[Translation]:
        if unit.existing is None:
            text = unit.text.encode(errors="surrogatepass")
            self.characters, self.bytes = self.characters + len(unit.text), self.bytes + len(text)
            self.replaced_bytes += len(text) * (unit.target is None)
            key = xxh3_64_intdigest(text + str(entry.target_of(unit)).encode())
            if key * self.scale < 2**64:
                if key not in self._texts:
                    self._texts[key] = _SampledText(unit, entry.target, survey.shares(entry, unit))
                    self._held += len(unit.text)
                self._texts[key].count += 1
                self._thin_out()
        return ready(Translation(unit.text))

    def _thin_out(self) -> None:
        while len(self._texts) > (_MOST_TEXTS if self._held < _MOST_CHARACTERS else _ENOUGH_TEXTS):
            self.scale *= 2
            self._texts = {key: x for key, x in self._texts.items() if key * self.scale < 2**64}
            self._held = sum(len(each.unit.text) for each in self._texts.values())

    def shuffled(self) -> list[_SampledText]:
        return [self._texts[key] for key in sorted(self._texts)]


class _Counts(NamedTuple):
    sentences: int
    distinct: int
    new_characters: float  # of the distinct sentences that no memory has


class _Timing(NamedTuple):
    texts: int = 0
    seconds: float = 0  # for each character of a new sentence
    repeat_seconds: float = 0  # for each character of a text that needs no model
    growth: float = 1  # of a text's bytes


def dry_run_of(plan: JobPlan, survey: Survey, provider: Provider) -> Report:
    translator, sample, content = open_translator(plan, survey, provider), _TextSample(), 0
    for entry in survey.entries():
        content += len(entry.record.content) + 1
        carry, anew = plan.memory.carrying(entry, translator), partial(sample.add, survey, entry)
        for task in carry(anew) if carry else map(anew, entry.record.units):
            next(task, None)
    with translator.cache() as cache:
        counts, new_texts = _counted(sample, translator, cache)
        timing = _timed(new_texts, translator, cache)
    seconds = _READINGS * survey.seconds + counts.new_characters * timing.seconds
    seconds += max(sample.characters - counts.new_characters, 0) * timing.repeat_seconds

    translated, new_share = sample.bytes * timing.growth, counts.distinct / (counts.sentences or 1)
    state = translated * (1 + new_share) + counts.distinct * _SENTENCE_BYTES
    state += len(survey.records) * _RECORD_BYTES
    size = sum(each.source.stat().st_size for each in plan.inputs.documents if each.source)
    size = content if plan.options.shard or plan.options.limit else size
    compression = min(size / max(sample.bytes, 1), 1)
    output = size + (translated - sample.replaced_bytes) * compression
    peak = peak_megabytes()
    estimate = Estimate(
        counts.sentences, counts.sentences - counts.distinct, sample.scale == 1, timing.texts,
        seconds, round(peak * 2**20) if peak else None, round(output),
        round(state) if plan.paths.resumable else 0, _notes(plan, translator, seconds),
    )  # fmt: skip
    return Report(
        [],
        survey.rows or 0,
        passed_over=list(map(str, plan.paths.passed_over)),
        models=_models(provider, translator.router),
        up_to_date=plan.memory.up_to_date(),
        shard=str(plan.options.shard) if plan.options.shard else None,
        estimate=estimate,
        unit=plan.paths.unit,
    )


def _counted(
    sample: _TextSample, translator: Translator, cache: SentenceCache
) -> tuple[_Counts, list[_SampledText]]:
    """With the texts that need the model."""
    texts_with, new_requests = Counter[Request](), set[Request]()
    sentences, characters, new_texts = 0, 0, []
    for text in sample.shuffled():
        texts_with.update(set(requests := text.requests(translator)))
        sentences += text.count * len(requests)
        characters += text.count * len(text.unit.text)
        if unknown := {*requests} - cache.known(requests).keys():
            new_requests.update(unknown)
            new_texts.append(text)
    # A sentence that several of the sample's texts have is a common one, and stands for no others.
    weights = {each: sample.scale if count == 1 else 1 for each, count in texts_with.items()}
    sentences = round(sentences * sample.characters / (characters or 1))
    distinct = sum(weights.values())
    new = sum(weights[each] * each.size for each in new_requests)
    most = min(distinct, sentences)
    return _Counts(sentences, most, new * most / (distinct or 1)), new_texts


def _timed(texts: Sequence[_SampledText], translator: Translator, cache: SentenceCache) -> _Timing:
    """By ever larger samples, of which the last counts. The first also warms the model."""
    timing, first, count = _Timing(), 0, _FIRST_TEXTS
    while own := list(map(_shortened, texts[first : first + count])):
        requests = {each for text in own for each in text.requests(translator)}
        new = sum(each.size for each in requests - cache.known([*requests]).keys())
        (seconds, written), (again, _) = (_translated(own, translator, cache) for _ in range(2))
        sources = "".join(each.unit.text for each in own)
        if new and len(own) >= timing.texts:
            growth = written / len(sources.encode(errors="replace"))
            timing = _Timing(len(own), seconds / new, again / len(sources), growth)
        is_full = seconds >= _ENOUGH_SECONDS and count >= _ENOUGH_TEXTS
        if first and (is_full or seconds >= _MOST_SECONDS / 2):
            break
        each = max(seconds, 1e-3) / count
        wanted = max(1.5 * _ENOUGH_SECONDS / each, min(_ENOUGH_TEXTS, _MOST_SECONDS / each))
        first, count = first + count, max(min(round(wanted), _GROWTH * count), count + 1)
    return timing


def _shortened(text: _SampledText) -> _SampledText:
    """Where no tags would lose their partners."""
    unit = text.unit
    if len(unit.text) > _LONGEST_TIMED and unit.syntax is Syntax.GUESSED:
        unit = unit._replace(text=unit.text[:_LONGEST_TIMED])
    return _SampledText(unit, text.target, text.shares)


def _translated(
    texts: Sequence[_SampledText], translator: Translator, cache: SentenceCache
) -> tuple[float, int]:
    """The seconds, and the translations' bytes."""
    start = time.monotonic()
    work = ((each.task(translator), len(each.unit.text), 1) for each in texts)
    with translator.run(work, cache=cache) as scheduler:
        written = sum(len(each.text.encode(errors="replace")) for each in scheduler.results())
    return time.monotonic() - start, written


def _models(provider: Provider, router: Router) -> dict[str, list[str]]:
    if not isinstance(provider, OneModel):
        return router.chosen
    return {pair_name(x.source, x.target_name): [provider.name] for x in router.models.values()}


def _notes(plan: JobPlan, translator: Translator, seconds: float) -> list[str]:
    folder = plan.paths.work_folder
    notes = [
        plan.options.ray and "That is for this machine alone, without Ray.",
        folder and folder.exists() and f"The stopped job in {folder} has done a part of that.",
        seconds > LONG_JOB and int8_advice(translator.router.models.values()),
    ]
    return [each for each in notes if isinstance(each, str) and each]
