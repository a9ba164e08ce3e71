"""Terms in several languages, of which each pair takes its own two."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from accel_pipelines.errors import warn
from accel_pipelines.jobs.text.glossary import Glossary
from accel_pipelines.languages.codes import fitting, short_code


class Names(NamedTuple):
    """What one language calls a concept."""

    read: Sequence[str]
    written: str | None  # None if all are deprecated


Concept = Mapping[str, Names]  # by language


class Termbase(Glossary):
    def __init__(
        self, name: str, concepts: Sequence[Concept], rows: Mapping[str, str | None] | None = None
    ) -> None:
        """`rows` is the file as a plain glossary, if it can be one: `it,es` may be no header."""
        super().__init__(rows or {})
        self._name, self._concepts = name, concepts
        self._languages = list(dict.fromkeys(each for concept in concepts for each in concept))
        self._pairs: dict[tuple[str | None, str | None], Glossary] = {}

    def description(self) -> list[object]:
        return super().description() or [sorted(each.items()) for each in self._concepts]

    def serves_several_targets(self) -> bool:
        return not self.terms or super().serves_several_targets()

    def without_heading(self, source: str | None, target: str | None) -> Glossary:
        if (source, target) not in self._pairs:  # A server asks for each request.
            self._pairs[source, target] = self._between(source, target)
        return self._pairs[source, target]

    def spoken_terms(self, language: str | None) -> list[str]:
        """Unless the language is known, those of all languages."""
        languages = self._named(language) or self._languages
        names = (own[each] for own in self._concepts for each in languages if each in own)
        return sorted(dict.fromkeys(term for each in names for term in each.read), key=str.islower)

    def _between(self, source: str | None, target: str | None) -> Glossary:
        sources, targets = self._named(source), self._named(target)
        if self.terms and not sources and not targets:
            return Glossary(self.terms)
        if len(self._languages) == 2:
            # A text in a third language may hold the terms too, and a model may not name its own.
            if targets and not sources:
                sources = [each for each in self._languages if each not in targets]
            elif sources and target is None:
                targets = [each for each in self._languages if each not in sources]
        terms: dict[str, str] = {}
        doubled: set[str] = set()
        for concept in self._concepts:
            written = (concept[each].written for each in targets if each in concept)
            if translation := next(filter(None, written), None):
                for term in (t for each in sources if each in concept for t in concept[each].read):
                    if terms.setdefault(term, translation) != translation:
                        doubled.add(term)
        if doubled:
            warn(f"{self._name} gives {min(doubled)!r} a second translation. The first is used.")
        if not terms:
            warn(
                f"{self._name} has no terms from {source or 'the source'} into "
                f"{target or 'the target'}. Its languages are: {', '.join(self._languages)}."
            )
        return Glossary(terms)

    def _named(self, code: str | None) -> list[str]:
        """The file's own forms of a language, the nearest first."""
        if code is None:
            return []
        same = [each for each in self._languages if short_code(each) == short_code(code)]
        return list(dict.fromkeys([*fitting(code, same), *same]))
