"""Which texts of a nested row are translated, and where each translation goes."""

import copy
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.lines import LONGEST_RECORD, too_large
from accel_pipelines.formats.base.records import (
    MARK,
    Annotation,
    BadRow,
    Keys,
    ReadOptions,
    no_column,
)
from accel_pipelines.formats.datasets.key_paths import (
    Leaf,
    Reach,
    leaves_in,
    path_of,
    reaches_many,
    tested_names,
    value_at,
    with_wildcards,
    without_items,
)
from accel_pipelines.formats.datasets.standoff import Standoff
from accel_pipelines.translate.checks.registry import MISSING_COLUMN
from accel_pipelines.translate.units import Unit


class Placement(NamedTuple):
    """The value at `target` becomes that at `base`, with a translation at each of `texts` in it."""

    source: Keys
    target: Keys
    base: Keys
    texts: list[Keys]


class RowPlan(NamedTuple):
    units: list[Unit]  # in the order of the placements' texts
    placements: list[Placement]
    oddities: list[tuple[str, str | None]]
    annotations: list[Annotation]


class NestedRows:
    """Plans one file's rows, and tells at its end of a path that has led nowhere."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._options = name, options
        self._paths: list[str] | None = None  # of the first row
        self._unreached, self._unmet = set(options.columns), set(options.columns)
        self._untested = {each for each in options.columns if tested_names(each)}

    def plan(self, row: Any, place: str, any_item: bool = False) -> RowPlan:
        groups: dict[Keys, dict[Keys, tuple[str, Leaf]]] = {}
        leaves, missing = self._leaves(row, place, any_item)
        for column, leaf in leaves:
            named = len(leaf.keys) if self._options.replace_source else leaf.named
            groups.setdefault(leaf.keys[:named], {}).setdefault(leaf.keys[named:], (column, leaf))
        plan = RowPlan([], [], [(MISSING_COLUMN, column) for column in missing], [])
        for source, own in groups.items():
            texts = {keys: each for keys, each in own.items() if isinstance(each[1].value, str)}
            for language, target, base in self._targets(row, source, place):
                plan.placements.append(Placement(source, target, base, list(texts)))
                for keys, (column, leaf) in texts.items():
                    if len(leaf.value) > LONGEST_RECORD:
                        raise too_large(f"A text in {place[0].lower()}{place[1:]}")
                    existing = None if base == source else self._existing(row, base, keys)
                    label = path_of(leaf.keys) if reaches_many(column) else column
                    plan.units.append(Unit(label, leaf.value, language, existing))
        if self._options.flagged == MARK:
            if not isinstance(row, dict):
                raise BadRow(
                    f"is a list, which has no place for the column of {Option.FLAGGED('mark')}"
                )
            self._options.check_flags_column(row, place)
        if (self._options.replace_source or len(groups) > 1) and not self._options.is_output:
            sources = [each.source + keys for each in plan.placements for keys in each.texts]
            standoff = Standoff(row, unpacks=self._options.replace_source)
            plan.annotations.extend(standoff.annotations(plan.units, sources))
        return plan

    def finish(self) -> None:
        self.check_paths()
        self.warn_of_idle_paths()

    def check_paths(self) -> None:
        if self._paths is not None and self._unmet and not self._options.is_output:
            raise _no_path(min(self._unmet), self._paths, self._name)

    def warn_of_idle_paths(self) -> None:
        if self._paths is None:
            return
        for column in sorted(self._unreached):
            self._options.warn(f"{Option.COLUMN(column)} reaches nothing in {self._name}.")
        for column in sorted(self._untested - self._unreached):
            self._options.warn(
                f"No item in {self._name} has {tested_names(column)[0]!r}, so {column!r} leaves "
                "none out."
            )

    def _leaves(
        self, row: Any, place: str, any_item: bool
    ) -> tuple[list[tuple[str, Leaf]], list[str]]:
        """Each with its column, and the columns that the row lacks."""
        columns = self._options.columns or self._lone_column(row, place)
        leaves, missing = [], []
        for column in columns:
            reach = Reach(row, column, any_item)
            leaves += [(column, leaf) for leaf in reach.leaves]
            if reach.leaves:
                self._unreached.discard(column)
            if reach.tested:
                self._untested.discard(column)
            if reach.leaves or reach.met_nothing:
                self._unmet.discard(column)
            elif not any(_is_within(column, other) for other in columns):
                missing.append(column)
        for column, leaf in leaves:
            is_whole = isinstance(leaf.value, dict | list)
            if is_whole and not any(_is_within(other, column) for other in columns):
                raise BadRow(f"has {_not_a_text(column, leaf)}")
        if self._paths is None:
            self._paths = [path for path, _ in leaves_in(row)]
        return [each for each in leaves if not isinstance(each[1].value, dict | list)], missing

    def _lone_column(self, row: Any, place: str) -> list[str]:
        paths = [path for path, _ in leaves_in(row)]
        if len(named := [path for path in paths if not path.endswith("[*]")]) == 1:
            return named
        return [paths[index] for index in self._options.chosen(paths, place)]

    def _targets(
        self, row: Any, source: Keys, place: str
    ) -> Iterator[tuple[str | None, Keys, Keys]]:
        """Each one's language, keys and base."""
        if self._options.replace_source:
            yield None, source, source
            return
        if not source:
            raise ValueError(
                f"The texts of {self._name} have no name for a translation to go beside."
                + Option.REPLACE_SOURCE.advice(f" Pass {Option.REPLACE_SOURCE}.")
            )
        siblings = value_at(row, source[:-1])
        for language in self._options.targets:
            name = self._options.new_name(str(source[-1]), language, list(siblings), place)
            is_kept = self._options.keeps_cells and not _is_empty(siblings.get(name))
            if is_kept and _shape(siblings[name]) != _shape(siblings[source[-1]]):
                raise BadRow(f"has {name!r} in another shape than {source[-1]!r}")
            target = (*source[:-1], name)
            yield language, target, target if is_kept else source

    def _existing(self, row: Any, base: Keys, keys: Keys) -> str | None:
        if _is_empty(value := value_at(row, base + keys)):
            return None
        if not isinstance(value, str):
            raise BadRow(f"has {value!r:.40} in {path_of(base + keys)!r}, and not a text")
        return value


def _is_within(column: str, other: str) -> bool:
    """A turn's content may be a text in one row and a list of parts in the next."""
    return column.startswith((f"{other}[", f"{other}."))


def _is_empty(value: Any) -> bool:
    """pandas stores a column without any text as NaN."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))


def _shape(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shape(member) for name, member in value.items()}
    return list(map(_shape, value)) if isinstance(value, list) else None


def _not_a_text(column: str, leaf: Leaf) -> str:
    stem = with_wildcards(path_of(leaf.keys))
    texts = [path for path, value in leaves_in(leaf.value, ("_",)) if isinstance(value, str)]
    paths = [stem + path[1:] for path in texts] or [f"{stem}[*]"]
    return f"an object or a list in {column!r}, and not a text. Try {_either(paths)}"


def _no_path(column: str, paths: Sequence[str], name: str) -> ValueError:
    """A path may lack only its wildcards, or its start."""
    names = without_items(column)
    if near := [path for path in paths if f".{without_items(path)}".endswith(f".{names}")]:
        return ValueError(f"{name} has no column {column!r}. Did you mean {_either(near)}?")
    return no_column(column, paths, name)


def _either(paths: Sequence[str]) -> str:
    return " or ".join(map(repr, paths[:5]))


def put(row: Any, placements: Iterable[Placement], translations: Iterable[str | None]) -> None:
    """Into the row itself."""
    texts = iter(translations)
    for _, target, base, within in placements:
        if target != base:
            value_at(row, target[:-1])[target[-1]] = copy.deepcopy(value_at(row, base))
        for keys in within:
            *parents, last = target + keys
            value_at(row, tuple(parents))[last] = next(texts)


def frame_of(row: Any, plan: RowPlan) -> str:
    """It spoils the row."""
    put(row, plan.placements, [None] * len(plan.units))
    return json.dumps(row, sort_keys=True, default=repr)
