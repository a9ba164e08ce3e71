"""A sheet's columns of answers and offsets, which follow a text that is translated in its place."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter

from accel_pipelines.formats.base.inline import Text, plain_text
from accel_pipelines.formats.base.records import Annotation, BadRow, Keys
from accel_pipelines.formats.base.tree import with_attribute
from accel_pipelines.formats.datasets.guessed_spans import judged
from accel_pipelines.formats.datasets.offset_units import values_of
from accel_pipelines.formats.datasets.standoff import Standoff, may_have_offsets, nearest
from accel_pipelines.formats.office.cells import RichText, Sheet, SheetCell
from accel_pipelines.formats.office.wording import Wording
from accel_pipelines.translate.protect.tags import without_tags
from accel_pipelines.translate.units import Unit


def follow_offsets(sheet: Sheet, header: int, names: Sequence[str], wording: Wording) -> None:
    """Call it once the cells have their texts. `names` are the header's, by column."""
    columns = {name: at for at, name in enumerate(names) if name}
    found: dict[str, list[tuple[_SheetRow, list[Annotation]]]] = {}  # by the column of their text
    for number, (_, cells) in sheet.rows.items() if not sheet.document.options.is_output else ():
        own = {name: cells[at] for name, at in columns.items() if at in cells}
        texts = (cell.content.text for cell in own.values() if cell.content)
        if number > header and may_have_offsets(names, texts):
            try:
                for name, each in (
                    row := _SheetRow(sheet, number, columns, own, wording)
                ).annotations():
                    found.setdefault(name, []).append((row, each))
            except BadRow as error:
                raise ValueError(f"Row {number} of the sheet {sheet.name!r} {error}.") from None
    for name, rows in found.items():
        for (row, _), each in judged(rows, itemgetter(1)):
            row.annotate(name, each)


class _SheetRow:
    def __init__(
        self,
        sheet: Sheet,
        number: int,
        columns: Mapping[str, int],
        cells: Mapping[str, SheetCell],
        wording: Wording,
    ) -> None:
        self._sheet, self._cells, self._wording = sheet, cells, wording
        self._positions = {name: (number, columns[name]) for name in cells}
        self._texts = {
            name: text
            for name, position in self._positions.items()
            if (text := wording.texts.get((sheet, position)))
        }

    def annotations(self) -> Iterator[tuple[str, list[Annotation]]]:
        """Each text is a record of its own, so it is shown alone."""
        standoff = Standoff({name: _value(cell) for name, cell in self._cells.items()})
        for name, text in self._texts.items():
            found = standoff.annotations([Unit(name, text.tagged)], [(name,)])
            has_lookalike = without_tags(text.tagged) != plain_text(text.pieces)
            if has_lookalike and any(each.has_content for each in found):
                raise BadRow(
                    f"has offsets into {name!r}, which has a tag such as <g1>. Save it as CSV"
                )
            yield name, found

    def annotate(self, name: str, found: list[Annotation]) -> None:
        if not self._sheet.document.options.columns:  # It may be any sheet with a column `Start`.
            found = [each for each in found if _is_sure(each)]
        self._texts[name].annotations = found
        for other in {str(keys[0]) for each in found for keys in values_of(each, "", -1, "")}:
            self._follow(self._texts[name], other)

    def _follow(self, text: Text, name: str) -> None:
        sheet, position, node = self._sheet, self._positions[name], self._cells[name].node
        write, was_replaced = partial(self._written, text, name), sheet.replaced.get(position, bool)
        sheet.overrides[position] = write
        sheet.document.replace(node.start, node.end, write)
        sheet.replaced[position] = lambda: write() is not None or was_replaced()

    def _written(self, text: Text, name: str) -> str | None:
        (node, content), own = self._cells[name], self._texts.get(name)
        if own and own.is_by_person:
            return None
        if self._wording.rewrites(text):
            value = self._values(text).get((name,))
        else:  # A rule holds the text back, so its answer stays too.
            value = content.text if own and content else None
        if value is None:
            return None
        if content:
            new = RichText([str(value)], content.escape)
            return self._sheet.written(node, self._positions[name], new)
        tag = with_attribute(self._sheet.document.source[node.start : node.inner_start], "t", None)
        return f"{tag}<{node.prefix}v>{value}</{node.prefix}v></{node.prefix}c>"

    def _values(self, text: Text) -> dict[Keys, object]:
        """With the offsets of an answer that a person has edited."""
        values, new = dict(text.values or {}), plain_text(text.translated())
        for each in text.annotations:
            answer = self._texts.get(str(each.text_at[0])) if each.text_at else None
            if answer and answer.is_by_person and each.start_at in values:
                words = plain_text(answer.translated())
                start = nearest(words, new, int(str(values[each.start_at])))
                values |= values_of(each, new, start, words)
                if start < 0:
                    self._sheet.document.options.warn(
                        f"{text.label} lacks the answer in {answer.label}, whose offset is now -1."
                    )
        return values


def _value(cell: SheetCell) -> object:
    if cell.content:
        return cell.content.text
    is_number = cell.node.attributes.get("t", "n") == "n" and not cell.node.child("f")
    whole = cell.node.text.strip().removesuffix(".0")
    return int(whole) if is_number and re.fullmatch("-?[0-9]{1,9}", whole) else None


def _is_sure(annotation: Annotation) -> bool:
    if annotation.packed or annotation.tokens:
        return True
    is_answer = "answer" in str(annotation.start_at).lower()
    return annotation.start >= 0 and (is_answer or annotation.end_at is not None)
