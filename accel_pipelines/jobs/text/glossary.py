"""Terms with a fixed translation."""

import unicodedata
from collections.abc import Iterator, Mapping

import regex

from accel_pipelines.jobs.text.scripts import IN_WORD, LINE_BREAKS
from accel_pipelines.jobs.text.spans import Role, Span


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
        forms = {form: term for term in self.terms for form in _forms(term)}
        self._spellings = {form.upper(): term for form, term in forms.items()} | forms
        self._any_case = {form.casefold(): term for form, term in forms.items() if term.islower()}
        self._pattern = regex.compile(
            rf"(?:(?<!{IN_WORD})|(?!{IN_WORD}))\L<terms>(?:(?!{IN_WORD})|(?<!{IN_WORD}))",
            regex.V1 | regex.IGNORECASE,
            terms=[*forms] or ["\0\0"],
        )

    def spans(self, text: str, start: int, end: int) -> Iterator[Span]:
        """Of two terms that start at one place, the longer wins."""
        while self.terms and (match := self._pattern.search(text, start, end)):
            found = match[0]
            term = self._spellings.get(found) or self._any_case.get(found.casefold())
            if term is None:  # A shorter term may still fit.
                yield from (shorter := [*self.spans(text, match.start(), match.end() - 1)][:1])
                start = shorter[0].end if shorter else match.start() + 1
                continue
            output = self.terms[term] or found
            if found[0].isupper() and term[0].islower():
                output = output[0].upper() + output[1:]
            yield Span(match.start(), match.end(), Role.TERM, output)
            start = match.end()


def _forms(term: str) -> set[str]:
    """The ways to type a term that look the same."""
    spaced = {term, *(space.join(term.split()) for space in " \N{NO-BREAK SPACE}")}
    return spaced | {
        unicodedata.normalize(kind, each) for kind in ("NFC", "NFD") for each in spaced
    }
