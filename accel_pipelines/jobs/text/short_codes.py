"""Finds the names by which chats and Markdown write emoji, such as `:dog:`."""

from collections.abc import Iterator

import regex

from accel_pipelines.jobs.text.spans import Role, Span

_NAME = r"(?:[a-z][a-z\d_+-]{0,60}+|[+-]1|\d{1,4}+[a-z][a-z\d_]{0,60}+|100|1234)"
# A run may be written without spaces, and a time such as 10:100:5 is none.
_SHORT_CODES = regex.compile(rf"(?<![:\d]):{_NAME}(?:::?{_NAME}){{0,30}}:(?![\w:])")


def short_codes(text: str, start: int, end: int) -> Iterator[Span]:
    for match in _SHORT_CODES.finditer(text, start, end):
        yield Span(match.start(), match.end(), Role.ORNAMENT, match[0])
