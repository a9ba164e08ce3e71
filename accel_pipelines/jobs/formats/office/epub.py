"""EPUB: its chapters as HTML, and its title and table of contents."""

from functools import partial

from accel_pipelines.jobs.formats.documents import html_text
from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import Text, has_words
from accel_pipelines.jobs.formats.documents.locales import is_right_to_left, target_tag
from accel_pipelines.jobs.formats.documents.tree import Node, escaped, set_attribute
from accel_pipelines.jobs.formats.office.package import Package, beside
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.text.tags import Syntax

_CONTAINER, _ENCRYPTION = "META-INF/container.xml", "META-INF/encryption.xml"
_CHAPTERS, _CONTENTS = ("application/xhtml+xml", "text/html"), "application/x-dtbncx+xml"


def parse(data: bytes, name: str, reading: Reading) -> Package:
    package = Package(data, name, reading)
    roots = [each.attributes for each in package.xml(_CONTAINER)[1].walk("rootfile")]
    if not (
        lists := [own["full-path"] for own in roots if own.get("full-path", "").endswith(".opf")]
    ):
        raise ValueError(f"{name} is damaged: its {_CONTAINER} names no book.")
    locked = package.xml(_ENCRYPTION)[1].walk("CipherReference") if package.has(_ENCRYPTION) else ()
    encrypted = {beside("", each.attributes.get("URI", "")) for each in locked}
    parts = {}
    for part in lists:
        draft, root = package.xml(part)
        _plain_elements(draft, root, "title", "description")
        package.keep(part, draft)
        for item in (each.attributes for each in root.walk("item")):
            parts[beside(part, item.get("href", ""))] = item.get("media-type")
    for part, kind in sorted(parts.items()):
        if kind not in (*_CHAPTERS, _CONTENTS):
            continue
        if part in encrypted:
            raise ValueError(f"{name} is encrypted (DRM), so its text cannot be read.")
        if kind == _CONTENTS:
            draft, root = package.xml(part)
            _plain_elements(draft, root, "text")
        else:
            draft = html_text.parse(
                package.data_of(part), package.place(part), package.reading, True
            )
        package.keep(part, draft)
    return package


def _plain_elements(draft: Draft, root: Node, *names: str) -> None:
    """A description may hold HTML, as text."""
    authors = {node for each in root.walk("docAuthor") for node in each.walk()}
    for node in root.walk(*names):
        if has_words(node.text) and not node.elements and node not in authors:
            text = draft.add(Text([" ".join(node.text.split())], Syntax.STRING), node.start)
            draft.replace(node.inner_start, node.inner_end, partial(text.written, escaped))
    if (tag := target_tag(draft.reading)) is None:
        return
    for node in root.walk():
        if "xml:lang" in node.attributes:
            set_attribute(draft, node, "xml:lang", tag)
        if node.name == "language" and node.children:
            draft.replace(node.inner_start, node.inner_end, tag)
        if node.name == "spine" and not root.attributes.get("version", "2").startswith("2"):
            name, direction = (
                "page-progression-direction",
                "rtl" if is_right_to_left(tag) else "ltr",
            )
            if direction == "rtl" or name in node.attributes:
                set_attribute(draft, node, name, direction)
