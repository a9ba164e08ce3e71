"""The elements of XML or HTML, at their places in the text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from accel_pipelines.formats.base.inline import InlineCode, Piece
from accel_pipelines.formats.base.source_document import SourceDocument

TEXT, ENTITY, OTHER = "#text", "#entity", "#other"  # The last is a comment or the like.
DEEPEST = 200
_NAME = re.compile(r"<[^\s/>]*")
_ATTRIBUTE = re.compile(r"""[\s/]*([^\s/>][^\s=/>]*)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""")
NOT_XML = re.compile(r"[\0-\b\v\f\x0e-\x1f\ufffe\uffff\ud800-\udfff]")
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


@dataclass(slots=True, eq=False)
class Node:
    name: str  # without its prefix
    start: int
    inner_start: int
    inner_end: int  # Without an end tag, it is `end`.
    end: int
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Node"] = field(default_factory=list)
    own_text: str = ""
    namespace: str = ""
    prefix: str = ""  # with its colon

    @property
    def elements(self) -> list["Node"]:
        return [child for child in self.children if not child.name.startswith("#")]

    @property
    def text(self) -> str:
        return self.own_text + "".join(child.text for child in self.children)

    def named(self, name: str) -> list["Node"]:
        return [child for child in self.children if child.name == name]

    def text_of(self, name: str) -> str:
        return "".join(child.text for child in self.named(name))

    def child(self, name: str) -> "Node | None":
        return next((child for child in self.children if child.name == name), None)

    def walk(self, *names: str) -> Iterator["Node"]:
        """It and all within it, or those of these names, in the document's order."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            if not names or node.name in names:
                yield node
            waiting += reversed(node.children)


def escaped(text: str) -> str:
    return NOT_XML.sub("\ufffd", text).translate(_IN_TEXT)


def _quoted(value: str) -> str:
    return f'"{escaped(value).translate(_IN_ATTRIBUTE)}"'


def too_deep(document: SourceDocument, place: int) -> ValueError:
    return document.error(place, f"is within more than {DEEPEST} elements, which is the limit")


def with_attribute(tag: str, name: str, value: str | None) -> str:
    """A start tag with that value, or for None without the attribute."""
    start, end, written_name = _attribute_in(tag, 0, name)
    return tag[:start] + ("" if value is None else f"{written_name}={_quoted(value)}") + tag[end:]


def set_attribute(
    document: SourceDocument, node: Node, name: str, value: str | Callable[[], str | None]
) -> None:
    """`name` is as it is written, with any prefix."""
    start, end, written_name = _attribute_in(document.source, node.start, name)

    def write() -> str | None:
        new = value() if callable(value) else value
        is_same = new is None or new == node.attributes.get(name)
        return None if is_same else f"{written_name}={_quoted(str(new))}"

    document.replace(start, end, write)


def _attribute_in(text: str, tag: int, name: str) -> tuple[int, int, str]:
    """Where it is or would be, and its name with the space before it."""
    place = _NAME.match(text, tag).end()  # type: ignore[union-attr]
    while found := _ATTRIBUTE.match(text, place):
        if found[1].lower() == name.lower():
            return place, found.end(), text[place : found.end(1)]
        place = found.end()
    return place, place, f" {name}"


def start_tag(document: SourceDocument, node: Node) -> str:
    """For an element that is to get content, though it may be written as `<a/>`."""
    tag = document.source[node.start : node.inner_start]
    return tag[:-2].rstrip() + ">" if tag.endswith("/>") else tag


def code_of(
    document: SourceDocument, node: Node, kind: str, children: list[Piece] | None = None
) -> InlineCode:
    """A pair of tags around the children, or else the whole node. Edits within it are kept."""

    def write(inner: str) -> str:
        if children is None:
            return document.part(node.start, node.end)
        return (
            document.part(node.start, node.inner_start)
            + inner
            + document.source[node.inner_end : node.end]
        )

    identity = repr([node.name, node.attributes.get("id")])
    source = document.source
    tags = source[node.start : node.inner_start], source[node.inner_end : node.end]
    markup = (source[node.start : node.end], "") if children is None else tags
    return InlineCode(kind, identity, write, children or (), portable=markup)
