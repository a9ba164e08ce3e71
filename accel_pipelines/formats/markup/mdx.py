"""MDX: Markdown with JSX, expressions, imports and exports."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from html import unescape
from itertools import accumulate

from markdown_it.token import Token

from accel_pipelines.common.splicing import spliced
from accel_pipelines.formats.base.inline import InlineCode, Piece, Text, has_words, literal
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, escaped
from accel_pipelines.formats.markup import markdown
from accel_pipelines.formats.markup.html_attributes import (
    OPAQUE,
    attributes_for_people,
    is_translated,
    links_of,
)
from accel_pipelines.formats.markup.html_tree import BLOCKS
from accel_pipelines.formats.markup.jsx import JsxTag, Unclosed, tag_at
from accel_pipelines.formats.markup.markdown import Markdown, Range
from accel_pipelines.formats.markup.markdown_dialects import Dialect
from accel_pipelines.formats.markup.markdown_inline import NEW_LINE, MarkdownInline
from accel_pipelines.formats.markup.markdown_parser import block_tokens, inline_tokens
from accel_pipelines.formats.markup.mdx_parser import MODULE, part_at
from accel_pipelines.translate.protect.tags import BREAK, MARK, WORD

_PROPS_FOR_PEOPLE = frozenset([
    "caption", "description", "header", "heading", "headline", "hint", "subtitle", "summary",
    "tagline", "tip", "tooltip",
])  # fmt: skip
_NAMED_BY_TITLE = frozenset(["Meta", "Story"])  # Storybook makes ids of their titles.
_HOLDS_CODE = frozenset(["Code", "CodeBlock", "InlineCode", "Kbd", "Math", "Mermaid", "Pre"])
_SHOWS_NOTHING = re.compile(r"""\{\s*(?:/[*/]|["'] +["']\s*\})|<!--""")
_NEEDS_ITS_LINES = re.compile(r"(?<!:)//|`")
_RELATIVE_PATH = re.compile(r"""["'](\.\.?/[^"'\n]{1,500})["']""")
_IMPLIED_SUFFIXES = "", ".js", ".jsx", ".ts", ".tsx"
_HEADING_ID = re.compile(r"\s(?:\{/\* *#[^{}]+\}|\[#[\w-]+\]|\\?\{#[^{}]+\})$")
# A template's `{{` and `{%` are no expressions, and `style={{a: 1}}` is one.
_JSX = re.compile(
    r"""\Aimport [\w{*][^'"]{0,500} from ['"][^'"\n]+['"];?(?:\n|\Z)|(?<!\\)\{/\*"""
    r"|<[A-Za-z][\w.]*\s(?:[^<>]{0,500}\s)?[\w-]+=\{(?![{%#]|\s*$)|\sstyle=\{\{\s*\w+:"
)
_MAY_HAVE_JSX = re.compile(rb"import |\{/\*|=\{")
_CODE = re.compile(
    r"(?s)(`+).{1,2000}?\1|<(code|pre|script|style)\b.*?(?:</\2>|\Z)|<!--.*?(?:-->|\Z)"
)


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document = SourceDocument(data, name, options)
    page = _Mdx(document, Dialect.MDX)
    try:
        page.read()
    except Unclosed as error:
        place = page.start_of_line(*error.args) if error.args else page.place
        raise document.error(place, r"has JavaScript that does not end. As text, { is \{") from None
    return document


class _Mdx(Markdown):
    place = 0  # of the latest text
    _kept: Sequence[str] = ()  # the open elements, from the first whose content stays

    def _block(self, token: Token, before: Sequence[Token]) -> None:
        self.place = self.start_of_line(token.map[0]) if token.map else self.place
        if token.type == "module":
            _note_imports(self._document, token.content)
        elif token.type == "flow":
            text, places = self._joined(self._lines_of(token))
            at = 0
            while found := part_at(text, at := _next_part(text, at)):
                _note_imports(self._document, text[at : found[1]])
                if tag := found[0]:
                    self._flow_tag(tag, text, places)
                at = found[1]
        elif not self._kept:
            super()._block(token, before)

    def _inline(self, content: str, kind: str, place: int) -> MarkdownInline:
        return _MdxInline(content, kind, self._document, place, self._environment)

    def _own_id(self, heading: str) -> str:
        return found[0] if (found := _HEADING_ID.search(heading)) else super()._own_id(heading)

    def _joined(self, lines: Sequence[Range]) -> tuple[str, Callable[[int], int]]:
        """With the way from a place in it to that in the source."""
        starts = list(accumulate((end - start + 1 for start, end in lines), initial=0))

        def place(at: int) -> int:
            line = bisect_right(starts, at) - 1
            return lines[line][0] + at - starts[line]

        return "\n".join(self._source[start:end] for start, end in lines), place

    def _flow_tag(self, tag: JsxTag, text: str, place: Callable[[int], int]) -> None:
        if tag.closes:
            self._kept = self._kept[:-1]
            return
        node = _node_of(tag, text)
        if not self._kept:
            for (start, end), own in _attribute_texts(self._document, tag, node, place(tag.start)):
                self._document.replace(place(start), place(end), partial(_quoted, own))
        if not tag.is_empty and (self._kept or _is_opaque(node)):
            self._kept = [*self._kept, tag.name]

    def _group(self, lines: Sequence[Range], starts_an_item: bool, kind: str = "paragraph") -> None:
        """Blocks side by side, such as a row's cells, are texts of their own."""
        text, place = self._joined(lines)
        elements = _elements(text, inline_tokens(text, self._environment)) if "<" in text else []
        if not elements:
            super()._group(lines, starts_an_item, kind)
        for first, last in elements:
            self._flow_tag(first, text, place)
            if last is None:
                continue
            inner = text[first.end : last.start]
            start, end = place(last.start - len(inner.lstrip())), place(last.start)
            own = [(max(a, start), min(b, end)) for a, b in lines if a < end and b > start]
            if own and not self._kept:
                self._group(own, False, "label")
            self._flow_tag(last, text, place)


class _MdxInline(MarkdownInline):
    def written(self, line_break: str = " ") -> str | None:
        text = super().written(line_break)
        if text and self._kind == "paragraph" and MODULE.match(text):
            return f"&#{ord(text[0])};{text[1:]}"
        return text

    def _escaped(self, special: re.Pattern[str], text: str) -> str:
        return super()._escaped(re.compile(special.pattern + "|[<{]"), text)

    def _address(self, url: str) -> str:
        return url.replace("{", "\\{")

    def _raw(self, start: int, end: int) -> str:
        raw = self._content[start:end]
        is_code = raw.startswith(("<", "{")) and _NEEDS_ITS_LINES.search(raw)
        return raw.replace("\n", NEW_LINE if is_code else " ")

    def _single(self, token: Token) -> Piece:
        if token.type != "expression":
            return super()._single(token)
        raw = self._raw(token.meta["start"], token.meta["end"])
        _note_imports(self._document, raw)
        return literal(MARK if _SHOWS_NOTHING.match(raw) else WORD, raw)

    def _element(self, token: Token) -> tuple[Node, bool, bool]:
        tag = tag_at(token.content, 0)
        assert tag
        return _node_of(tag, token.content), tag.closes, not tag.is_empty

    def _is_opaque(self, node: Node) -> bool:
        return _is_opaque(node)

    def _start_tag(self, node: Node, token: Token) -> InlineCode:
        tag, raw = tag_at(token.content, 0), self._raw(token.meta["start"], token.meta["end"])
        assert tag
        _note_imports(self._document, raw)
        texts = list(_attribute_texts(self._document, tag, node, self._place))

        def write(_: str) -> str:
            return spliced(raw, ((*at, new) for at, text in texts if (new := _quoted(text))))

        if texts:
            return InlineCode(WORD, repr([node.name, *links_of(node)]), write)
        return literal(BREAK if node.name == "br" else WORD, raw)


def _next_part(text: str, at: int) -> int:
    while at < len(text) and text[at].isspace():
        at += 1
    return at


def _elements(text: str, tokens: Sequence[Token]) -> list[tuple[JsxTag, JsxTag | None]]:
    """The outermost ones' tags, if the text has nothing else and they are no phrases."""
    found: list[tuple[JsxTag, JsxTag | None]] = []
    depth = 0
    for token in tokens:
        if token.type == "html_inline" and (tag := tag_at(text, token.meta["start"])):
            if not depth:
                if tag.closes or (tag.name[:1].islower() and tag.name not in BLOCKS):
                    return []
                found.append((tag, None))
            depth += -1 if tag.closes else not tag.is_empty
            if not depth and tag.closes:
                found[-1] = found[-1][0], tag
        elif not depth and (token.nesting or token.content.strip()):
            return []
    return [] if depth else found


def _node_of(tag: JsxTag, text: str) -> Node:
    own = {name: unescape(text[start + 1 : end - 1]) for name, (start, end) in tag.strings.items()}
    return Node(tag.name, 0, 0, 0, 0, own | {"class": own.get("className", own.get("class", ""))})


def _is_opaque(node: Node) -> bool:
    return node.name in OPAQUE or node.name in _HOLDS_CODE or not is_translated(node, True)


def _attribute_texts(
    document: SourceDocument, tag: JsxTag, node: Node, place: int
) -> Iterator[tuple[Range, Text]]:
    document.links += links_of(node)
    names = {*attributes_for_people(node), *(_PROPS_FOR_PEOPLE if tag.name[:1].isupper() else ())}
    if tag.name in _NAMED_BY_TITLE or tag.name in _HOLDS_CODE or not is_translated(node, True):
        return
    for name, span in tag.strings.items():
        if name in names and has_words(value := " ".join(node.attributes[name].split())):
            yield span, document.add(Text([value]), place)


def _quoted(text: Text) -> str | None:
    """A backslash escapes nothing in JSX's strings."""
    if (new := text.written(escaped)) is None:
        return None
    return '"' + " ".join(new.replace('"', "&quot;").splitlines()) + '"'


def _note_imports(document: SourceDocument, code: str) -> None:
    document.links += (
        path + end for path in _RELATIVE_PATH.findall(code) for end in _IMPLIED_SUFFIXES
    )


def parse_markdown(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    """Docusaurus and others read `.md` files as MDX, and such a page shows it by its JSX."""
    if _MAY_HAVE_JSX.search(data.replace(b"\0", b"")) and _has_jsx(
        SourceDocument(data, name, options)
    ):
        with suppress(ValueError):  # Then it is no MDX after all.
            return parse(data, name, options)
    return markdown.parse(data, name, options)


def _has_jsx(document: SourceDocument) -> bool:
    tokens = block_tokens(document.source, {"dialect": Dialect.EXTENDED})
    texts = (token.content for token in tokens if token.type in ("inline", "html_block"))
    return any(_JSX.search(_CODE.sub(" ", text)) for text in texts)
