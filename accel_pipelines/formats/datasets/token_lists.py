"""A row's list of a text's tokens, as MRQA, Natural Questions and Prodigy have them.

Tokens have no counterparts in a translation, so the list is made anew.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.records import BadRow, Keys, Values
from accel_pipelines.formats.datasets.key_paths import path_of
from accel_pipelines.formats.datasets.offset_units import (
    BYTES,
    CHARACTERS,
    TOKENS,
    offsets_of,
    pieces_of,
    place_of,
)
from accel_pipelines.translate.segment.sentences import Range

_ROLES = re.compile(
    r"(?i)(?P<text>0|texts?|tokens?|words?)|(?P<end>2|(?:\w+_)?end(?:s|_\w+)?)"
    r"|(?P<start>1|(?:\w+_)?(?:start|begin|offset|idx)(?:s|_\w+)?)"
    r"|(?P<id>id|i|index)|(?P<space>ws|space)|(?P<html>is_html|html_token)"
)
# Any other list without offsets is a text in its own right, which labels may count on.
_OF_READING = re.compile("(?:context|document|passage|question)_")
_LABELS = re.compile("(?:tags|labels|relations)$")
_Columns = Mapping[Any, Sequence[Any]]  # by each member's name or index, or None for bare texts


class TokenList(NamedTuple):
    keys: Keys
    within: Keys
    ranges: Sequence[Range]
    columns: _Columns
    shape: Any  # the whole value
    labels: Sequence[str]  # what else the row says of each token

    def check(self) -> None:
        if self.labels:
            raise BadRow(
                f"has {self.labels[0]!r} for the tokens in {path_of(self.keys)!r}, and a "
                f"translation has other tokens. Remove them, or leave out {Option.REPLACE_SOURCE}"
            )

    def values(self, text: str) -> Values:
        """For that translation."""
        ranges = pieces_of(text, TOKENS)
        new = {
            name: [_member(name, at, text, *own) for at, own in enumerate(ranges)]
            for name in self.columns
        }
        if isinstance(self.shape, dict):
            return {(*self.keys, name): own for name, own in new.items()}
        items: list[Any] = list(map(list, zip(*new.values(), strict=True)))
        if isinstance(self.shape[0], dict):
            items = [dict(zip(new, each, strict=True)) for each in items]
        return {self.keys: new.get(None, items)}


def names_tokens(name: str | int) -> bool:
    return str(name).lower().endswith("tokens")


def token_list(keys: Keys, owner: Mapping[Any, Any], texts: Mapping[Keys, str]) -> TokenList | None:
    """If that member of the `owner` is one, of one of the `texts`."""
    columns = _columns_of(value := owner[keys[-1]])
    names = {_role(name): name for name in columns}
    for within, text in sorted(texts.items(), key=lambda each: -len(each[0])):
        if None in columns:
            ranges = _spelt_out(columns[None], text) if _OF_READING.match(str(keys[-1])) else None
        else:
            ranges = _at_offsets(columns, names, text) if "start" in names else None
        if ranges:
            labels = [name for name in columns if not _role(name)] + [
                name
                for name, own in owner.items()
                if isinstance(own, list) and own and _LABELS.search(name)
                if len(own) == len(ranges) or name == "relations"
            ]
            return TokenList(keys, within, ranges, columns, value, labels)
    return None


def _role(name: str | int | None) -> str | None:
    return "text" if name is None else (found := _ROLES.fullmatch(str(name))) and found.lastgroup


def _unit(name: str | int | None) -> str:
    return BYTES if BYTES in str(name).lower() else CHARACTERS


def _columns_of(value: Any) -> _Columns:
    if isinstance(value, dict):
        is_table = all(isinstance(each, list) for each in value.values())
        return value if is_table and len({*map(len, value.values())}) == 1 else {}
    if not isinstance(value, list) or len(kinds := {*map(type, value)}) != 1:
        return {}
    if kinds == {list}:
        return dict(enumerate(zip(*value, strict=False)))
    if isinstance(value[0], dict):
        names = dict.fromkeys(name for each in value for name in each)
        return {name: [each.get(name) for each in value] for name in names}
    return {None: value} if kinds == {str} else {}


def _spelt_out(tokens: Sequence[str], text: str) -> list[Range] | None:
    ranges, end = [], 0
    for token in tokens:
        if (start := text.find(token, end)) < 0 or text[end:start].strip():
            return None
        ranges.append((start, end := start + len(token)))
    return None if any(map(str.isalnum, text[end:])) else ranges


def _at_offsets(columns: _Columns, names: Mapping[Any, Any], text: str) -> list[Range] | None:
    """Most must stand there, as tokenizers respell some. Bare ranges must end with the text."""
    offsets = [columns[names[role]] for role in ("start", "end") if role in names]
    words = columns[names["text"]] if "text" in names else ()
    if not all(isinstance(each, str) for each in words) or not all(
        type(each) in (int, float) and each % 1 == 0 for own in offsets for each in own
    ):
        return None
    unit = _unit(names["start"])
    starts, *ends = ([place_of(int(each), text, unit) for each in own] for own in offsets)
    ends.append([start + len(word) for start, word in zip(starts, words, strict=False)])
    ranges = list(zip(starts, ends[0], strict=False))
    if not words:
        return ranges if ranges and ranges[-1][1] == len(text.rstrip()) else None
    fitting = sum(text[slice(*own)] == word for own, word in zip(ranges, words, strict=True))
    return ranges if 2 * fitting > len(words) else None


def _member(name: str | int | None, at: int, text: str, start: int, end: int) -> object:
    if (role := _role(name)) in ("start", "end"):
        return offsets_of(start, end, text, _unit(name))[role == "end"]
    is_html, has_space = text[start] == "<" and end > start + 1, text[end : end + 1].isspace()
    return {"text": text[start:end], "id": at, "space": has_space, "html": is_html}[str(role)]
