"""DrawingML, in which slides, charts, diagrams and shapes have their text."""

import re
from functools import partial

from accel_pipelines.formats.base.inline import InlineCode, Text, has_words, markup_of, plain_text
from accel_pipelines.formats.base.locales import in_full, is_right_to_left, target_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import (
    Node,
    code_of,
    escaped,
    set_attribute,
    start_tag,
    with_attribute,
)
from accel_pipelines.formats.office.direction import has_flag, set_direction, turn_slide_part
from accel_pipelines.formats.office.package import Package
from accel_pipelines.formats.office.run_direction import (
    directed,
    for_language,
    inner_markup,
    runs_right_to_left,
)
from accel_pipelines.formats.office.runs import Run, Style, pieces_of, style_of
from accel_pipelines.translate.protect.tags import BREAK, WORD

DRAWINGS = r"drawingml\.(?:chart|chartshapes|diagramData|diagramDrawing)\+|\.drawing\+"
_SLIDES = re.compile(rf"presentationml\.(?:slide|notesSlide|slideLayout|slideMaster)\+|{DRAWINGS}")
_NOTES_MASTER = re.compile(r"presentationml\.notesMaster\+")


def parse_presentation(data: bytes, name: str, options: ReadOptions) -> Package:
    package = Package(data, name, options)
    main = package.main_part("presentation", "presentation")
    parts = read_parts(package, _SLIDES)
    if (language := office_language(options)) and not options.is_output:
        parts |= package.for_edits(main, *package.parts_by_type(_NOTES_MASTER))
        was_rtl = any(has_flag(level, "rtl") for level in parts[main][1].walk("lvl1pPr"))
        for document, root in parts.values():
            turn_slide_part(document, root, language, was_rtl)
    return package


def read_parts(package: Package, kinds: re.Pattern[str]) -> dict[str, tuple[SourceDocument, Node]]:
    parts = {part: package.xml(part) for part in package.parts_by_type(kinds)}
    for part, (document, root) in parts.items():
        read_drawings(document, root)
        package.keep(part, document)
    return parts


def office_language(options: ReadOptions) -> str | None:
    """Office checks spelling by it, and wants a region."""
    return None if (tag := target_tag(options)) is None else "{0}-{2}".format(*in_full(tag))


def read_drawings(document: SourceDocument, root: Node) -> None:
    prompts = set()  # such as "Click to add a title"
    for shape in root.walk("sp") if root.name in ("sldLayout", "sldMaster") else ():
        if any(shape.walk("ph")):
            prompts |= set(shape.walk("p"))
    language = office_language(document.options)
    # Word's pictures may have their description twice.
    for node in root.walk("p", "docPr" if "wordprocessingml" in root.namespace else "cNvPr"):
        if node.name == "p" and "drawingml" in node.namespace and node not in prompts:
            _paragraph(document, node, language)
        for name in "title", "descr":
            if has_words(value := node.attributes.get(name, "")):
                text = document.add(Text([value]), node.start)
                set_attribute(document, node, name, partial(text.written, str))


def _paragraph(document: SourceDocument, paragraph: Node, language: str | None) -> None:
    nodes = [each for each in paragraph.elements if each.name not in ("pPr", "endParaRPr")]
    items: list[Run | InlineCode] = []
    properties: dict[str, Node | None] = {}  # by their markup
    for node in nodes:
        if node.name != "r":
            items.append(code_of(document, node, BREAK if node.name == "br" else WORD))
            continue
        style = style_of(node, document, language)
        properties[style.markup] = node.child("rPr")
        items.append(Run(node.text_of("t"), style))

    def run(style: Style, text: str) -> str:
        a, is_rtl = paragraph.prefix, runs_right_to_left(text)
        own = _properties(document, a, properties.get(style.markup), language, is_rtl)
        return f"<{a}r>{own}<{a}t>{escaped(text)}</{a}t></{a}r>"

    pieces, escape = pieces_of(items, run)
    if not has_words(plain_text(pieces)):
        return
    text = document.add(Text(pieces), paragraph.start)

    def write() -> str | None:
        return markup_of(directed(text.translated(), language), escape) if text.is_changed else None

    set_direction(document, paragraph, language)
    document.replace(nodes[0].start, nodes[-1].end, write)


def _properties(
    document: SourceDocument, a: str, own: Node | None, language: str | None, is_rtl: bool
) -> str:
    """PowerPoint tells a run's direction by its language, so such a run must name that."""
    is_rtl = is_rtl and language is not None
    if own is None and not is_rtl:
        return ""
    tag = with_attribute(start_tag(document, own), "err", None) if own else f"<{a}rPr>"
    if language and (is_right_to_left(language) if is_rtl else own and "lang" in own.attributes):
        tag = with_attribute(tag, "lang", language)
    inner = inner_markup(document, for_language(own, language), f'<{a}rtl val="1"/>' * is_rtl)
    return f"{tag}{inner}</{a}rPr>" if inner else f"{tag[:-1]}/>"
