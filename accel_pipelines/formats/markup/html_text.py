"""HTML. A run of text and inline elements is one text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from html import unescape
from itertools import pairwise

from accel_pipelines.formats.base.inline import (
    InlineCode,
    Piece,
    Text,
    has_words,
    plain_text,
    split,
)
from accel_pipelines.formats.base.locales import is_right_to_left, target_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import OTHER, TEXT, Node, code_of, escaped, set_attribute
from accel_pipelines.formats.markup.embedded import EMBEDDED, embedded_code
from accel_pipelines.formats.markup.html_attributes import (
    OPAQUE,
    attributes_for_people,
    is_translated,
    links_of,
)
from accel_pipelines.formats.markup.html_tree import BLOCKS, VOID, HtmlTree
from accel_pipelines.languages.codes import base_language
from accel_pipelines.translate.protect.tags import BREAK, MARK, PAIR, WORD

_DECLARATION = re.compile(
    r"\A(?:[^<]{0,3}<\?xml[^<>]*?encoding|(?:[^<]|<!--(?:(?!-->).)*-->|<(?!!--))*?<meta\b[^<>]*?charset)"
    r"""\s*=\s*["']?([\w.:-]+)""",
    re.I | re.S,
)
_SPACE = " \t\n\r\f"
_SPACES = re.compile(f"[{_SPACE}]+")
_FORMATTING = frozenset([
    "b", "big", "del", "em", "font", "i", "ins", "mark", "s", "small", "span", "strong", "sub",
    "sup", "u",
])  # fmt: skip
_INITIALS = ("big", "font", "span")
_UNSEEN = frozenset([OTHER, "script", "style", "wbr", "rt", "rp"])


def parse(data: bytes, name: str, options: ReadOptions, is_xml: bool = False) -> SourceDocument:
    document = SourceDocument(data, name, options, _DECLARATION)
    tree = HtmlTree(document)
    tree.feed(document.source, 0)
    HtmlTexts(document, document.source).read(root := tree.finish())
    is_declared = (
        is_xml or data[:1] in b"\xef\xfe\xff" or _DECLARATION.match(document.source[:10_000])
    )
    head = next(root.walk("head"), None) or next(root.walk("html"), None)
    if head and not is_declared:  # Browsers would guess.

        def declaration() -> str | None:
            is_needed = any(
                not (t.translation or "").isascii() for t in document.texts if t.is_changed
            )
            return '<meta charset="utf-8"/>' if is_needed or options.encoding != "utf-8" else None

        document.replace(head.inner_start, head.inner_start, declaration)
    return document


class HtmlTexts:
    def __init__(self, document: SourceDocument, source: str) -> None:
        """`source` is the document's, but may have spaces for what is no part of the HTML."""
        self._document, self._source = document, source
        self._language = target_tag(document.options)
        self._is_inline = cache(self._find_whether_inline)
        self._translated: set[Node] = set()  # The others are kept whole, or hold what is not.
        self.kept: list[Node] = []

    def read(self, root: Node) -> None:
        own = (node.attributes for node in root.walk("html", "body"))
        declared = [each.get("lang") or each.get("xml:lang") for each in own]
        self._languages = {base_language(each) for each in declared if each}
        self._decide(root, True)
        self._block(root)

    def _decide(self, node: Node, inherited: bool) -> None:
        self._document.links += links_of(node)
        if own := is_translated(node, inherited) and not self._is_foreign(node):
            self._attributes(node)
        if own and node.name not in OPAQUE:
            self._translated.add(node)
        elif inherited:
            self.kept.append(node)
        for child in () if node.name in OPAQUE else node.elements:
            self._decide(child, own)

    def _is_foreign(self, node: Node) -> bool:
        """Whether it names another language than its page does."""
        own = node.attributes.get("lang") or node.attributes.get("xml:lang")
        if not own or not self._languages or base_language(own) in self._languages:
            return False
        if is_foreign := base_language(own) != base_language(self._language or ""):
            self._document.options.warn(
                f"In {self._document.name}, text with lang={own} stays as it is."
            )
        return is_foreign

    def _attributes(self, node: Node) -> None:
        document, own = self._document, node.attributes
        for name in attributes_for_people(node):
            if has_words(value := _SPACES.sub(" ", own[name])):
                text = document.add(Text([value]), node.start)
                set_attribute(document, node, name, partial(text.written, str))
        # A form sends an option's text, unless it has a value.
        if node.name == "option" and "value" not in own and "{" not in node.text:
            set_attribute(document, node, "value", " ".join(node.text.split()))
        if self._language is None:
            return
        for name in "lang", "xml:lang":
            if name in own or (name, node.name) == ("lang", "html"):
                set_attribute(document, node, name, self._language)
        direction = "rtl" if is_right_to_left(self._language) else "ltr"
        if own.get("dir") in ("ltr", "rtl") or (direction, node.name) == ("rtl", "html"):
            set_attribute(document, node, "dir", direction)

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
            text = self._document.add(Text(pieces, is_portable=True), start)
            self._document.replace(start, end, partial(text.written, escaped))

    def _has_words(self, node: Node) -> bool:
        if node.name == TEXT:
            return has_words(node.own_text)
        return node in self._translated and any(map(self._has_words, node.children))

    def _pieces(self, node: Node, start: int, end: int) -> list[Piece]:
        if node.name == TEXT:
            written = self._source[max(start, node.start) : min(end, node.end)]
            found = split([written], EMBEDDED.finditer, lambda code: embedded_code(code[0]))
            return [unescape(_SPACES.sub(" ", p)) if isinstance(p, str) else p for p in found]
        if node.name not in _UNSEEN and self._has_words(node):
            inner = [piece for child in node.children for piece in self._pieces(child, start, end)]
            return [self._code(node, PAIR, inner)]
        self._block(node)  # It may hold translate="yes".
        is_empty = not node.children and node.name not in VOID
        kind = BREAK if node.name == "br" else MARK if node.name in _UNSEEN or is_empty else WORD
        return [self._code(node, kind)]

    def _code(self, node: Node, kind: str, children: list[Piece] | None = None) -> InlineCode:
        code = code_of(self._document, node, kind, children)
        code = replace(code, may_be_initial=node.name in _INITIALS)
        if any(map(attributes_for_people, [node] if children else node.walk())):
            return replace(code, identity=repr([node.name, *links_of(node)]), portable=None)
        return replace(code, identity="".join(code.portable or ()))


def _is_a_sentence(nodes: Sequence[Node], with_words: Sequence[Node]) -> bool:
    """Links or buttons side by side are texts of their own, and so are spans that only abut."""
    if any(node.name == TEXT for node in with_words):
        return True
    texts = [node.text for node in nodes]
    goes_on = any(
        a[-1:].isspace() or b[:1].isspace() or b[:1].islower() for a, b in pairwise(texts)
    )
    return len(with_words) > 1 and goes_on and any(n.name in _FORMATTING for n in with_words)
