"""Finds all in a workbook that depends on its cells' texts, and has it follow them."""

import re
from collections.abc import Mapping

from accel_pipelines.formats.base.inline import Text
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.office.caches import PIVOT_PARTS, Caches, Measures, names_in_pivots
from accel_pipelines.formats.office.cells import Sheet
from accel_pipelines.formats.office.drawings import DRAWINGS
from accel_pipelines.formats.office.formulas import SoughtTexts
from accel_pipelines.formats.office.package import Package
from accel_pipelines.formats.office.precedents import Precedents
from accel_pipelines.formats.office.results import keep_results
from accel_pipelines.formats.office.rules import conditions, drop_downs, follow_filters
from accel_pipelines.formats.office.wording import Wording

_Parts = Mapping[str, tuple[SourceDocument, Node]]
_CHARTS = re.compile(rf"{DRAWINGS}|\.chartex\+")


class Dependents:
    def __init__(self, package: Package, book: str, sheets: Mapping[str, Sheet]) -> None:
        self._package, self._sheets, self._book = package, list(sheets.values()), book
        self._document, self._root = package.xml(book)
        self._parts = {  # of each sheet
            sheet: {
                own: package.xml(own)
                for kind, own in package.related(part).values()
                if kind in ("table", "namedSheetView") and package.has(own)
            }
            for part, sheet in sheets.items()
        }
        self._pivots = {part: package.xml(part) for part in package.parts_by_type(PIVOT_PARTS)}
        self._lists = [each for sheet in self._sheets for each in drop_downs(sheet)]
        self._conditions = [each for sheet in self._sheets for each in conditions(sheet)]
        roots = [self._root, *(sheet.root for sheet in self._sheets)]
        roots += [table for sheet in self._sheets for table in self.tables(sheet)]
        self._followed = {each.formula for own in (self._lists, self._conditions) for each in own}
        sought = SoughtTexts(roots, self._followed, *names_in_pivots(self._pivots))
        self.wording = Wording(package, self._sheets, sought)
        self.columns: set[tuple[Sheet, int]] = set()  # those that --replace-source names

    def tables(self, sheet: Sheet) -> list[Node]:
        return [root for _, root in self._parts[sheet].values() if root.name == "table"]

    def follow(self, drawings: _Parts) -> None:
        """Call it after all other texts have been kept. `drawings` are those that have been."""
        package, wording = self._package, self.wording
        lists = [
            own
            for own in self._lists
            if not package.options.columns
            or any(
                sheet is area.sheet and area.left <= column <= area.right
                for area in own.sheet.areas(own.reference)
                for sheet, column in self.columns
            )
        ]
        if package.options.is_output:  # A choice is corrected through its cells, so it reads empty.
            package.texts += [Text([""]) for own in lists for _ in own.choices]
            return
        package.texts += [text for own in lists for text in own.follow(wording)]
        for condition in self._conditions:
            condition.follow(wording)
        precedents = Precedents(self._root, {sheet: self.tables(sheet) for sheet in self._sheets})
        keep_results(wording, precedents, self._followed)
        caches, measures = Caches(wording, self._sheets, self._root), Measures(wording, precedents)
        for sheet, parts in self._parts.items():
            caches.follow_results(sheet, measures)
            for document, root in [(sheet.document, sheet.settings), *parts.values()]:
                follow_filters(wording, sheet, document, root)
                caches.follow_labels(document, root, sheet)
            for table in self.tables(sheet):
                caches.add_table(sheet, table)
        for part, (document, root) in self._pivots.items():
            caches.follow_labels(document, root)
            caches.follow_pivot_cache(package, part, document, root)
        others = (part for part in package.parts_by_type(_CHARTS) if part not in drawings)
        for document, root in [*drawings.values(), *package.for_edits(*others).values()]:
            caches.follow_drawing(document, root)
        caches.ask_for_calculation(self._document, self._root)
        package.keep(self._book, self._document)
        for parts in [*self._parts.values(), self._pivots]:
            for part, (document, _) in parts.items():
                package.keep(part, document)
