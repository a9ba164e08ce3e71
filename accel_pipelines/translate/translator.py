"""The `Translator`, through which files, texts, the server and speech all reach a model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from functools import lru_cache, partial
from sqlite3 import Connection
from typing import TypeVar

from accel_pipelines.languages.codes import base_language
from accel_pipelines.languages.detection import other_language
from accel_pipelines.languages.scripts import has_letters
from accel_pipelines.translate.batching.executors import Executor, Models, ThreadedExecutor
from accel_pipelines.translate.batching.scheduler import TaskScheduler, Work
from accel_pipelines.translate.batching.sentence_cache import (
    SentenceCache,
    StoredOutputs,
    temporary_database,
)
from accel_pipelines.translate.checks.registry import (
    LOST_TAGS,
    NEAR_MATCH,
    OTHER_LANGUAGE,
    OTHER_SCRIPT,
    UNSUPPORTED,
)
from accel_pipelines.translate.detection import evidence_in
from accel_pipelines.translate.interfaces import (
    Journal,
    LanguageChoice,
    Memory,
    People,
    Provider,
    TextOptions,
)
from accel_pipelines.translate.near_matches import Match, fitted
from accel_pipelines.translate.placement.span_transfer import after_edit, carried
from accel_pipelines.translate.protect.tags import COUNT, Syntax, names_in, repaired
from accel_pipelines.translate.routing import Router
from accel_pipelines.translate.segment.layout import prose_of
from accel_pipelines.translate.segment.sentences import Range
from accel_pipelines.translate.tasks import TranslationTask, ready
from accel_pipelines.translate.text_translator import Known
from accel_pipelines.translate.units import INPUT, MODEL, PERSON, Flag, Translation, Unit

_SHORT, _USUAL_SHARE = 40, 0.1
_Result = TypeVar("_Result")


@lru_cache(16)
def _other_language(text: str, language: str) -> str | None:
    prose = prose_of(text)
    return other_language(prose, language) if has_letters(prose) else None


def by_person(text: str, translation: str, language: str | None) -> Translation:
    """With the spaces that its source has around it."""
    before, after = text[: len(text) - len(text.lstrip())], text[len(text.rstrip()) :]
    return Translation(before + translation + after, language=language, origin=PERSON)


def mended(found: Translation, text: str, syntax: Syntax) -> Translation:
    """With each of its source's tags."""
    if syntax is Syntax.GUESSED or found.text == text:
        return found
    may_lack = [COUNT] if found.origin == PERSON else []  # as in "one file"
    whole, flags = repaired(found.text, text, may_lack), list(found.flags)
    if not names_in(found.text, may_lack) == names_in(whole, may_lack) == names_in(text, may_lack):
        flags.append(Flag(LOST_TAGS, text, whole))
    return found._replace(text=whole, flags=flags)


def _with_all_tags(task: TranslationTask[Translation], unit: Unit) -> TranslationTask[Translation]:
    return mended((yield from task), unit.text, unit.syntax)


class Translator:
    """A text gets a person's translation if the memory has one, and else the right model's.

    Its methods make tasks, and `run` does many of them side by side.
    """

    def __init__(
        self,
        provider: Provider,
        languages: LanguageChoice,
        options: TextOptions,
        journal: Journal | None = None,
    ) -> None:
        self.router = Router(provider, languages, options, journal)
        self.options, self._journal = options, journal
        self._memory: Memory | None = None
        self.people: People | None = None  # the same, if it has any of their entries

    def using(self, memory: Memory | None) -> "Translator":
        """One with the same models. Each thread has a connection of its own to a memory."""
        other = copy(self)
        other._memory, other.people = memory, memory if memory and memory.revision else None
        return other

    def snapshot(self) -> "Translator":
        """For another process. Its tasks raise `LookupError` where they need more than it has."""
        other = copy(self)
        other.router, other._journal, other._memory = self.router.snapshot(), None, None
        return other

    @contextmanager
    def run(
        self,
        work: Work[_Result],
        executor: Callable[[Models], Executor] = ThreadedExecutor,
        cache: SentenceCache | None = None,
    ) -> Iterator[TaskScheduler[_Result]]:
        with ExitStack() as stack:
            cache = cache or stack.enter_context(self.cache())
            own = stack.enter_context(closing(executor(self.router.models)))
            yield TaskScheduler(work, own, cache)

    @contextmanager
    def cache(
        self, database: Connection | None = None, keeps_answers: bool = True
    ) -> Iterator[SentenceCache]:
        """A `database` keeps the sole model's answers beside those of others."""
        with ExitStack() as stack:
            if database is not None and self.router.sole is not None:
                table = StoredOutputs(database, self.router.scope_of(""))
            elif self._journal is not None:
                table = StoredOutputs(self._journal.database)
            else:
                table = StoredOutputs(stack.enter_context(closing(temporary_database())))
            if self._memory is not None and keeps_answers:
                yield self._memory.cache(table, self.router.scope_of)
            else:
                yield SentenceCache(table)

    def translate(
        self,
        text: str,
        target: str | None,
        shares: Mapping[str, float],
        syntax: Syntax = Syntax.GUESSED,
    ) -> TranslationTask[Translation]:
        return self.unit(Unit(None, text, syntax=syntax), target, shares)

    def unit(
        self, unit: Unit, target: str | None, shares: Mapping[str, float]
    ) -> TranslationTask[Translation]:
        """`target` is for a unit that names none. `shares` are the languages' in its file."""
        if unit.existing is not None:
            return ready(Translation(unit.existing, origin=INPUT))
        task = self._translate(unit, unit.target or target, shares)
        return task if unit.syntax is Syntax.GUESSED else _with_all_tags(task, unit)

    def _translate(
        self, unit: Unit, target: str | None, shares: Mapping[str, float]
    ) -> TranslationTask[Translation]:
        text, syntax = unit.text, unit.syntax
        router, language = self.router, self.router.language_of_source(target)
        if target and (own := self._by_person(unit, language, target, shares)):
            return by_person(text, own, language)

        source, flags = router.source, []
        if router.detects:
            if (evidence := evidence_in(text)) is None:
                return Translation(text)
            language = evidence.language(shares)
            source = router.variety_of(text, language, target)
        if router.is_copied(source, target):
            if (converted := router.converted(text, syntax, source, target)) is not None:
                return Translation(converted, language=language)
            if router.lacks_script(source, target) and has_letters(text):
                flags.append(Flag(OTHER_SCRIPT, text, text))
            return Translation(text, flags, language=language)
        if (translator := router.between(source, target, shares)) is None:
            flag = Flag(UNSUPPORTED, text, text, {"language": str(language)})
            return Translation(text, [flag], language=language)

        known = nearest = None
        if (people := self.people) and target:
            if near := self._near_match(unit, language, target, text):
                return by_person(text, near.text, language)._replace(flags=near.flags, origin=MODEL)
            known = partial(self._known, unit, language, target)

            def nearest(own: str, count: int) -> list[Match]:
                return people.nearest(own, language, target, count)

        is_checked = self.options.checks_language and not router.detects
        other = _other_language(text, language) if language and is_checked else None
        translation = yield from translator.translate(text, known, syntax, nearest)
        if other:
            flags.append(Flag(OTHER_LANGUAGE, text, translation.text, {"language": other}))
        return Translation(
            translation.text, [*translation.flags, *flags], translation.doubt, language
        )

    def carried(
        self, text: str, translation: Translation, target: str | None, ranges: Sequence[Range]
    ) -> TranslationTask[dict[Range, Range]]:
        """Where the translation has those ranges of its source, as far as that can be told."""
        by_model: tuple[str, Sequence[Range | None]] = text, ranges
        if translation.text != text and (own := self.router.used_for(translation.language, target)):
            by_model = yield from carried(own, text, ranges)
        found = (each and after_edit(by_model[0], translation.text, each) for each in by_model[1])
        return {old: new for old, new in zip(ranges, found, strict=True) if new}

    def _by_person(
        self, unit: Unit, language: str | None, target: str, shares: Mapping[str, float]
    ) -> str | None:
        if self.people is None:
            return None
        text = unit.text
        from_language = partial(self.people.translation, text, target=target, context=unit.context)
        if not (own := from_language(language)):
            return None
        if not self.router.detects or len(text) > _SHORT or not (evidence := evidence_in(text)):
            return own
        # A short text may be one of several languages, as "pain" is.
        usual = (each for each, share in shares.items() if share >= _USUAL_SHARE)
        return next(filter(None, map(from_language, (evidence.language(shares), *usual))), None)

    def _known(
        self, unit: Unit, language: str | None, target: str, sentence: str
    ) -> Translation | None:
        own = self.people and self.people.translation(sentence, language, target, unit.context)
        return Translation(own) if own else self._near_match(unit, language, target, sentence)

    def _near_match(
        self, unit: Unit, language: str | None, target: str, text: str
    ) -> Translation | None:
        """Of the unit, or of one of its sentences. It still counts as a machine's work."""
        if not (self.people and self.options.near_matches):
            return None
        for match in self.people.loose_matches(text, language, target, unit.context):
            protection, written = self.options.protection, base_language(target)
            if own := fitted(match, text, unit.syntax, protection, written):
                return Translation(own, [Flag(NEAR_MATCH, text, own, {"entry": match.source})])
        return None

    def is_corrected(self, unit: Unit, language: str | None, target: str, after: int) -> bool:
        """Whether people's translation of it, or of a sentence, is not that of revision `after`."""
        if (people := self.people) is None or people.revision <= after:
            return False

        def changed(text: str) -> Translation | None:
            has_changed = people.has_changed(text, language, target, unit.context, after)
            return Translation(text) if has_changed else None

        return self._has_any(changed, unit, language, target)

    def has_near_match(self, unit: Unit, language: str | None, target: str) -> bool:
        near = partial(self._near_match, unit, language, target)
        return self.options.near_matches and self._has_any(near, unit, language, target)

    def _has_any(self, known: Known, unit: Unit, language: str | None, target: str) -> bool:
        """For the unit, or for one of its sentences."""
        if known(unit.text) is not None:
            return True
        translator = self.router.used_for(language, target)
        return bool(translator and translator.has_known_sentence(unit.text, known, unit.syntax))
