"""The formulas whose stored results a translation outdates, since they measure or cut a text."""

from collections.abc import Iterator
from functools import cached_property

from accel_pipelines.formats.office.cells import Area, Sheet
from accel_pipelines.formats.office.expressions import (
    Expression,
    FunctionCall,
    Reference,
    parts_of,
    without_previews,
)
from accel_pipelines.formats.office.precedents import Formula, Precedents
from accel_pipelines.formats.office.wording import Wording

_MEASURES = "LEN", "LENB"


class Measures:
    """It goes by whole columns, since a result that is dropped is only computed again."""

    def __init__(self, wording: Wording, precedents: Precedents) -> None:
        self._wording, self._precedents = wording, precedents
        self._measured = [
            (formula, argument)
            for formula in precedents.cell_formulas()
            for part in parts_of(formula.expression)
            if isinstance(part, FunctionCall) and part.name in _MEASURES
            for argument in part.arguments
        ] + [
            (formula, whole)
            for formula in precedents.cell_formulas()
            if (whole := without_previews(formula.expression)) != formula.expression
        ]

    def __bool__(self) -> bool:
        return bool(self._measured)

    def is_outdated(self, sheet: Sheet, column: int) -> bool:
        return (sheet, column) in self._outdated

    def has_same_inputs(self, sheet: Sheet, position: tuple[int, int]) -> bool:
        inputs = self._precedents.inputs(Area(sheet, *position, *position))
        return not any(map(self._wording.is_rewritten, inputs))

    @cached_property
    def _outdated(self) -> set[tuple[Sheet, int]]:
        self._wording.settle()
        found = {_column_of(own) for own, text in self._measured if self._is_changed(text, own)}
        read = [(own, list(self._areas(own))) for own in self._precedents.cell_formulas()]
        new = found
        while new := {_column_of(own) for own, areas in read if _meet(areas, new)} - found:
            found |= new
        return found

    def _is_changed(self, text: Expression, formula: Formula) -> bool:
        whole, parts = self._precedents.sources(text, formula)
        return any(each.new != each.source for each in self._wording.changes(whole + parts))

    def _areas(self, formula: Formula) -> Iterator[Area]:
        for part in parts_of(formula.expression):
            if isinstance(part, Reference):
                yield from self._precedents.areas(part.text, formula)


def _column_of(formula: Formula) -> tuple[Sheet, int]:
    return formula.cells.sheet, formula.cells.left


def _meet(areas: list[Area], columns: set[tuple[Sheet, int]]) -> bool:
    return any(x.sheet is sheet and x.left <= at <= x.right for x in areas for sheet, at in columns)
