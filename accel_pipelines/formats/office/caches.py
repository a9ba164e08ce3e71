"""The copies that a workbook keeps of its cells' texts."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import product

from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, escaped, set_attribute
from accel_pipelines.formats.office.cells import MOST_ROWS, Area, Sheet, from_workbook, in_workbook
from accel_pipelines.formats.office.expressions import (
    Expression,
    FunctionCall,
    parts_of,
    without_previews,
)
from accel_pipelines.formats.office.formulas import comparable
from accel_pipelines.formats.office.package import Package
from accel_pipelines.formats.office.precedents import Formula, Precedents
from accel_pipelines.formats.office.wording import Outcome, Wording, by_source, new_texts

PIVOT_PARTS = re.compile(r"spreadsheetml\.pivot(?:CacheDefinition|Table)\+")
_REFERENCE = re.compile(r"(?:'((?:[^']|'')+)'|([^'!,()]+))!([$A-Z\d:]+)(?![^,)])")
_HAS_STRINGS = re.compile(rb"<(?:\w+:)?s\s")
_LABELS = {  # by element, the attributes that repeat what a cell shows
    "dataField": ["name"], "hyperlink": ["display"], "inputCells": ["val"], "item": ["n"],
    "pivotField": ["name", "subtotalCaption"], "tableColumn": ["totalsRowLabel"],
    "pivotTableDefinition": [
        "colHeaderCaption", "dataCaption", "grandTotalCaption", "rowHeaderCaption",
    ],
}  # fmt: skip
_MEASURES = "LEN", "LENB"


def clear_shared_strings(
    document: SourceDocument, root: Node, sheets: Iterable[Sheet], others: Iterable[Node]
) -> None:
    """Those that no cell shows any more. `others` are the sheets that are not translated."""

    def write() -> str | None:
        used, is_changed = Counter[int](), False
        cells = [cell for own in others for cell in own.walk("c")]
        for sheet in sheets:
            replaced = {position for position, test in sheet.replaced.items() if test()}
            cells += [cell.node for position, cell in sheet.cells() if position not in replaced]
            is_changed |= bool(replaced)
        for cell in (each for each in cells if each.attributes.get("t") == "s"):
            used.update([int(cell.text)] if cell.text.strip().isdecimal() else ())
        if not is_changed or not (items := root.named("si")):
            return None
        source, p = document.source, root.prefix
        head = re.sub(r'(?<=\scount=")\d+', str(used.total()), source[root.start : items[0].start])
        kept = (
            source[item.start : item.end] if used[at] else f"<{p}si><{p}t/></{p}si>"
            for at, item in enumerate(items)
        )
        return "".join([head, *kept, source[items[-1].end : root.end]])

    document.replace(root.start, root.end, write)


class Caches:
    def __init__(self, wording: Wording, sheets: Iterable[Sheet], book: Node) -> None:
        self._wording, self._sheets = wording, {comparable(s.name): s for s in sheets}
        self._names = {
            comparable(node.attributes.get("name", "")): self._areas(node.text)
            for node in book.walk("definedName")
        }

    def _areas(self, formula: str) -> list[Area]:
        return [
            area
            for quoted, bare, cells in _REFERENCE.findall(formula)
            if (sheet := self._sheets.get(comparable(quoted.replace("''", "'") or bare)))
            for area in sheet.areas(cells)
        ]

    def _named(self, formula: str) -> list[Area]:
        name = comparable(formula.rpartition("!")[2])
        return self._areas(formula) or self._names.get(name, [])

    def _translator(self, areas: Sequence[Area]) -> Callable[[str], str]:
        """By the cells there, or else by any."""
        changes = cache(lambda: by_source(self._wording.changes(areas)))

        def translated(text: str) -> str:
            self._wording.settle()
            own = changes().get(comparable(text), ())
            found = new_texts(each for each in own if each.source == text) or new_texts(own)
            return next(iter(found or self._wording.translations(text)), text)

        return translated

    def follow_results(self, sheet: Sheet, measures: "Measures") -> None:
        """A result that only its formula can tell is left out, so that it is computed again."""

        def write(value: Node, old: str, position: tuple[int, int]) -> str | None:
            self._wording.settle()
            is_outdated = measures and measures.is_outdated(sheet, position[1])
            new = "" if is_outdated else old and self._wording.result_of(old)
            if (new == old and not is_outdated) or measures.has_same_inputs(sheet, position):
                return None
            return new and f"<{value.prefix}v>{escaped(in_workbook(new))}</{value.prefix}v>"

        for position, cell in sheet.cells():
            may_change = cell.result or (measures and cell.node.child("f"))
            if may_change and (value := cell.node.child("v")):
                own = partial(write, value, cell.result, position)
                sheet.document.replace(value.start, value.end, own)

    def ask_for_calculation(self, document: SourceDocument, book: Node) -> None:
        """A workbook without these settings is computed anyway."""
        cells = (cell for sheet in self._sheets.values() for _, cell in sheet.cells())
        if (node := book.child("calcPr")) and any(cell.node.child("f") for cell in cells):
            wording = self._wording
            set_attribute(
                document, node, "fullCalcOnLoad", lambda: "1" if wording.has_changes else None
            )

    def follow_labels(
        self, document: SourceDocument, root: Node, sheet: Sheet | None = None
    ) -> None:
        for node in root.walk(*_LABELS, "sortCondition"):
            own = node.attributes
            translated = self._translator(sheet.areas(own.get("ref", "")) if sheet else ())
            for name in own.keys() & _LABELS.get(node.name, ()):
                set_attribute(document, node, name, partial(_in_attribute, translated, own[name]))
            if "customList" in own:
                set_attribute(document, node, "customList", partial(_order, translated, node))

    def add_table(self, sheet: Sheet, table: Node) -> None:
        name = comparable(table.attributes.get("displayName", ""))
        self._names[name] = sheet.areas(table.attributes.get("ref", ""))

    def follow_drawing(self, document: SourceDocument, root: Node) -> None:
        """A chart's labels, and shapes that show a cell."""
        values = {
            own: [node for node in own.walk("v", "pt") if not node.elements]
            for own in root.walk("strRef", "multiLvlStrRef", "datalabelsRange", "strDim", "txData")
            if own.child("f")
        }
        values |= {own: own.named("t") for own in root.walk("fld") if _is_link(own)}
        for own, nodes in values.items():
            formula = own.text_of("f")
            translated = self._translator(self._named(formula))
            for node in nodes if not re.match(r"'?\[[1-9]", formula) else ():  # another workbook
                document.replace(
                    node.inner_start, node.inner_end, partial(_in_text, translated, node)
                )

    def follow_pivot_cache(
        self, package: Package, part: str, document: SourceDocument, root: Node
    ) -> None:
        if (source := next(root.walk("worksheetSource"), None)) is None:
            return
        own = source.attributes
        if any(name.endswith(":id") for name in own):  # It is in another workbook.
            return
        sheet = self._sheets.get(comparable(own.get("sheet", "")))
        areas = self._named(own.get("name", "")) or (
            sheet.areas(own.get("ref", "")) if sheet else []
        )
        translators = []
        for at, field in enumerate(root.walk("cacheField")):
            column = [a._replace(top=a.top + 1, left=a.left + at, right=a.left + at) for a in areas]
            translators.append(translated := self._translator(column))
            items = [node for own in field.named("sharedItems") for node in own.named("s")]
            old = [from_workbook(node.attributes.get("v", "")) for node in items]
            place = f"the pivot field {field.attributes.get('name')!r}"
            verdict = self._wording.add_rule(place, partial(self._distinct, column, old))
            for node in (
                node for own in field.walk("sharedItems", "groupItems") for node in own.named("s")
            ):
                set_attribute(document, node, "v", partial(_item, verdict, translated, node))
        for kind, records in package.related(part).values():
            is_there = kind == "pivotCacheRecords" and package.has(records)
            if is_there and _HAS_STRINGS.search(package.data_of(records)):
                _follow_records(*package.for_edits(records)[records], translators)

    def _distinct(self, areas: Sequence[Area], items: Sequence[str]) -> Outcome:
        """Excel takes a field with two equal items for damage."""
        changes, sources = by_source(self._wording.changes(areas)), dict[str, dict[str, str]]()
        for item in items:
            found = new_texts(changes.get(comparable(item), ())) or self._wording.translations(item)
            for text in found or [item]:
                sources.setdefault(comparable(text or item), {})[comparable(item)] = item
        misfits = [item for own in sources.values() if len(own) > 1 for item in own.values()]
        return Outcome(None if misfits else "distinct", misfits)


def _follow_records(
    document: SourceDocument, root: Node, translators: Sequence[Callable[[str], str]]
) -> None:
    for record in root.named("r"):
        for node, translated in zip(record.elements, translators, strict=False):
            if node.name == "s":
                new = partial(_in_attribute, translated, node.attributes.get("v", ""))
                set_attribute(document, node, "v", new)


def names_in_pivots(
    parts: Mapping[str, tuple[SourceDocument, Node]],
) -> tuple[list[str], list[str]]:
    """The texts that pivot tables need as they are, and the parts of texts that they look for."""
    whole, within = [], []
    for _, root in parts.values():
        has_formulas = any(root.walk("calculatedItem"))
        if any(root.walk("worksheetSource")):
            whole += [node.attributes.get("name", "") for node in root.walk("cacheField")]
            whole += [node.attributes.get("v", "") for node in root.walk("s") if has_formulas]
        within += [node.attributes.get("stringValue1", "") for node in root.walk("filter")]
    return list(map(from_workbook, whole)), within


def _is_link(field: Node) -> bool:
    return field.attributes.get("type") == "TxLink"


def _in_attribute(translated: Callable[[str], str], written: str) -> str | None:
    new = translated(old := from_workbook(written))
    return in_workbook(new) if new and new != old else None


def _item(
    verdict: Callable[[], str | None], translated: Callable[[str], str], node: Node
) -> str | None:
    return verdict() and _in_attribute(translated, node.attributes.get("v", ""))


def _in_text(translated: Callable[[str], str], node: Node) -> str | None:
    return None if (new := translated(node.text)) == node.text else escaped(new)


def _order(translated: Callable[[str], str], condition: Node) -> str:
    return ",".join(
        translated(each) or each for each in condition.attributes["customList"].split(",")
    )


class Measures:
    """The formulas whose stored results a translation outdates, since they measure or cut a text.

    It goes by whole columns, since a result that is dropped is only computed again.
    """

    def __init__(self, wording: Wording, precedents: Precedents) -> None:
        self._wording, self._precedents = wording, precedents
        self.is_outdated = cache(self._reads_a_changed_measure)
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

    def has_same_inputs(self, sheet: Sheet, position: tuple[int, int]) -> bool:
        inputs = self._precedents.inputs(Area(sheet, *position, *position))
        return not any(map(self._wording.is_rewritten, inputs))

    def _reads_a_changed_measure(self, sheet: Sheet, column: int) -> bool:
        inputs = self._precedents.inputs(Area(sheet, 1, column, MOST_ROWS, column))
        pairs = product(inputs, self._changed)
        return any(x.sheet is own and x.left <= at <= x.right for x, (own, at) in pairs)

    @cached_property
    def _changed(self) -> set[tuple[Sheet, int]]:
        changed = (own.cells for own, text in self._measured if self._is_changed(text, own))
        return {(cells.sheet, cells.left) for cells in changed}

    def _is_changed(self, text: Expression, formula: Formula) -> bool:
        whole, parts = self._precedents.sources(text, formula)
        return any(each.new != each.source for each in self._wording.changes(whole + parts))
