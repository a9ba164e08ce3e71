"""Parses XML. No entity is expanded or fetched: a reference to one stays as it is written."""

import re
from xml.parsers import expat

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import DEEPEST, ENTITY, NOT_XML, OTHER, TEXT, Node, too_deep

_XML_DECLARATION = re.compile(r"""\A[^<]{0,3}<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")
_START_TAG = re.compile(r"""<(?:[^>"']+|"[^"]*"|'[^']*')*>""")
_REFERENCE = re.compile(r"[&%](?!#|amp;|lt;|gt;|quot;|apos;)[\w.:-]+;")
_LONGEST_ENTITY = 1000


class _XmlDocument(SourceDocument):
    def encoded(self, text: str) -> bytes:
        """No escape or CDATA section holds these, whichever writer they came from."""
        return super().encoded(NOT_XML.sub("\ufffd", text))


def read_xml(data: bytes, name: str, options: ReadOptions) -> tuple[SourceDocument, Node]:
    document = _XmlDocument(data, name, options, _XML_DECLARATION)
    return document, root_of(document)


def root_of(document: SourceDocument) -> Node:
    return _Builder(document).root()


class _Builder:
    def __init__(self, document: SourceDocument) -> None:
        self._document, self._data = document, document.source.encode()
        self._bytes = self._characters = 0
        self._opened = [Node("", 0, 0, 0, 0)]
        self._texts: list[str] = []
        self._end = 0  # of the last node or tag
        self._parser = parser = expat.ParserCreate("utf-8", "\n")
        parser.namespace_prefixes = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._finish
        parser.CharacterDataHandler, parser.DefaultHandler = self._texts.append, self._other
        parser.StartCdataSectionHandler = parser.EndCdataSectionHandler = lambda: None
        parser.EntityDeclHandler = self._check_entity

    def root(self) -> Node:
        try:
            self._parser.Parse(self._data, True)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise ValueError(
                f"Line {error.lineno} of {self._document.name} is not well-formed XML ({cause}: "
                f"column {error.offset + 1})."
            ) from None
        return self._opened[0].elements[0]

    def _place(self) -> int:
        """Ends any text before it. expat counts bytes."""
        index = self._parser.CurrentByteIndex
        self._characters += len(self._data[self._bytes : index].decode())
        self._bytes, place = index, self._characters
        if self._texts:
            text = Node(TEXT, self._end, self._end, place, place, own_text="".join(self._texts))
            self._opened[-1].children.append(text)
            self._texts.clear()
        return place

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        start = self._place()
        if len(self._opened) > DEEPEST:
            raise too_deep(self._document, start)
        self._end = end = _START_TAG.match(self._document.source, start).end()  # type: ignore[union-attr]
        namespace, local, prefix = _parts(name)
        written = {"{2}{1}".format(*_parts(key)): value for key, value in attributes.items()}
        node = Node(local, start, end, end, end, written, [], "", namespace, prefix)
        self._opened[-1].children.append(node)
        self._opened.append(node)

    def _finish(self, _: str) -> None:
        node, source = self._opened[-1], self._document.source
        if source[node.inner_start - 2] != "/":
            node.inner_end = self._place()
            self._end = node.end = source.index(">", node.inner_end) + 1
        self._opened.pop()

    def _other(self, written: str) -> None:
        if len(self._opened) > 1:
            start = self._place()
            self._end = end = start + len(written)
            kind = ENTITY if written.startswith("&") else OTHER
            self._opened[-1].children.append(Node(kind, start, end, end, end))

    def _check_entity(self, name: str, _: bool, value: str | None, *__: object) -> None:
        """expat would expand it within an attribute."""
        if value and (len(value) > _LONGEST_ENTITY or _REFERENCE.search(value)):
            raise ValueError(
                f"The entity {name!r} in {self._document.name} refers to another, or has more than "
                f"{_LONGEST_ENTITY:,} characters, which is the limit."
            )


def _parts(name: str) -> tuple[str, str, str]:
    """Its namespace, its local name, and its prefix with the colon."""
    match name.split("\n"):
        case [namespace, local, prefix]:
            return namespace, local, f"{prefix}:"
        case [namespace, local]:
            return namespace, local, ""
    return "", name, ""
