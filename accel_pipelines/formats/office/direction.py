"""Whether a paragraph, a table or a sheet runs from right to left."""

import re
from collections.abc import Iterable

from accel_pipelines.formats.base.locales import is_right_to_left
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, set_attribute, start_tag
from accel_pipelines.formats.office.run_direction import (
    add_complex_twins,
    is_on,
    starts_right_to_left,
)

# Word wants properties in its schema's order. These follow the direction's.
_AFTER_BIDI = frozenset([
    "adjustRightInd", "snapToGrid", "spacing", "ind", "contextualSpacing", "mirrorIndents",
    "suppressOverlap", "jc", "textDirection", "textAlignment", "textboxTightWrap", "outlineLvl",
    "divId", "cnfStyle", "rPr", "sectPr", "pPrChange",
    "rtlGutter", "docGrid", "printerSettings", "sectPrChange",
    "tblStyleRowBandSize", "tblStyleColBandSize", "tblW", "tblCellSpacing", "tblInd", "tblBorders",
    "tblLayout", "tblCellMar", "tblLook", "tblCaption", "tblDescription", "tblPrChange",
])  # fmt: skip
_LEVEL = re.compile(r"lvl\dpPr")
_OTHER_SIDE = {"l": "r", "r": "l"}


def set_direction(document: SourceDocument, paragraph: Node, language: str | None) -> None:
    """For Word's paragraphs, and DrawingML's."""
    if language is None:
        return
    own, prefix, is_rtl = paragraph.child("pPr"), paragraph.prefix, is_right_to_left(language)
    is_words = "wordprocessingml" in paragraph.namespace
    if own is None:
        if is_rtl:
            inner = f"><{prefix}bidi/></{prefix}pPr>" if is_words else ' rtl="1"/>'
            new = f"{start_tag(document, paragraph)}<{prefix}pPr{inner}"
            document.replace(paragraph.start, paragraph.inner_start, new)
    elif not is_words:
        _turn(document, own, is_rtl, starts_right_to_left(paragraph.text))
    elif is_rtl:
        _switch_on(document, own, "bidi")
    else:
        _switch_off(document, own, "bidi", "rtl")


def turn_word_part(document: SourceDocument, root: Node, language: str | None) -> None:
    """Its sections and tables, or the styles that paragraphs and runs inherit from."""
    if language is None or document.options.is_output or "wordprocessingml" not in root.namespace:
        return
    if root.name == "styles":
        add_complex_twins(document, root, language)
        if not is_right_to_left(language):
            _switch_off(document, root, "bidi", "bidiVisual", "rtl")
        return
    for node in root.walk("sectPr", "tblPr"):
        name = "bidi" if node.name == "sectPr" else "bidiVisual"
        if not is_right_to_left(language):
            _switch_off(document, node, name)
        else:
            _switch_on(document, node, name)


def turn_slide_part(document: SourceDocument, root: Node, language: str, was_rtl: bool) -> None:
    """Its tables, and the levels that paragraphs inherit from. `was_rtl` is of the whole file."""
    is_rtl = is_right_to_left(language)
    for node in root.walk():
        if _LEVEL.fullmatch(node.name) and node.attributes.keys() & {"algn", "rtl"}:
            _turn(document, node, is_rtl, was_rtl)
        elif node.name == "tblPr":
            _set_flag(document, node, "rtl", is_rtl)


def turn_sheet(document: SourceDocument, root: Node, language: str) -> None:
    for view in root.walk("sheetView"):
        _set_flag(document, view, "rightToLeft", is_right_to_left(language))


def free_reading_order(document: SourceDocument, styles: Node, languages: Iterable[str]) -> None:
    """A cell takes its direction from its first letter, unless its style names one."""
    opposite = {"1" if is_right_to_left(language) else "2" for language in languages}
    for node in styles.walk("alignment"):
        if node.attributes.get("readingOrder") in opposite:
            set_attribute(document, node, "readingOrder", "0")


def has_flag(node: Node, name: str) -> bool:
    return node.attributes.get(name) in ("1", "true")


def _set_flag(document: SourceDocument, node: Node, name: str, value: bool) -> None:
    if value or has_flag(node, name):
        set_attribute(document, node, name, str(int(value)))


def _turn(document: SourceDocument, properties: Node, is_rtl: bool, inherited: bool) -> None:
    """Unlike Word's, DrawingML's alignment names a side of the page."""
    _set_flag(document, properties, "rtl", is_rtl)
    was_rtl = has_flag(properties, "rtl") if "rtl" in properties.attributes else inherited
    side = _OTHER_SIDE.get(properties.attributes.get("algn", ""))
    if side and was_rtl != is_rtl and not document.options.is_output:
        set_attribute(document, properties, "algn", side)


def _switch_on(document: SourceDocument, properties: Node, name: str) -> None:
    prefix = properties.prefix
    new = f"<{prefix}{name}/>"
    if old := properties.child(name):
        document.replace(old.start, old.end, new)
    elif properties.inner_end == properties.end:
        whole = f"{start_tag(document, properties)}{new}</{prefix}{properties.name}>"
        document.replace(properties.start, properties.end, whole)
    else:
        later = _AFTER_BIDI | {"shd"} if properties.name == "tblPr" else _AFTER_BIDI
        starts = (each.start for each in properties.elements if each.name in later)
        place = next(starts, properties.inner_end)
        document.replace(place, place, new)


def _switch_off(document: SourceDocument, root: Node, *names: str) -> None:
    """A section within a paragraph's properties has a turn of its own."""
    sections = {node for own in root.named("sectPr") for node in own.walk()}
    for node in root.walk(*names):
        if is_on(node) and node not in sections:
            document.replace(node.start, node.end, "")
