"""Translates a request's texts or its file, as a job would. Each request has a thread.

Those meet in the engine's queues. A hang-up or a deadline sets a thread's stop signal.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from accel_pipelines.formats.base.records import Record
from accel_pipelines.formats.glossary import glossaries_from, glossary_files
from accel_pipelines.jobs.outputs import flags_of
from accel_pipelines.jobs.record_texts import RecordTexts, record_task
from accel_pipelines.languages.codes import LANGUAGE_FIELD
from accel_pipelines.languages.detection import labels_of
from accel_pipelines.memory.lookup import opened_memory
from accel_pipelines.server.limits import Refusal
from accel_pipelines.server.pairs import Pairs, unsupported
from accel_pipelines.server.uploads import ParsedUpload, parsed_html
from accel_pipelines.translate.batching.executors import InlineExecutor, Models
from accel_pipelines.translate.checks.registry import UNSUPPORTED
from accel_pipelines.translate.detection import Sample, evidence_in
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.interfaces import AUTO, LanguageChoice, TextOptions
from accel_pipelines.translate.model import Output, Query, TranslationModel
from accel_pipelines.translate.protect.protection import Protection
from accel_pipelines.translate.tasks import TranslationTask
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import Translation, Unit

_MOST_TRANSLATORS = 256
# How far a short text leans to a served source, and to the target, as a share in its file would.
_SOURCES_SHARE, _TARGETS_SHARE = 1.0, 0.25
_FEWEST_FOR_A_SAMPLE = 5
_Found = list[list[Translation]]  # by record, and then by unit


class _TextResult(NamedTuple):
    text: str
    flags: list[dict[str, Any]]
    detected: dict[str, Any] | None
    alternatives: list[str]


class Service:
    def __init__(
        self,
        pairs: Pairs,
        glossary: str | None,
        memory: str | None,
        split: bool,
        protect: Sequence[str] = (),
    ) -> None:
        """It translates with each model once, so that a wrong setting shows now."""
        self.pairs, self._memory = pairs, memory
        self._options = TextOptions(
            _glossaries(glossary, pairs.targets), split, Protection(protect)
        )
        self._translator_for = lru_cache(_MOST_TRANSLATORS)(self._new_translator)
        self._served_shares = _leaning([*pairs.sources, *pairs.targets], _SOURCES_SHARE)
        for source, target in pairs.tried_at_start:
            self._new_translator(source, *pairs.targets_of(source)[:2])
            self.texts(["Good morning."], source, target)

    def _new_translator(self, source: str | None, *targets: str) -> Translator:
        glossary = self._options.glossary_for(self.pairs.target_for(targets[0]))
        options = replace(self._options, glossaries={None: glossary})
        return Translator(self.pairs, LanguageChoice(source or AUTO, targets), options)

    def detections(
        self, text: str, shares: Mapping[str, float] | None = None
    ) -> list[dict[str, Any]]:
        """The likeliest first. A text without words has the first source, with no confidence."""
        evidence = evidence_in(text)
        shares = self._served_shares if shares is None else shares
        found = evidence.probabilities(shares) if evidence else {self.pairs.first[0]: 0.0}
        listed: dict[str, float] = defaultdict(float)
        for label, probability in found.items():
            listed[self.pairs.listed(label)] += probability
        ranked = sorted(listed.items(), key=lambda each: -each[1])
        return [{"confidence": round(100 * p, 1), "language": code} for code, p in ranked]

    def texts(
        self,
        texts: Sequence[str],
        source: str | None,
        target: str,
        is_html: bool = False,
        alternatives: int = 0,
    ) -> list[_TextResult]:
        if (pair := self.pairs.resolved(source, target)) is None:
            return [_TextResult(text, [], None, []) for text in texts]
        parts = [parsed_html(text, pair[1]) if is_html else _as_one_unit(text) for text in texts]
        records = [record for part in parts for record in part.records]
        shares = self._shares(records, *pair)

        def by_text(found: _Found) -> list[tuple[str, list[dict[str, Any]]]]:
            rest, results = iter(found), []
            for part in parts:
                own = list(islice(rest, len(part.records)))
                text = part.written(own).decode("utf-8-sig") if is_html else own[0][0].text
                results.append((text, [f.as_dict() for t in chain(*own) for f in t.flags]))
            return results

        ranks = map(by_text, self._translations(records, *pair, shares, alternatives))
        answers = []
        for part, ((text, flags), *others) in zip(parts, zip(*ranks, strict=True), strict=True):
            sound = {
                other: None for other, own in others if other != text and len(own) <= len(flags)
            }
            words = " ".join(unit.text for record in part.records for unit in record.units)
            detected = None if source else self.detections(words, shares)[0]
            answers.append(_TextResult(text, flags, detected, list(sound)[:alternatives]))
        return answers

    def file(
        self, read: Callable[[str], ParsedUpload], source: str | None, target: str
    ) -> tuple[bytes | None, list[dict[str, Any]], int]:
        """`read` takes the target. Returns any new file, its flags and its characters."""
        pair = self.pairs.resolved(source, target)
        parsed = read(pair[1] if pair else target)
        if pair is None:
            return None, [], 0
        [found] = self._translations(parsed.records, *pair, self._shares(parsed.records, *pair), 0)
        flags = [flag for own in zip(parsed.records, found, strict=True) for flag in flags_of(*own)]
        characters = sum(len(unit.text) for record in parsed.records for unit in record.units)
        return parsed.written(found), flags, characters

    def _shares(
        self, records: Sequence[Record], source: str | None, target: str
    ) -> dict[str, float]:
        if source is not None:
            return {}
        served = _leaning(list(self.pairs.sources_of(target)), _SOURCES_SHARE)
        shares = _leaning([target], _TARGETS_SHARE) | served
        units = [unit for record in records for unit in record.units]
        if len(units) < _FEWEST_FOR_A_SAMPLE:
            return shares
        sample = Sample(shares)
        for unit in units:
            sample.add(unit.text)
        return dict(sample.shares())

    def _translations(
        self,
        records: Sequence[Record],
        source: str | None,
        target: str,
        shares: Mapping[str, float],
        alternatives: int,
    ) -> list[_Found]:
        """The translations, and then those from each beam, which may be the same."""
        try:
            shared = self._translator_for(source, target)
        except ValueError as error:  # as when each of the pair's default models is broken
            raise Refusal(400, str(error)) from None

        def work(record: Record) -> tuple[TranslationTask[list[Translation]], int, int]:
            units = record.units
            own = RecordTexts(units, record.annotations, target, [shares] * len(units))
            return record_task(own, translator), len(record.content), record.rows

        def run(models: Models, is_best: bool) -> _Found:
            tasks, executor = map(work, records), InlineExecutor(models)
            with (
                translator.cache(keeps_answers=is_best) as cache,
                translator.run(tasks, lambda _: executor, cache) as scheduler,
            ):
                return list(scheduler.results())

        with opened_memory(self._memory) as memory:
            translator = shared.using(memory)
            ranks = [run(translator.router.models, True)]
            _refuse_if_no_model_fits(ranks[0], target)
            beams = _Beams(translator.router.models, alternatives + 1)
            for rank in range(alternatives + 1) if alternatives else ():
                beams.rank = rank
                ranks.append(run(beams, False))
        return ranks


def _as_one_unit(text: str) -> ParsedUpload:
    return ParsedUpload("text", [Record(None, None, text, "".join, [Unit(None, text)])])


def _leaning(languages: Sequence[str], share: float) -> dict[str, float]:
    return {label: share for each in languages for label in labels_of(each)[:1]}


def _refuse_if_no_model_fits(found: _Found, target: str) -> None:
    """A client that reads no flags would take its own text for a translation."""
    detected = [each for each in chain(*found) if each.language]
    if detected and all(any(f.reason == UNSUPPORTED for f in each.flags) for each in detected):
        raise unsupported(str(detected[0].language), target)


def _glossaries(name: str | None, targets: Sequence[str]) -> dict[str | None, Glossary]:
    """Of a server's many targets, only some may have a file."""
    if name is None or LANGUAGE_FIELD not in name:
        return glossaries_from(name, targets)
    files = zip(targets, glossary_files(name, targets), strict=True)
    own = [target for target, file in files if os.path.exists(file)]
    return {None: Glossary({}), **glossaries_from(name, own or targets)}


class _Beams(Models):
    """For other translations: the outputs of one `rank`, from one search for all ranks."""

    def __init__(self, models: Models, count: int) -> None:
        self._models, self._count, self.rank = models, count, 0
        self._found: dict[TranslationModel, dict[Query, list[Output]]] = {}

    def __missing__(self, pair: str) -> TranslationModel:
        """No copy would do, since the router may open further ones."""
        return self._models[pair]

    def _outputs(self, model: TranslationModel, queries: Sequence[Query]) -> list[Output]:
        found = self._found.setdefault(model, {})
        if new := [each for each in queries if each not in found]:
            found.update(zip(new, model.alternatives(new, self._count), strict=True))
        return [found[each][self.rank] for each in queries]
