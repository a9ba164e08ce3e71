"""A unit to translate, and its translation with what is known about it."""

import json
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from accel_pipelines.translate.protect.tags import Syntax

MODEL, PERSON, INPUT = "model", "person", "input"


class Flag(NamedTuple):
    reason: str
    source: str
    output: str
    details: Mapping[str, str] = MappingProxyType({})

    def as_dict(self) -> dict[str, str]:
        return {"source": self.source, "output": self.output, "reason": self.reason, **self.details}


class QualityEstimate(NamedTuple):
    """The model's own signs of a poor translation, for a text's worst sentence."""

    score: float
    reasons: Sequence[str]
    source: str
    output: str


class Translation(NamedTuple):
    text: str
    flags: Sequence[Flag] = ()
    doubt: QualityEstimate | None = None
    language: str | None = None  # the source's
    origin: str = MODEL  # or a person, or the input as it was
    # If a person wrote it at this very place of the output: the memory's entry, or for one that
    # serves no other place, -1 less the memory's revision at the time.
    edit: int = 0
    # Of each annotation that points into its source: the start in this text or -1, and the words.
    annotations: Sequence[tuple[int, str]] = ()
    stands: str | None = None  # as an existing target has it, whose bytes stay. It is not stored.

    def as_json(self) -> list[Any]:
        flags = [[*flag[:3], dict(flag.details)] for flag in self.flags] if self.flags else []
        return [self.text, flags, *self[2 : -1 if self.annotations else -2]]

    @classmethod
    def from_json(cls, stored: Sequence[Any]) -> "Translation":
        """Earlier releases stored only the first fields."""
        if not (whole := cls(*stored)).flags and not whole.doubt:
            return whole
        flags = [Flag(*flag) for flag in stored[1]]
        return whole._replace(flags=flags, doubt=whole.doubt and QualityEstimate(*whole.doubt))


_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False)


def as_stored(translations: Sequence[Translation]) -> str:
    """A record's."""
    return _ENCODER.encode([each.as_json() for each in translations])


def all_from_stored(stored: Sequence[str]) -> list[list[Translation]]:
    """Of several records."""
    return [list(map(Translation.from_json, own)) for own in json.loads(f"[{','.join(stored)}]")]


def worst(translations: Sequence[Translation]) -> QualityEstimate | None:
    return max((each.doubt for each in translations if each.doubt), default=None)


class ByPerson(str):
    """A translation that needs no mark for review."""


def texts_to_render(translations: Sequence[Translation]) -> list[str]:
    return [
        each.stands or (ByPerson(each.text) if each.origin == PERSON else each.text)
        for each in translations
    ]


class Location(NamedTuple):
    """Some of the texts in one of a record's rows, as its output is read."""

    row: int  # from 0
    start: int = 0
    stop: int | None = None
    texts: int | None = None  # in that row, unless the place has them all


class Unit(NamedTuple):
    column: str | None
    text: str
    target: str | None = None  # the language, if the translation goes beside the text
    existing: str | None = None  # what stands there already
    places: Sequence[Location] | None = None  # of its translation, unless that is one row's text
    syntax: Syntax = Syntax.GUESSED
    codes: Mapping[str, str] | None = None  # by each tag's name, a digest of its markup
    # In a format with keys:
    key: str = ""  # names it within its file, and within the output
    context: str | None = None  # keeps equal sources apart, as `po:door` does
    is_draft: bool = False  # What stands there is marked for review, and not by us.

    @property
    def shared_column(self) -> str | None:
        """A document's texts have none, though each may have a key."""
        return self.column if self.codes is None else None
