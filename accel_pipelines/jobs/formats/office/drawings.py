"""DrawingML, in which slides, charts, diagrams and shapes have their text."""

import re
from functools import partial

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import Code, Text, has_words, plain_text
from accel_pipelines.jobs.formats.documents.locales import in_full, target_tag
from accel_pipelines.jobs.formats.documents.tree import (
    Node,
    code_of,
    escaped,
    set_attribute,
    with_attribute,
)
from accel_pipelines.jobs.formats.office.direction import set_direction
from accel_pipelines.jobs.formats.office.package import Package
from accel_pipelines.jobs.formats.office.runs import Run, Style, look_of, pieces_of
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.text.tags import BREAK, WORD

DRAWINGS = r"drawingml\.(?:chart|chartshapes|diagramData|diagramDrawing)\+|\.drawing\+"
_SLIDES = re.compile(rf"presentationml\.(?:slide|notesSlide|slideLayout|slideMaster)\+|{DRAWINGS}")


def parse_presentation(data: bytes, name: str, reading: Reading) -> Package:
    package = Package(data, name, reading)
    package.main_part("presentation", "presentation")
    read_parts(package, _SLIDES)
    return package


def read_parts(package: Package, kinds: re.Pattern[str]) -> None:
    for part in package.parts_by_type(kinds):
        draft, root = package.xml(part)
        read_drawings(draft, root)
        package.keep(part, draft)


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
    for node in nodes:
        if node.name != "r":
            items.append(code_of(draft, node, BREAK if node.name == "br" else WORD))
            continue
        own, markup = node.child("rPr"), ""
        if own is not None:
            tag = with_attribute(draft.source[own.start : own.inner_start], "err", None)
            tag = (
                with_attribute(tag, "lang", language)
                if language and "lang" in own.attributes
                else tag
            )
            markup = tag + draft.source[own.inner_start : own.end]
        items.append(
            Run("".join(each.text for each in node.named("t")), Style(look_of(own), markup))
        )
    pieces, escape = pieces_of(items, partial(_run, paragraph.prefix))
    if has_words(plain_text(pieces)):
        text = draft.add(Text(pieces), paragraph.start)
        set_direction(draft, paragraph, language)
        draft.replace(nodes[0].start, nodes[-1].end, partial(text.written, escape))


def _run(prefix: str, style: Style, text: str) -> str:
    return f"<{prefix}r>{style.markup}<{prefix}t>{escaped(text)}</{prefix}t></{prefix}r>"
