"""DrawingML, in which slides, charts, diagrams and shapes have their text."""

import re
from functools import partial

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import (
    Code,
    Text,
    has_words,
    markup_of,
    plain_text,
)
from accel_pipelines.jobs.formats.documents.locales import in_full, is_right_to_left, target_tag
from accel_pipelines.jobs.formats.documents.tree import (
    Node,
    code_of,
    escaped,
    set_attribute,
    start_tag,
    with_attribute,
)
from accel_pipelines.jobs.formats.office.direction import has_flag, set_direction, turn_slide_part
from accel_pipelines.jobs.formats.office.package import Package
from accel_pipelines.jobs.formats.office.run_direction import (
    directed,
    for_language,
    inner_markup,
    runs_right_to_left,
)
from accel_pipelines.jobs.formats.office.runs import Run, Style, pieces_of, style_of
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.text.tags import BREAK, WORD

DRAWINGS = r"drawingml\.(?:chart|chartshapes|diagramData|diagramDrawing)\+|\.drawing\+"
_SLIDES = re.compile(rf"presentationml\.(?:slide|notesSlide|slideLayout|slideMaster)\+|{DRAWINGS}")
_NOTES_MASTER = re.compile(r"presentationml\.notesMaster\+")


def parse_presentation(data: bytes, name: str, reading: Reading) -> Package:
    package = Package(data, name, reading)
    main = package.main_part("presentation", "presentation")
    parts = read_parts(package, _SLIDES)
    if (language := office_language(reading)) and not reading.is_output:
        parts |= package.for_edits(main, *package.parts_by_type(_NOTES_MASTER))
        was_rtl = any(has_flag(level, "rtl") for level in parts[main][1].walk("lvl1pPr"))
        for draft, root in parts.values():
            turn_slide_part(draft, root, language, was_rtl)
    return package


def read_parts(package: Package, kinds: re.Pattern[str]) -> dict[str, tuple[Draft, Node]]:
    parts = {part: package.xml(part) for part in package.parts_by_type(kinds)}
    for part, (draft, root) in parts.items():
        read_drawings(draft, root)
        package.keep(part, draft)
    return parts


def office_language(reading: Reading) -> str | None:
    """Office checks spelling by it, and wants a region."""
    return None if (tag := target_tag(reading)) is None else "{0}-{2}".format(*in_full(tag))


def read_drawings(draft: Draft, root: Node) -> None:
    prompts = set()  # such as "Click to add a title"
    for shape in root.walk("sp") if root.name in ("sldLayout", "sldMaster") else ():
        if any(shape.walk("ph")):
            prompts |= set(shape.walk("p"))
    language = office_language(draft.reading)
    # Word's pictures may have their description twice.
    for node in root.walk("p", "docPr" if "wordprocessingml" in root.namespace else "cNvPr"):
        if node.name == "p" and "drawingml" in node.namespace and node not in prompts:
            _paragraph(draft, node, language)
        for name in "title", "descr":
            if has_words(value := node.attributes.get(name, "")):
                text = draft.add(Text([value]), node.start)
                set_attribute(draft, node, name, partial(text.written, str))


def _paragraph(draft: Draft, paragraph: Node, language: str | None) -> None:
    nodes = [each for each in paragraph.elements if each.name not in ("pPr", "endParaRPr")]
    items: list[Run | Code] = []
    properties: dict[str, Node | None] = {}  # by their markup
    for node in nodes:
        if node.name != "r":
            items.append(code_of(draft, node, BREAK if node.name == "br" else WORD))
            continue
        style = style_of(node, draft, language)
        properties[style.markup] = node.child("rPr")
        items.append(Run("".join(each.text for each in node.named("t")), style))

    def run(style: Style, text: str) -> str:
        a, is_rtl = paragraph.prefix, runs_right_to_left(text)
        own = _properties(draft, a, properties.get(style.markup), language, is_rtl)
        return f"<{a}r>{own}<{a}t>{escaped(text)}</{a}t></{a}r>"

    pieces, escape = pieces_of(items, run)
    if not has_words(plain_text(pieces)):
        return
    text = draft.add(Text(pieces), paragraph.start)

    def write() -> str | None:
        return markup_of(directed(text.translated(), language), escape) if text.is_changed else None

    set_direction(draft, paragraph, language)
    draft.replace(nodes[0].start, nodes[-1].end, write)


def _properties(draft: Draft, a: str, own: Node | None, language: str | None, is_rtl: bool) -> str:
    """PowerPoint tells a run's direction by its language, so such a run must name that."""
    is_rtl = is_rtl and language is not None
    if own is None and not is_rtl:
        return ""
    tag = with_attribute(start_tag(draft, own), "err", None) if own else f"<{a}rPr>"
    if language and (is_right_to_left(language) if is_rtl else own and "lang" in own.attributes):
        tag = with_attribute(tag, "lang", language)
    inner = inner_markup(draft, for_language(own, language), f'<{a}rtl val="1"/>' * is_rtl)
    return f"{tag}{inner}</{a}rPr>" if inner else f"{tag[:-1]}/>"
