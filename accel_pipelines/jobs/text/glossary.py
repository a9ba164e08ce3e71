"""Terms with a fixed translation."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping

import regex

from accel_pipelines.jobs.text.scripts import IN_WORD, LINE_BREAKS
from accel_pipelines.jobs.text.spans import Role, Span
from accel_pipelines.languages.codes import short_code, stands_for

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
