"""Sets new parts into a text, and leaves all else as it is."""

from collections.abc import Iterable
from operator import itemgetter

Splice = tuple[int, int, str]  # a start, an end, and what takes that part's place


def spliced(text: str, splices: Iterable[Splice], start: int = 0, end: int | None = None) -> str:
    """Of the text between `start` and `end`. Splices that start together keep their order."""
    parts = []
    for first, last, new in sorted(splices, key=itemgetter(0)):
        parts += [text[start:first], new]
        start = max(start, last)
    return "".join([*parts, text[start:end]])
