"""How a file of strings writes its placeholders, for a string that does not show it."""

import re
from collections import Counter
from functools import cached_property
from weakref import WeakKeyDictionary

from accel_pipelines.formats.base.inline import Piece, literal, split
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.messages.bars import OF_VUE
from accel_pipelines.translate.protect.message_syntax import OF_PHP, BracketKind, bracket_names
from accel_pipelines.translate.protect.tags import WORD

_BRACKETED = re.compile(r"(?<![\w\]!])\[[\w.:-]{1,60}\](?![(\[])")
_OF_PRINTF = re.compile(r"%(?:\d\$|\(\w+\))?(?:[sd]\b|@)|%\d\b")


class _Habits:
    def __init__(self, source: str) -> None:
        self._source = source

    @cached_property
    def _counts(self) -> list[int]:
        return [len(each.findall(self._source)) for each in (OF_PHP, OF_VUE, _OF_PRINTF)]

    @property
    def is_php(self) -> bool:
        return 2 * self._counts[0] > sum(self._counts)

    @cached_property
    def uses_brackets(self) -> bool | None:
        """None if the file does not tell."""
        kinds = Counter(
            kind
            for each in _BRACKETED.findall(self._source)
            for _, kind in bracket_names(f"{each} in a sentence")
        )
        own, others = kinds[BracketKind.PLACEHOLDER], sum(self._counts)
        return True if own > others else False if others > 10 * own + 4 else None


_KNOWN: WeakKeyDictionary[SourceDocument, _Habits] = WeakKeyDictionary()


def with_bracket_names(pieces: list[Piece], document: SourceDocument) -> list[Piece]:
    """Codes for the words in brackets that only their file shows to be placeholders. In an output
    those may be translated prose, and stay text."""

    def names(text: str) -> list[re.Match[str]]:
        return own if (own := _unclear(text)) and habits_of(document).uses_brackets else []

    is_output = document.options.is_output
    return pieces if is_output else split(pieces, names, lambda name: literal(WORD, name[0]))


def doubtful_names(text: str, document: SourceDocument) -> list[str]:
    """Those of which the file does not tell either."""
    return [each[0] for each in _unclear(text) if habits_of(document).uses_brackets is None]


def _unclear(text: str) -> list[re.Match[str]]:
    return [found for found, kind in bracket_names(text) if kind is BracketKind.UNCLEAR]


def habits_of(document: SourceDocument) -> _Habits:
    return _KNOWN.setdefault(document, _Habits(document.source))
