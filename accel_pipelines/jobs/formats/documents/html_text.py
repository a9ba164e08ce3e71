"""HTML. A run of text and inline elements is one text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from html import unescape
from itertools import pairwise

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.html_attributes import (
    OPAQUE,
    attributes_for_people,
    is_translated,
    links_of,
)
from accel_pipelines.jobs.formats.documents.html_tree import BLOCKS, VOID, HtmlTree
from accel_pipelines.jobs.formats.documents.inline import (
    Code,
    Piece,
    Text,
    has_words,
    literal,
    plain_text,
    split,
)
from accel_pipelines.jobs.formats.documents.locales import is_right_to_left, target_tag
from accel_pipelines.jobs.formats.documents.tree import (
    OTHER,
    TEXT,
    Node,
    code_of,
    escaped,
    set_attribute,
)
from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.jobs.text.tags import BREAK, MARK, PAIR, WORD

TEMPLATE = re.compile(r"\{\{[^{}]{1,500}\}\}\}?|\{%[^{}]{1,500}%\}|\{#[^{}]{1,500}#\}")
_DECLARATION = re.compile(
    r"""(?:\A[^<]{0,3}<\?xml[^<>]*?encoding|<meta\b[^<>]*?charset)\s*=\s*["']?([\w.:-]+)""", re.I
)
_SPACE = " \t\n\r\f"
_SPACES = re.compile(f"[{_SPACE}]+")
_FORMATTING = frozenset([
    "b", "big", "del", "em", "font", "i", "ins", "mark", "s", "small", "span", "strong", "sub",
    "sup", "u",
])  # fmt: skip
_UNSEEN = frozenset([OTHER, "script", "style", "wbr", "rt", "rp"])


def parse(data: bytes, name: str, reading: Reading, is_xml: bool = False) -> Draft:
    draft = Draft(data, name, reading, _DECLARATION)
    tree = HtmlTree(draft)
    tree.feed(draft.source, 0)
    HtmlTexts(draft, draft.source).read(root := tree.finish())
    is_declared = is_xml or data[:1] in b"\xef\xfe\xff" or _DECLARATION.search(draft.source)
    if not is_declared and (head := next(root.walk("head"), None)):  # Browsers would guess.

        def declaration() -> str | None:
            is_needed = any(
                not (t.translation or "").isascii() for t in draft.texts if t.is_changed
            )
            return '<meta charset="utf-8"/>' if is_needed or reading.encoding != "utf-8" else None

        draft.replace(head.inner_start, head.inner_start, declaration)
    return draft


class HtmlTexts:
    def __init__(self, draft: Draft, source: str) -> None:
        """`source` is the draft's, but may have spaces for what is no part of the HTML."""
        self._draft, self._source, self._language = draft, source, target_tag(draft.reading)
        self._is_inline = cache(self._find_whether_inline)
        self._translated: set[Node] = set()  # The others are kept whole, or hold what is not.
        self.kept: list[Node] = []

    def read(self, root: Node) -> None:
        self._decide(root, True)
        self._block(root)

    def _decide(self, node: Node, inherited: bool) -> None:
        self._draft.links += links_of(node)
        if own := is_translated(node, inherited):
            self._attributes(node)
        if own and node.name not in OPAQUE:
            self._translated.add(node)
        elif inherited:
            self.kept.append(node)
        for child in () if node.name in OPAQUE else node.elements:
            self._decide(child, own)

    def _attributes(self, node: Node) -> None:
        draft, own = self._draft, node.attributes
        for name in attributes_for_people(node):
            if has_words(value := _SPACES.sub(" ", own[name])):
                text = draft.add(Text([value]), node.start)
                set_attribute(draft, node, name, partial(text.written, str))
        if node.name == "option" and "value" not in own:  # A form would send the translation.
            set_attribute(draft, node, "value", " ".join(node.text.split()))
        if self._language is None:
            return
        for name in "lang", "xml:lang":
            if name in own or (name, node.name) == ("lang", "html"):
                set_attribute(draft, node, name, self._language)
        if node.name in ("html", "body"):
            direction = "rtl" if is_right_to_left(self._language) else "ltr"
            if "dir" in own or (direction, node.name) == ("rtl", "html"):
                set_attribute(draft, node, "dir", direction)

    def _find_whether_inline(self, node: Node) -> bool:
        if node.name in BLOCKS:
            return False
        is_closed = node.inner_end < node.end or not node.children or node.name == TEXT
        return is_closed and (node.name in OPAQUE or all(map(self._is_inline, node.children)))

    def _block(self, node: Node) -> None:
        run: list[Node] = []
        for child in node.children if node.name not in OPAQUE else ():
            if node in self._translated and self._is_inline(child):
                run.append(child)
            else:
                self._run(run)
                self._block(child)
                run = []
        self._run(run)

    def _run(self, nodes: Sequence[Node]) -> None:
        with_words = [node for node in nodes if node.name not in _UNSEEN and self._has_words(node)]
        if not _is_a_sentence(nodes, with_words):
            for node in nodes:
                self._block(node)
            return
        seen = [at for at, n in enumerate(nodes) if n.name != OTHER and not n.own_text.isspace()]
        nodes = nodes[seen[0] : seen[-1] + 1]
        start, end = nodes[0].start, nodes[-1].end
        written = self._source[start:end]
        start, end = end - len(written.lstrip(_SPACE)), start + len(written.rstrip(_SPACE))
        pieces = [piece for node in nodes for piece in self._pieces(node, start, end)]
        if has_words(plain_text(pieces)):
            text = self._draft.add(Text(pieces, is_portable=True), start)
            self._draft.replace(start, end, partial(text.written, escaped))

    def _has_words(self, node: Node) -> bool:
        if node.name == TEXT:
            return has_words(node.own_text)
        return node in self._translated and any(map(self._has_words, node.children))

    def _pieces(self, node: Node, start: int, end: int) -> list[Piece]:
        if node.name == TEXT:
            written = _SPACES.sub(" ", self._source[max(start, node.start) : min(end, node.end)])
            found = split(
                written, TEMPLATE, lambda m: literal(BREAK if "%" in m[0][:2] else WORD, m[0])
            )
            return [unescape(each) if isinstance(each, str) else each for each in found]
        if node.name not in _UNSEEN and self._has_words(node):
            inner = [piece for child in node.children for piece in self._pieces(child, start, end)]
            return [self._code(node, PAIR, inner)]
        self._block(node)  # It may hold translate="yes".
        is_empty = not node.children and node.name not in VOID
        kind = BREAK if node.name == "br" else MARK if node.name in _UNSEEN or is_empty else WORD
        return [self._code(node, kind)]

    def _code(self, node: Node, kind: str, children: list[Piece] | None = None) -> Code:
        source, nodes = self._source, [node] if children else list(node.walk())
        code = code_of(self._draft, node, kind, children)
        if any(attributes_for_people(each) for each in nodes):
            return replace(code, identity=repr([node.name, *links_of(node)]))
        markup = source[node.start : node.inner_start], source[node.inner_end : node.end]
        markup = markup if children else (source[node.start : node.end], "")
        return replace(code, identity="".join(markup), portable=markup)


def _is_a_sentence(nodes: Sequence[Node], with_words: Sequence[Node]) -> bool:
    """Links or buttons side by side are texts of their own, and so are spans with no space."""
    if any(node.name == TEXT for node in with_words):
        return True
    texts = [node.text for node in nodes]
    has_spaces = any(a[-1:].isspace() or b[:1].isspace() for a, b in pairwise(texts))
    return len(with_words) > 1 and has_spaces and any(n.name in _FORMATTING for n in with_words)
