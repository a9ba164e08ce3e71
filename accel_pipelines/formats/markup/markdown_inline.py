"""The text of a Markdown paragraph, heading or cell, and how its translation is written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from markdown_it.token import Token

from accel_pipelines.formats.base.inline import (
    InlineCode,
    Piece,
    Text,
    has_words,
    literal,
    markup_of,
    merged,
    plain_text,
    split,
)
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, with_attribute
from accel_pipelines.formats.markup.embedded import embedded_code
from accel_pipelines.formats.markup.html_attributes import (
    OPAQUE,
    attributes_for_people,
    is_translated,
    links_of,
)
from accel_pipelines.formats.markup.html_tree import VOID, HtmlTree
from accel_pipelines.formats.markup.markdown_dialects import Dialect
from accel_pipelines.formats.markup.markdown_parser import inline_tokens
from accel_pipelines.languages.scripts import space_between
from accel_pipelines.translate.protect.tags import BREAK, MARK, PAIR, WORD

_ADDRESS = re.compile(r"""\b(?:https?://|www\.)(?:[^\s<()]|\([^\s<()]*\))+(?<![?!.,:;*_~'"\]])""")
# H~2~O, and the short forms of a package, a repository, an issue or a commit.
_AS_ONE_WORD = re.compile(
    r"(?<![\w~^])(?:\w{1,30}|(?=[~^]\w{1,30}\\ ))(?:([~^])(?:[\w+-]|\\ ){1,30}\1\w{0,30})+"
    r"|(?<![\w~])(?a:\w{1,30}~\w{1,30} \w{1,30}~)(?![\w~])"
    r"|(?<![\w@/.:-])(?a:@[\w:-]{1,60}/[\w./-]{0,100}\w|[0-9a-f]{40}(?:\.{3}\w{40})?\b"
    r"|[a-zA-Z][\w./:-]{1,120}(?:#\d+|@[0-9a-f]{7,40}(?:\.{3}\w{7,40})?)\b(?!\.\w))"
)
_TITLE = re.compile(
    r"""\s("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\((?:[^()\\]|\\.)*\))\s*\)?\Z""", re.S
)
_MARKS = ("{#", "{.", "{:", "[^")
_END_TAG = re.compile(r"</([\w-]+)")
# A backslash before a space is plain text, or some dialects' no-break space.
_SPECIAL = r"\\(?! \S)|[`*]|<(?=\S)|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|~(?=.*~)|(?<=~)~|[\[\]]"
_FEW = re.compile(rf"(\[[\w ,.-]*\](?![(\[]))|{_SPECIAL}")  # Such brackets mostly mean nothing.
_ALL = re.compile(rf"(\Z)|{_SPECIAL}|[~${{]|:(?=\w+:)|!$|^\(")
# Python's Markdown would show a backslash before these.
_REFERENCES = {"<": "&lt;", "&": "&amp;", **{sign: f"&#{ord(sign)};" for sign in "~$:=?/%"}}
_ENDS_A_TITLE = {ord(sign): f"&#{ord(sign)};" for sign in "`={}"}
_NO_PART_OF_A_ROLE = re.compile(r"[`<{\[]|$")
# Each is tried in turn, until what is written reads as it should: emphasis' marks, and escapes.
_STYLES = ("own", _FEW), ("stars", _ALL), ("html", _ALL)
_STARTS_A_BLOCK = re.compile(
    r"(?m)^ *(\d{1,9}(?=[.)](?: |$))|(?=#{1,6}(?: |$)|[-+:](?: |$)|[-=: ]+$|>|::|!!!|\?\?\?"
    r"|///|% "
    r"|\[[^\]\n]*\]:|\[[ xX]\] ))(.)"
)
NEW_LINE = "\0"  # No document has one, so it can stand for a hard break's line end.


class MarkdownInline:
    """`kind` is "paragraph", "heading", "cell", a block's "title", or a "label" within a line."""

    def __init__(
        self,
        content: str,
        kind: str,
        document: SourceDocument,
        place: int,
        environment: dict[str, Any],
    ) -> None:
        self._content, self._kind, self._document, self._place = content, kind, document, place
        self._environment, self._marks = environment, "own"
        self._attached: dict[object, InlineCode] = {}  # attributes, by their element's `write`
        first = len(document.texts)
        self.pieces = self._read(inline_tokens(content, environment))
        self._text = None
        if has_words(plain_text(self.pieces)):
            self._text = document.add(Text(self.pieces, is_portable=True), place)
        self._texts = document.texts[first:]

    def written(self, line_break: str = " ") -> str | None:
        """None if nothing in it changed."""
        if not any(text.is_changed for text in self._texts):
            return None
        pieces, text = self._text.translated() if self._text else self.pieces, ""
        if self._attached and not (self._text and self._text.is_by_person):
            pieces = self._reattached(pieces)
        for self._marks, special in _STYLES:
            text = markup_of(pieces, partial(self._escaped, special)).strip(" \t")
            if self._reads_as(text.replace(NEW_LINE, "\n"), pieces):
                break
        text = text.replace(NEW_LINE, "\n")
        if self._kind in ("paragraph", "title"):
            text = _STARTS_A_BLOCK.sub(lambda x: x[1] + _escape(x[2]), text)
        elif self._kind == "heading":
            text = re.sub(r"(?<!\S)(?=#+$)", r"\\", text)
        elif self._kind == "cell":  # A table takes the backslash before a bar away, even in code.
            text = text.replace("|", "\\|")
        if self._kind != "cell" and "|" not in self._content:  # It could start a table.
            text = text.replace("|", "&#124;")
        return text.replace("\n", line_break)

    def _escaped(self, special: re.Pattern[str], text: str) -> str:
        def escape(found: re.Match[str]) -> str:
            is_title = self._kind == "title" and ord(found[0][:1] or " ") in _ENDS_A_TITLE
            if found[1] is not None or is_title:
                return found[0]
            return _escape(found[0])

        text = re.sub(r"[\r\n]+", " ", special.sub(escape, text))
        return text.translate(_ENDS_A_TITLE) if self._kind == "title" else text

    def _reattached(self, pieces: Sequence[Piece]) -> list[Piece]:
        """Attributes hold only straight after their element."""
        found: list[Piece] = []
        moved = {code.write for code in self._attached.values()}
        for piece in pieces:
            if isinstance(piece, str):
                found.append(piece)
            elif piece.write not in moved:
                found.append(replace(piece, children=self._reattached(piece.children)))
                found += filter(None, [self._attached.get(piece.write)])
        return found

    def _reads_as(self, text: str, pieces: Sequence[Piece]) -> bool:
        scratch = SourceDocument(b"", "", self._document.options)
        found = type(self)(text, self._kind, scratch, 0, self._environment).pieces
        return _shape(found) == _shape(pieces)

    def _read(self, tokens: Sequence[Token]) -> list[Piece]:
        """An HTML tag is a word, until its end tag shows that it opens a pair."""
        pieces: list[Piece] = []
        opened: list[tuple[Token, Node | None, int]] = []
        for at, token in enumerate(tokens):
            if token.nesting > 0:
                opened.append((token, None, len(pieces)))
            elif token.nesting < 0:
                while opened[-1][1] is not None:
                    opened.pop()
                first, _, start = opened.pop()
                pieces[start:] = [self._pair(first, token, self._with_addresses(pieces[start:]))]
            elif token.type == "html_inline":
                self._tag(token, pieces, opened)
            elif token.type == "softbreak":
                before, after = (tokens[i].content for i in (at - 1, min(at + 1, len(tokens) - 1)))
                pieces.append(space_between(before[-1:], after[:1]))
            else:
                pieces.append(piece := self._single(token))
                is_attached = at and _are_attributes(token) and not _are_attributes(tokens[at - 1])
                host = pieces[-2] if is_attached and len(pieces) > 1 else ""
                if isinstance(host, InlineCode) and isinstance(piece, InlineCode):
                    self._attached[host.write] = piece
        return self._with_addresses(pieces)

    def _with_addresses(self, pieces: Sequence[Piece]) -> list[Piece]:
        """A bare address is a link on GitHub, so nothing in it may be escaped."""

        def code(url: re.Match[str]) -> InlineCode:
            return replace(literal(WORD, url[0]), write=lambda _: self._address(url[0]))

        found = split(merged(pieces), _ADDRESS.finditer, code)
        if self._environment["dialect"] is not Dialect.FIRST:
            return split(found, _AS_ONE_WORD.finditer, lambda word: literal(WORD, word[0]))
        return found

    def _address(self, url: str) -> str:
        """It might run into the word after it."""
        return f"<{url}>" if self._marks == "html" and "://" in url else url

    def _raw(self, start: int, end: int) -> str:
        return self._content[start:end].replace("\n", " ")

    def _single(self, token: Token) -> Piece:
        if token.type == "hardbreak":
            return literal(BREAK, ("\\" if "\\\n" in self._content else "  ") + NEW_LINE)
        if token.type in ("text", "text_special"):
            return token.content
        raw = self._raw(token.meta["start"], token.meta["end"])
        if token.type != "image":
            is_mark = raw.startswith(_MARKS) or token.type == "attributes"
            return literal(MARK, raw) if is_mark else embedded_code(raw)
        label = self._content[slice(*token.meta["label"])]
        inner = type(self)(label, "label", self._document, self._place, self._environment)
        ending = self._ending(token, token)

        def write(_: str) -> str:
            return "![" + (inner.written() or label.replace("\n", " ")) + ending()

        return InlineCode(WORD, str(token.attrs["src"]), write)

    def _pair(self, first: Token, last: Token, children: list[Piece]) -> InlineCode:
        if first.markup == "autolink":
            return literal(WORD, self._raw(last.meta["start"], last.meta["end"]))
        if first.type == "link_open":
            ending, href = self._ending(first, last), str(first.attrs["href"])
            portable = None if first.attrs.get("title") else ("[", ending())
            code = InlineCode(
                PAIR, href, lambda inner: f"[{inner}{ending()}", children, None, portable
            )
        elif first.type == "span_open":
            code = literal(PAIR, first.markup, last.markup, children)
        elif first.type == "role_open":
            write = partial(_role, first.markup, last.markup, plain_text(children))
            code = InlineCode(PAIR, first.markup + last.markup, write, children, _in_a_role)
        else:
            write, marks = partial(self._emphasized, first), (first.markup, first.markup)
            code = InlineCode(PAIR, first.tag, write, children, None, marks)
        return code if has_words(plain_text(children)) else replace(code, kind=WORD, portable=None)

    def _emphasized(self, token: Token, inner: str) -> str:
        if self._marks == "html":
            return f"<{token.tag}>{inner}</{token.tag}>"
        mark = token.markup if self._marks == "own" else token.markup.replace("_", "*")
        return mark + inner + mark

    def _ending(self, first: Token, last: Token) -> Callable[[], str]:
        """What follows a link's text. One that is named by that text keeps the name."""
        self._document.links.append(str(first.attrs.get("href", first.attrs.get("src"))))
        start, end = last.meta["label"]
        ending = self._raw(end, last.meta["end"])
        if ending in ("]", "][]"):
            ending = f"][{self._raw(start, end)}]"
        if ending[1] != "(":
            return lambda: ending
        return with_title(ending, str(first.attrs.get("title", "")), self._document, self._place)

    def _tag(
        self, token: Token, pieces: list[Piece], opened: list[tuple[Token, Node | None, int]]
    ) -> None:
        raw = self._raw(token.meta["start"], token.meta["end"])
        first, node, start = opened[-1] if opened else (token, None, 0)
        own, closes, opens = self._element(token)
        if closes and node and node.name == own.name:
            opened.pop()
            opening, children = pieces[start], self._with_addresses(pieces[start + 1 :])
            assert isinstance(opening, InlineCode)
            if self._is_opaque(node):
                code = literal(WORD, self._raw(first.meta["start"], token.meta["end"]))
            else:
                kind = PAIR if has_words(plain_text(children)) else WORD if children else MARK
                portable = opening.portable and kind == PAIR and (opening.portable[0], raw)
                code = InlineCode(
                    kind, opening.identity, lambda inner: opening.write("") + inner + raw,
                    children, None, portable or None,
                )  # fmt: skip
            pieces[start:] = [code]
            return
        if closes or own.name.startswith("#"):
            pieces.append(literal(WORD if closes else MARK, raw))
            return
        if opens:
            opened.append((token, own, len(pieces)))
        pieces.append(self._start_tag(own, token))

    def _element(self, token: Token) -> tuple[Node, bool, bool]:
        """With whether the tag closes it, and whether it leaves it open."""
        if end := _END_TAG.match(token.content):
            return Node(end[1].lower(), 0, 0, 0, 0), True, False
        tree = HtmlTree(self._document)
        tree.feed(raw := self._raw(token.meta["start"], token.meta["end"]), 0)
        node = tree.root.children[0]
        return node, False, node.name not in VOID and not raw.endswith("/>")

    def _is_opaque(self, node: Node) -> bool:
        return node.name in OPAQUE or not is_translated(node, True)

    def _start_tag(self, node: Node, token: Token) -> InlineCode:
        raw = self._raw(token.meta["start"], token.meta["end"])
        self._document.links += links_of(node)
        texts = {
            name: self._document.add(Text([node.attributes[name]]), self._place)
            for name in attributes_for_people(node)
            if has_words(node.attributes[name]) and is_translated(node, True)
        }

        def write(_: str) -> str:
            tag = raw
            for name, text in texts.items():
                tag = with_attribute(tag, name, text.written(str)) if text.is_changed else tag
            return tag

        if texts:
            return InlineCode(WORD, repr([node.name, *links_of(node)]), write)
        return literal(BREAK if node.name == "br" else WORD, raw)


def with_title(written: str, title: str, document: SourceDocument, place: int) -> Callable[[], str]:
    """For a link's ending or definition, whose title is a text too."""
    if not has_words(title) or not (found := _TITLE.search(written)):
        return lambda: written
    text = document.add(Text([" ".join(title.split())]), place)

    def write() -> str:
        if (new := text.written(str)) is None:
            return written
        quoted = re.sub(r'(?=["\\]|&#?\w+;)', r"\\", " ".join(new.split()))
        return f'{written[: found.start(1)]}"{quoted}"{written[found.end(1) :]}'

    return write


def _escape(sign: str) -> str:
    return _REFERENCES.get(sign, f"\\{sign}")


def _are_attributes(token: Token) -> bool:
    return token.type == "attributes" or (
        token.type == "extension" and bool(re.match(r"\{:? ?[.#](?!.*#\}$)", token.content))
    )


def _in_a_role(text: str) -> str:
    """It knows no escapes."""
    return re.sub(r"[`<>{}\[\]\s]+", " ", text)


def _role(opening: str, closing: str, source: str, inner: str) -> str:
    """Markup that came to stand in its label follows it."""
    end = _NO_PART_OF_A_ROLE.search(inner).start()  # type: ignore[union-attr]
    label, rest = inner[:end].strip() or source, inner[end:]
    return opening + label + closing + (rest and " " + rest)


def _shape(pieces: Sequence[Piece]) -> list[object]:
    return [
        "".join(p.split()) if isinstance(p, str) else _shape(p.children) if p.kind == PAIR else None
        for p in merged(pieces)
        if not isinstance(p, str) or p.strip()
    ]
