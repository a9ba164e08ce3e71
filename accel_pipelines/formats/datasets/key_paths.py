"""Paths into nested values, such as `messages[role!=tool].content`."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from accel_pipelines.formats.base.records import BadRow, Keys, matching

_STEP = re.compile(r"""\[(?:[^\]'"]|'[^']*'|"[^"]*")*\]|\.?[^.\[]+|.""", re.DOTALL)
_EVERY = re.compile(r"\.?\*|\[\s*\*?\s*\]")
_INDEX = re.compile(r"\.?([0-9]+)|\[\s*(-?[0-9]+)\s*\]")
_QUOTED_NAME = re.compile(r"""\[\s*(?:'([^']*)'|"([^"]*)")\s*\]""")
# JSONPath's spelling, [?(@.role != 'tool')], is understood too.
_CONDITION = re.compile(r"\[\??\(?\s*(?:@\.)?([^=!]+?)\s*(==?|!=)(.*?)\)?\s*\]")
_VALUE = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^|,]+))""")
_ITEM = re.compile(r"\[[^\]]*\]|\.(?:[0-9]+|\*)(?![^.\[])")
_DEEPEST = 8  # of the paths that a message lists


class Leaf(NamedTuple):
    keys: Keys
    named: int  # how many of the keys lead to the last member that the path names
    value: Any


class _KeyFilter(NamedTuple):
    key: str
    is_equal: bool
    values: frozenset[str]


class _PathStep(NamedTuple):
    names: list[tuple[str, int]]  # each with the step after it. A name may hold dots and brackets.
    is_every: bool
    item: int | None
    condition: _KeyFilter | None


class Reach:
    """What one path reaches in one value."""

    def __init__(self, value: Any, path: str, any_item: bool = False) -> None:
        """With `any_item`, an index or a condition takes every item, as suits a schema."""
        self._steps, self._any_item = _steps_of(path), any_item
        self.leaves: list[Leaf] = []
        self.tested: list[Keys] = []  # the members that conditions have read
        self.met_nothing = False  # an empty list, or an item that a condition left out
        self._walk(value, 0, (), 0)

    def _walk(self, value: Any, at: int, keys: Keys, named: int) -> None:
        if at == len(self._steps):
            self.leaves.append(Leaf(keys, named, value))
            return
        step = self._steps[at]
        if isinstance(value, dict):
            if member := self._member(value, step):
                self._walk(value[member[0]], member[1], (*keys, member[0]), len(keys) + 1)
            elif step.is_every:
                self._each(value, list(value), at, keys, named)
            elif step.condition and self._holds(step.condition, value, keys):
                self._walk(value, at + 1, keys, named)
        elif isinstance(value, list):
            self._each(value, self._items(value, step, keys), at, keys, named)
        elif value is None and (step.is_every or step.condition):
            self.met_nothing = True

    def _each(self, value: Any, own: Sequence[Any], at: int, keys: Keys, named: int) -> None:
        self.met_nothing |= not value and self._steps[at].item is None
        for key in own:
            self._walk(value[key], at + 1, (*keys, key), named)

    def _member(self, value: dict[str, Any], step: _PathStep) -> tuple[str, int] | None:
        for is_exact in True, False:
            for name, following in step.names:
                found = [name] if name in value else [] if is_exact else _like(name, value)
                count = len(found) and getattr(value, "repeated", {}).get(found[0], len(found))
                if count > 1:
                    raise BadRow(f"has {count} keys named {found[0]!r}")
                if found and (
                    following == len(self._steps) or isinstance(value[found[0]], dict | list | None)
                ):
                    return found[0], following
        return None

    def _items(self, items: list[Any], step: _PathStep, keys: Keys) -> Sequence[int]:
        every = range(len(items))
        if step.condition:
            return [at for at in every if self._holds(step.condition, items[at], (*keys, at))]
        if step.is_every or (self._any_item and step.item is not None):
            return every
        is_there = step.item is not None and -len(items) <= step.item < len(items)
        return [every[step.item or 0]] if is_there else []

    def _holds(self, condition: _KeyFilter, item: Any, keys: Keys) -> bool:
        value = None
        if isinstance(item, dict) and (found := _like(condition.key, item)):
            self.tested.append((*keys, found[0]))
            value = item[found[0]]
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        written = value if isinstance(value, str) else json.dumps(value, default=str)
        holds = self._any_item or (written in condition.values) == condition.is_equal
        self.met_nothing |= not holds
        return holds


def _like(name: str, members: dict[str, Any]) -> list[str]:
    names = list(members)
    return [names[at] for at in matching(name, names)]


@lru_cache(256)
def _steps_of(path: str) -> list[_PathStep]:
    parts, steps = _STEP.findall(path), []
    for at, part in enumerate(parts):
        names = [
            ("".join(parts[at:stop]).removeprefix("." if at else ""), stop)
            for stop in range(len(parts), at, -1)
        ]
        if quoted := _QUOTED_NAME.fullmatch(part):
            names.append((quoted[quoted.lastindex or 0], at + 1))
        digits = _INDEX.fullmatch(part)
        index = int(digits[digits.lastindex or 0]) if digits else None
        steps.append(_PathStep(names, bool(_EVERY.fullmatch(part)), index, _condition_in(part)))
    return steps or [_PathStep([("", 1)], False, None, None)]


def _condition_in(step: str) -> _KeyFilter | None:
    if not (match := _CONDITION.fullmatch(step)):
        return None
    values = [one + other + bare.strip() for one, other, bare in _VALUE.findall(match[3])]
    return _KeyFilter(match[1], match[2] != "!=", frozenset(values or [""]))


def tested_names(path: str) -> list[str]:
    return [step.condition.key for step in _steps_of(path) if step.condition]


@lru_cache(256)
def reaches_many(path: str) -> bool:
    return any(step.is_every or step.condition for step in _steps_of(path))


def path_of(keys: Keys) -> str:
    steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys)
    return "".join(steps).removeprefix(".")


def with_wildcards(path: str) -> str:
    return re.sub(r"\[[0-9]+\]", "[*]", path)


def without_items(path: str) -> str:
    """Its names alone."""
    return _ITEM.sub("", path).strip(".").casefold()


def leaves_in(value: Any, keys: Keys = ()) -> Iterator[tuple[str, Any]]:
    """Each path that could be translated, with its value in each list's first item."""
    if isinstance(value, dict | list) and len(keys) < _DEEPEST:
        for key, member in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from leaves_in(member, (*keys, key))
    else:
        yield with_wildcards(path_of(keys)), value


def value_at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value[key]
    return value
