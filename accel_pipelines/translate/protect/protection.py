"""The user's own patterns for what must come out as it went in."""

from collections.abc import Iterator, Sequence

import regex

from accel_pipelines.common.wording import Option
from accel_pipelines.translate.protect.escapes import PlainText
from accel_pipelines.translate.protect.spans import Role, Span, partners, with_more
from accel_pipelines.translate.protect.tags import TAG, Syntax

_RUN = regex.compile(b"\1+")


class Protection:
    def __init__(self, patterns: str | Sequence[str] | None = None) -> None:
        self.patterns = [patterns] if isinstance(patterns, str) else list(patterns or ())
        self._compiled = list(map(_compiled, self.patterns))
        self.matched: set[str] = set()

    @property
    def unmatched(self) -> list[str]:
        return [each for each in self.patterns if each not in self.matched]

    def added_to(self, spans: Sequence[Span], plain: PlainText, syntax: Syntax) -> Sequence[Span]:
        """A match keeps the spans within it, and spans side by side share one placeholder."""
        if not self.patterns or not (is_kept := self._mask(plain, syntax)):
            return spans

        def matches(text: str, start: int, end: int) -> Iterator[Span]:
            for run in _RUN.finditer(is_kept, start, end):
                own = text[run.start() : run.end()]
                role = Role.BREAK if _is_whole_lines(text, *run.span()) else Role.WORD
                yield Span(run.start(), run.end(), role, own)

        def is_inside(span: Span) -> bool:
            return 0 not in is_kept[span.start : span.end]

        def touches(span: Span) -> bool:
            return 1 in is_kept[max(span.start - 1, 0) : span.end + 1]

        # Such a pair must stay around the same words, and is not placed anew.
        pairs = partners(spans).items()
        fixed = {tag for a, b in pairs if is_inside(a) and touches(b) for tag in (a, b)}
        spans = [span._replace(role=Role.WORD) if span in fixed else span for span in spans]
        return with_more(spans, matches, plain.text)

    def _mask(self, plain: PlainText, syntax: Syntax) -> bytes:
        """A byte for each character of the plain text, or none without a match."""
        written, mask = plain.as_written(0, len(plain.text)), bytearray(len(plain.text))
        places: Sequence[int] = range(len(written))
        if syntax is not Syntax.GUESSED:  # The user does not see our tags.
            hidden = {at for tag in TAG.finditer(written) for at in range(*tag.span())}
            places = [at for at in places if at not in hidden]
        shown = "".join(written[at] for at in places) if len(places) < len(written) else written
        for pattern, compiled in zip(self.patterns, self._compiled, strict=True):
            for match in filter(lambda each: each[0].strip(), compiled.finditer(shown)):
                first = match.end() - len(match[0].lstrip())
                last = match.start() + len(match[0].rstrip()) - 1
                start, end = plain.plain_place(places[first]), plain.plain_place(places[last] + 1)
                mask[start:end] = b"\1" * (end - start)
                self.matched.add(pattern)
        return bytes(mask) if 1 in mask else b""


def _is_whole_lines(text: str, start: int, end: int) -> bool:
    return text[start - 1 : start] in ("", "\n") and text[end : end + 1] in ("", "\r", "\n")


def _compiled(pattern: str) -> regex.Pattern:
    if not isinstance(pattern, str):
        raise TypeError(f"A pattern to protect is given as a string, not as {pattern!r}.")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except regex.error as error:
        raise ValueError(f"{Option.PROTECT(pattern)} is no regular expression: {error}.") from None
