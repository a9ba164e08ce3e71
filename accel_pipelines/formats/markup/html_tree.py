"""Parses HTML into a tree, with the end tags that it may leave out."""

import re
from collections.abc import Collection
from html.parser import HTMLParser

from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import DEEPEST, OTHER, TEXT, Node, too_deep
from accel_pipelines.formats.markup.embedded import without_server_code

VOID = frozenset([
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source",
    "track", "wbr",
])  # fmt: skip
BLOCKS = frozenset([
    "address", "article", "aside", "blockquote", "body", "caption", "center", "col", "colgroup",
    "datalist", "dd", "details", "dialog", "dir", "div", "dl", "dt", "fieldset", "figcaption",
    "figure", "footer", "form", "frame", "frameset", "h1", "h2", "h3", "h4", "h5", "h6", "head",
    "header", "hgroup", "hr", "html", "legend", "li", "link", "main", "menu", "meta", "nav",
    "noscript", "ol", "optgroup", "option", "p", "pre", "section", "select", "summary", "table",
    "tbody", "td", "template", "tfoot", "th", "thead", "title", "tr", "ul",
])  # fmt: skip
# A start tag ends those open elements, unless one of the second kind stands between.
_ENDS = {
    "li": ({"li"}, {"ul", "ol", "menu"}),
    **dict.fromkeys(("dd", "dt"), ({"dd", "dt"}, {"dl"})),
    **dict.fromkeys(("td", "th"), ({"td", "th"}, {"table"})),
    "tr": ({"tr"}, {"table"}),
    **dict.fromkeys(("tbody", "tfoot"), ({"thead", "tbody"}, {"table"})),
    "option": ({"option"}, {"select"}),
    "optgroup": ({"optgroup"}, {"select"}),
    "body": ({"head"}, {"html"}),
    "a": ({"a"}, BLOCKS),
}
_IN_PARAGRAPHS = {
    "datalist",
    "link",
    "meta",
    "noscript",
    "option",
    "optgroup",
    "select",
    "template",
}


class HtmlTree:
    """It may be fed several parts of a document, between which no text goes on."""

    def __init__(self, document: SourceDocument) -> None:
        self._document, size = document, len(document.source)
        self.root = Node("", 0, 0, size, size)
        self._opened = [self.root]

    def feed(self, text: str, offset: int) -> None:
        try:
            events = _Events(without_server_code(text)).found
        except AssertionError as error:
            raise ValueError(f"{self._document.name} is not HTML: {error}.") from None
        ends = [*(event[0] for event in events[1:]), len(text)]
        for (start, kind, name, attributes), end in zip(events, ends, strict=False):
            start, end = offset + start, offset + end
            if kind in (TEXT, OTHER):
                self._append(Node(kind, start, start, end, end, own_text=name))
            elif kind != "end":
                self._start(Node(name, start, end, end, end, attributes), is_empty=kind == "empty")
            elif (depth := self._depth_of({name})) is None:
                self._append(Node(name if name in BLOCKS else OTHER, start, end, end, end))
            else:
                self._close(depth, start).end = end
        end = offset + len(text)
        self._append(Node("hr", end, end, end, end))

    def finish(self) -> Node:
        if len(self._opened) > 1:
            self._close(1, self.root.end)
        return self.root

    def _append(self, node: Node) -> None:
        self._opened[-1].children.append(node)

    def _start(self, node: Node, is_empty: bool) -> None:
        rules = [_ENDS[node.name]] if node.name in _ENDS else []
        if node.name in BLOCKS - _IN_PARAGRAPHS:
            rules.append(({"p"}, {"button", "object", "td", "th", "template"}))
        for names, fences in rules:
            if (depth := self._depth_of(names, fences)) is not None:
                self._close(depth, node.start)
        self._append(node)
        if not is_empty and node.name not in VOID:
            if len(self._opened) > DEEPEST:
                raise too_deep(self._document, node.start)
            self._opened.append(node)

    def _depth_of(self, names: set[str], fences: Collection[str] = ()) -> int | None:
        for depth in range(len(self._opened) - 1, 0, -1):
            if (name := self._opened[depth].name) in names:
                return depth
            if name in fences:
                break
        return None

    def _close(self, depth: int, place: int) -> Node:
        for node in (closed := self._opened[depth:]):
            node.inner_end = node.end = place
        del self._opened[depth:]
        return closed[0]


class _Events(HTMLParser):
    """Each with its start, its kind, its name or text, and its attributes."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self._lines = [0, *(each.end() for each in re.finditer("\n", text))]
        self.found: list[tuple[int, str, str, dict[str, str]]] = []
        self._is_closing = self._is_cut = False
        self.feed(text)
        self._is_closing = True
        self.close()

    def _note(self, kind: str, name: str, attributes: list[tuple[str, str | None]]) -> None:
        line, column = self.getpos()
        values = {key: value or "" for key, value in reversed(attributes)}
        self.found.append((self._lines[line - 1] + column, kind, name, values))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._note("start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._note("empty", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._note("end", tag, [])

    def handle_data(self, data: str) -> None:
        if self._is_closing and (self._is_cut or re.match("<[A-Za-z!/]|<$", data)):
            self._is_cut = True  # within a tag
            self._note(OTHER, "", [])
        elif self.found and self.found[-1][1] == TEXT:  # A lone "<" comes by itself.
            start, _, before, _ = self.found[-1]
            self.found[-1] = start, TEXT, before + data, {}
        else:
            self._note(TEXT, data, [])

    def handle_comment(self, data: str) -> None:
        self._note(OTHER, "", [])

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]
