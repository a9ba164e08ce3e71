"""What becomes of each text of a workbook, for all that names a cell by its text.

A rule, such as a filter, follows its cells into the translation. Where it cannot, those texts
stay as they are in the whole workbook, so that it works as before.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

from accel_pipelines.formats.base.inline import Text, plain_text
from accel_pipelines.formats.office.cells import Area, Sheet, SheetCell
from accel_pipelines.formats.office.formulas import SoughtTexts, comparable
from accel_pipelines.formats.office.package import Package

_WORD = re.compile(r"[^\W\d_]+")


class Rewording(NamedTuple):
    source: str
    new: str  # empty if only a formula can tell
    is_by_person: bool = False


class Outcome(NamedTuple):
    text: str | None  # the rule's new one
    misfits: Collection[str] = ()  # the sources whose translations it cannot follow


class Wording:
    def __init__(self, package: Package, sheets: Iterable[Sheet], sought: SoughtTexts) -> None:
        self._package, self._sheets, self.sought = package, list(sheets), sought
        self.texts: dict[tuple[Sheet, tuple[int, int]], Text] = {}  # of the cells
        self.choices: list[Text] = []  # of drop-down lists. No cell may hold them yet.
        self._rules: list[tuple[str, Callable[[], Outcome]]] = []
        self._held: dict[str, str] = {}  # by their comparable forms
        self._changes_in, self._column = cache(self._find_changes), cache(self._find_column)
        self.is_rewritten = cache(self._find_rewritten)

    def add_rule(self, place: str, follow: Callable[[], Outcome]) -> Callable[[], str | None]:
        """Returns the way to its new text."""
        number = len(self._rules)
        self._rules.append((place, follow))
        return lambda: self._outcomes[number].text

    def rewrites(self, text: Text) -> bool:
        if not text.is_changed or text.is_by_person or not self._outcomes or not self._held:
            return text.is_changed
        return comparable(plain_text(text.pieces)) not in self._held

    @cached_property
    def has_changes(self) -> bool:
        return any(map(self.rewrites, self.texts.values()))

    def changes(self, areas: Sequence[Area]) -> list[Rewording]:
        """Of the cells there that show text, each kind once."""
        return list(map(self._unless_held, self._changes_in(tuple(areas))))

    def _find_rewritten(self, area: Area) -> bool:
        """An array's results have no formula of their own, so they may change."""
        return any(
            area.sheet.replaced.get(position, bool)() or (cell.result and not cell.node.child("f"))
            for position, cell in self._filled(area)
        )

    def translations(self, source: str) -> list[str]:
        """Anywhere in the workbook, with people's first."""
        changes = map(self._unless_held, self._by_source.get(comparable(source), ()))
        return new_texts(sorted(changes, key=lambda change: change.source != source))

    def settle(self) -> None:
        """Call it before a text is written for anything but a rule."""
        _ = self._outcomes

    def result_of(self, value: str) -> str:
        """Of a formula that gave this text."""
        return self._unless_held(self._computed(value)).new

    @cached_property
    def _outcomes(self) -> list[Outcome]:
        count, causes = -1, dict[str, None]()
        while count < len(self._held):
            count, outcomes = len(self._held), [follow() for _, follow in self._rules]
            self._held |= {comparable(text): text for own in outcomes for text in own.misfits}
            rules = zip(self._rules, outcomes, strict=True)
            places = dict.fromkeys(place for (place, _), own in rules if own.misfits)
            causes |= places
        warn, name = self._package.options.warn, self._package.name
        held = [
            repr(text[:60])
            for key, text in self._held.items()
            if any(c.new != c.source and not c.is_by_person for c in self._by_source.get(key, ()))
        ]
        if held:
            warn(
                f"{len(held):,} texts of {name} stay as they are, since {_some(causes, ' and ')} "
                f"cannot follow their translations: {_some(held, ', ')}."
            )
        if places:
            warn(f"In {name}, these may no longer fit their cells: {_some(places, '; ')}.")
        return outcomes

    def _unless_held(self, change: Rewording) -> Rewording:
        is_held = change.new and not change.is_by_person and comparable(change.source) in self._held
        return Rewording(change.source, change.source) if is_held else change

    def _change_at(self, sheet: Sheet, position: tuple[int, int], cell: SheetCell) -> Rewording:
        if (text := self.texts.get((sheet, position))) is not None:
            return _change_of(text)
        if cell.content is None:
            return self._computed(cell.result)
        return Rewording(cell.content.text, cell.content.text)

    def _computed(self, value: str) -> Rewording:
        own = self._by_source.get(comparable(value), [])
        if len({change.new for change in own}) == 1 and own[0].source == value:
            return own[0]
        is_stale = not self._changed_words.isdisjoint(_WORD.findall(value.casefold()))
        return Rewording(value, "" if is_stale and value not in self.sought else value)

    @cached_property
    def _by_source(self) -> dict[str, list[Rewording]]:
        changes = dict.fromkeys(
            self._change_at(sheet, position, cell)
            for sheet in self._sheets
            for position, cell in sheet.cells()
            if cell.content
        )
        found = by_source(changes)
        for change in map(_change_of, self.choices):
            found.setdefault(comparable(change.source), [change])
        return found

    @cached_property
    def _changed_words(self) -> set[str]:
        """But for those that formulas write themselves."""
        changed = (k for k, own in self._by_source.items() if any(c.new != c.source for c in own))
        return {*_WORD.findall(" ".join(changed))} - {*_WORD.findall(" ".join(self.sought.whole))}

    def _find_column(self, sheet: Sheet) -> dict[int, list[int]]:
        rows = defaultdict(list)
        for (row, column), cell in sheet.cells():
            if not cell.is_empty:
                rows[column].append(row)
        return {column: sorted(own) for column, own in rows.items()}

    def _filled(self, area: Area) -> Iterator[tuple[tuple[int, int], SheetCell]]:
        for column, rows in self._column(area.sheet).items():
            if area.left <= column <= area.right:
                for row in rows[bisect_left(rows, area.top) : bisect_right(rows, area.bottom)]:
                    yield (row, column), area.sheet.rows[row][1][column]

    def _find_changes(self, areas: Sequence[Area]) -> list[Rewording]:
        return list(dict.fromkeys(
            self._change_at(area.sheet, position, cell)
            for area in areas
            for position, cell in self._filled(area)
            if cell.content or cell.result
        ))  # fmt: skip

    def has_only_text(self, areas: Sequence[Area]) -> bool:
        cells = (cell for area in areas for _, cell in self._filled(area))
        return all(cell.content or cell.result for cell in cells)


def _some(items: Iterable[str], separator: str) -> str:
    return separator.join(islice(items, 5))


def _change_of(text: Text) -> Rewording:
    return Rewording(plain_text(text.pieces), plain_text(text.translated()), text.is_by_person)


def new_texts(changes: Iterable[Rewording]) -> list[str]:
    """Each once, with people's first."""
    return list(dict.fromkeys(c.new for c in sorted(changes, key=lambda c: not c.is_by_person)))


def by_source(changes: Iterable[Rewording]) -> dict[str, list[Rewording]]:
    found = defaultdict(list)
    for change in changes:
        found[comparable(change.source)].append(change)
    return dict(found)
