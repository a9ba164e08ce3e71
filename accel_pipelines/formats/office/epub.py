"""EPUB: its chapters as HTML, and its title and table of contents."""

from functools import partial

from accel_pipelines.formats.base.inline import Text, has_words
from accel_pipelines.formats.base.locales import is_right_to_left, target_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, escaped, set_attribute
from accel_pipelines.formats.markup import html_text
from accel_pipelines.formats.office.package import Package, beside
from accel_pipelines.translate.protect.tags import Syntax

_CONTAINER, _ENCRYPTION = "META-INF/container.xml", "META-INF/encryption.xml"
_CHAPTERS, _CONTENTS = ("application/xhtml+xml", "text/html"), "application/x-dtbncx+xml"


def parse(data: bytes, name: str, options: ReadOptions) -> Package:
    package = Package(data, name, options)
    roots = [each.attributes for each in package.xml(_CONTAINER)[1].walk("rootfile")]
    if not (
        lists := [own["full-path"] for own in roots if own.get("full-path", "").endswith(".opf")]
    ):
        raise ValueError(f"{name} is damaged: its {_CONTAINER} names no book.")
    locked = package.xml(_ENCRYPTION)[1].walk("CipherReference") if package.has(_ENCRYPTION) else ()
    encrypted = {beside("", each.attributes.get("URI", "")) for each in locked}
    parts = {}
    for part in lists:
        document, root = package.xml(part)
        _plain_elements(document, root, "title", "description")
        package.keep(part, document)
        for item in (each.attributes for each in root.walk("item")):
            parts[beside(part, item.get("href", ""))] = item.get("media-type")
    for part, kind in sorted(parts.items()):
        if kind not in (*_CHAPTERS, _CONTENTS):
            continue
        if part in encrypted:
            raise ValueError(f"{name} is encrypted (DRM), so its text cannot be read.")
        if kind == _CONTENTS:
            document, root = package.xml(part)
            _plain_elements(document, root, "text")
        else:
            document = html_text.parse(
                package.data_of(part), package.place(part), package.options, True
            )
        package.keep(part, document)
    return package


def _plain_elements(document: SourceDocument, root: Node, *names: str) -> None:
    """A description may hold HTML, as text."""
    authors = {node for each in root.walk("docAuthor") for node in each.walk()}
    for node in root.walk(*names):
        if has_words(node.text) and not node.elements and node not in authors:
            text = document.add(Text([" ".join(node.text.split())], Syntax.STRING), node.start)
            document.replace(node.inner_start, node.inner_end, partial(text.written, escaped))
    if (tag := target_tag(document.options)) is None:
        return
    for node in root.walk():
        if "xml:lang" in node.attributes:
            set_attribute(document, node, "xml:lang", tag)
        if node.name == "language" and node.children:
            document.replace(node.inner_start, node.inner_end, tag)
        if node.name == "spine" and not root.attributes.get("version", "2").startswith("2"):
            name = "page-progression-direction"
            direction = "rtl" if is_right_to_left(tag) else "ltr"
            if direction == "rtl" or name in node.attributes:
                set_attribute(document, node, name, direction)
