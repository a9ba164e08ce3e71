"""Terms with a fixed translation, for one pair or in a termbase, and their inflection."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from accel_pipelines.errors import warn
from accel_pipelines.languages.codes import fitting, short_code, stands_for
from accel_pipelines.languages.scripts import IN_WORD, LINE_BREAKS, UNSPACED
from accel_pipelines.translate.protect.spans import Role, Span

WORD_EDGE = rf"(?:(?<!{IN_WORD})|(?!{IN_WORD}))"
_START, _END = regex.compile(rf"{WORD_EDGE}\S", regex.V1), regex.compile(WORD_EDGE, regex.V1)
_ALIKE = str.maketrans("\u2019\u00a0\u202f\u2010\u2011", "'  --")


class Glossary:
    """A term in lower case matches in any case. Any other matches as written, or in capitals."""

    def __init__(self, terms: Mapping[str, str | None]) -> None:
        """A term without a translation is kept as it is."""
        for term, translation in terms.items():
            if not isinstance(term, str) or not isinstance(translation, str | None):
                raise TypeError(f"A glossary holds strings, not {term!r}: {translation!r}.")
            if not term.strip() or regex.search(f"[{LINE_BREAKS}]", term + (translation or "")):
                raise ValueError(
                    f"The glossary's term {term!r} is blank, or has a control character."
                )
        self.terms = {term.strip(): (fixed or "").strip() for term, fixed in terms.items()}
        forms = {
            unicodedata.normalize(kind, term.translate(_ALIKE)): term
            for term in self.terms
            for kind in ("NFC", "NFD")
        }
        self._spellings = {form.upper(): term for form, term in forms.items()} | forms
        self._any_case = {form.casefold(): term for form, term in forms.items() if term.islower()}
        self._lengths: dict[str, set[int]] = defaultdict(set)  # by the first letter
        for form in self._spellings:
            self._lengths[form[0].casefold()].add(len(form))

    def description(self) -> list[object]:
        """What a stored translation depends on."""
        return [*sorted(self.terms.items())]

    def serves_several_targets(self) -> bool:
        return all(fixed in ("", term) for term, fixed in self.terms.items())

    def without_heading(self, source: str | None, target: str | None) -> "Glossary":
        """A first row that names the two languages is no term."""
        entries = list(self.terms.items())
        shorts = (code and short_code(code) for code in (source, target))
        if entries and all(map(stands_for, entries[0], shorts)):
            return Glossary(dict(entries[1:]))
        return self

    def spoken_terms(self, language: str | None) -> list[str]:
        """For a speech model. Names come first, since it can be told only so many."""
        return sorted(self.without_heading(language, None).terms, key=str.islower)

    def spans(self, text: str, start: int, end: int) -> Iterator[Span]:
        while self.terms and (first := _START.search(text, start, end)):
            span = self.span_at(text, first.start(), end)
            yield from filter(None, [span])
            start = span.end if span else first.end()

    def term_of(self, words: str) -> str | None:
        plain = words.translate(_ALIKE)
        return self._spellings.get(plain) or self._any_case.get(plain.casefold())

    def span_at(self, text: str, start: int, end: int) -> Span | None:
        """Of two terms that start at one place, the longer wins."""
        lengths = self._lengths.get(text[start].translate(_ALIKE).casefold(), ())
        for stop in sorted((start + n for n in lengths if start + n <= end), reverse=True):
            found = text[start:stop]
            if (term := self.term_of(found)) is not None and _END.match(text, stop, end):
                output = self.terms[term] or found
                if found[0].isupper() and term[0].islower():
                    output = output[0].upper() + output[1:]
                return Span(start, stop, Role.TERM, output)
        return None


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


_WORD = regex.compile(r"[\p{L}\p{M}]+")
_ONLY_WORDS = regex.compile(r"[\p{L}\p{M}]+(?:[ '\u2019-][\p{L}\p{M}]+)*")
_INNER_CAPITAL = regex.compile(r"\p{L}\p{Lu}")
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Cyrillic}])\p{M}+")
_ENDING = regex.compile(r"(?<=.{3})[aeiouyаеиоуыэюяьαεηιουω]{1,2}$|(?<=.{4}).$")  # noqa: RUF001
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_SHORTEST_STEM, _SHORTEST_IN_COMPOUNDS = 3, 4
# Languages with compounds, or with articles and prepositions as prefixes.
_JOINING_WORDS = (
    "af", "ar", "da", "de", "et", "fi", "he", "hu", "is", "ko", "lb", "nb", "nl", "nn", "no", "sv",
)  # fmt: skip


def may_inflect(term: str, translation: str) -> bool:
    """A term that is kept, or that has digits, signs or inner capitals, is set in as it stands."""
    are_words = _ONLY_WORDS.fullmatch(term) and _ONLY_WORDS.fullmatch(translation)
    is_name = term.casefold() == translation.casefold() or _INNER_CAPITAL.search(translation)
    return bool(are_words) and not is_name


def uses_all(text: str, terms: Sequence[tuple[str, str]], language: str | None) -> bool:
    """Whether the text has each word of the terms' translations as often, with any ending."""
    words = Counter(word for _, each in terms for word in _words_that_count(_folded(each)))
    untranslated = {word for term, _ in terms for word in _WORD.findall(_folded(term))} - {*words}
    plain = _WORD.sub(lambda word: "" if word[0] in untranslated else word[0], _folded(text))
    joins = language is None or language in _JOINING_WORDS
    return all(len(regex.findall(_pattern(w, joins), plain)) >= n for w, n in words.items())


def _folded(text: str) -> str:
    """Without accents, which a form may gain, as "Häuser" does."""
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", text.casefold()))
    return unicodedata.normalize("NFC", bare)


def _words_that_count(term: str) -> list[str]:
    """An article or a preposition within a term may change altogether."""
    words = _WORD.findall(term)
    return [w for w in words if len(w) >= _SHORTEST_STEM or not w.isascii()] or words


def _pattern(word: str, joins: bool) -> str:
    if _UNSPACED.search(word):
        return regex.escape(word)
    stem = _ENDING.sub("", word)
    start = "" if joins and len(stem) >= _SHORTEST_IN_COMPOUNDS else r"\b"
    return (
        start
        + regex.escape(stem)
        + (r"\b" if len(stem) < _SHORTEST_STEM and stem.isascii() else "")
    )
