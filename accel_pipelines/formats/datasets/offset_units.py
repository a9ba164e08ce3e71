"""What a dataset's offsets count: characters, UTF-8 bytes or tokens."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

import regex

from accel_pipelines.formats.base.records import Annotation, Keys
from accel_pipelines.languages.scripts import ALIGNED_WORD
from accel_pipelines.translate.segment.sentences import Range

CHARACTERS, BYTES, TOKENS = "char", "byte", "token"  # as names spell them
WORDS, UNKNOWN = "word", "unknown"  # tokens between spaces, and those that the row does not show
_TOKEN = regex.compile(rf"</?[A-Za-z][^<>]*>|\[[A-Z]{{3}}\]|{ALIGNED_WORD.pattern}", regex.V1)
_WORD = re.compile(r"(?<![^ ])[^ ]*")


@lru_cache(8)
def pieces_of(text: str, unit: str) -> list[Range]:
    """Its words or its tokens. A tag, or a marker such as MRQA's `[PAR]`, is one token."""
    return [each.span() for each in (_WORD if unit == WORDS else _TOKEN).finditer(text)]


@lru_cache(8)
def _bytes_before(text: str) -> Sequence[int]:
    if text.isascii():
        return range(len(text) + 1)
    return [0, *accumulate(len(each.encode(errors="surrogatepass")) for each in text)]


def place_of(offset: int, text: str, unit: str) -> int:
    """In characters. A byte within one stands for its end."""
    if unit != BYTES or offset < 0:
        return offset
    before = _bytes_before(text)
    return bisect_left(before, offset) if offset <= before[-1] else len(text) + 1


def offsets_of(start: int, end: int, text: str, unit: str) -> Range:
    """Of those characters, with an exclusive end."""
    if unit == CHARACTERS:
        return start, end
    if unit == BYTES:
        return _bytes_before(text)[start], _bytes_before(text)[end]
    pieces = pieces_of(text, unit)
    first = bisect_right(pieces, start, key=lambda each: each[1])
    return first, bisect_left(pieces, end, key=lambda each: each[0])


def values_of(annotation: Annotation, text: str, start: int, words: str) -> dict[Keys, object]:
    """For those words in that translation, or with -1 for words that it lacks."""
    if annotation.tokens:
        return dict(annotation.tokens(text))
    offsets = -1, -1
    if start >= 0:
        first, end = offsets_of(start, start + len(words), text, annotation.unit)
        offsets = first, end - annotation.is_inclusive
    new = *(map(str, offsets) if annotation.has_quoted_offsets else offsets), words
    places = annotation.start_at, annotation.end_at, annotation.text_at
    return {keys: value for keys, value in zip(places, new, strict=True) if keys}
