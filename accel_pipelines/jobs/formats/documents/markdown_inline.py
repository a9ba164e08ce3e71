"""The text of a Markdown paragraph, heading or cell, and how its translation is written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from markdown_it.token import Token

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.embedded import embedded_code
from accel_pipelines.jobs.formats.documents.html_attributes import (
    OPAQUE,
    attributes_for_people,
    is_translated,
    links_of,
)
from accel_pipelines.jobs.formats.documents.html_tree import VOID, HtmlTree
from accel_pipelines.jobs.formats.documents.inline import (
    Code,
    Piece,
    Text,
    has_words,
    literal,
    markup_of,
    merged,
    plain_text,
    split,
)
from accel_pipelines.jobs.formats.documents.markdown_parser import inline_tokens
from accel_pipelines.jobs.formats.documents.tree import Node, with_attribute
from accel_pipelines.jobs.text.scripts import space_between
from accel_pipelines.jobs.text.tags import BREAK, MARK, PAIR, WORD

_ADDRESS = re.compile(r"""\b(?:https?://|www\.)(?:[^\s<()]|\([^\s<()]*\))+(?<![?!.,:;*_~'"\]])""")
_TITLE = re.compile(
    r"""\s("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\((?:[^()\\]|\\.)*\))\s*\)?\Z""", re.S
)
_MARKS = ("{#", "{.", "{:", "[^")
_END_TAG = re.compile(r"</([\w-]+)")
_SPECIAL = r"[\\`*]|<(?=\S)|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|~(?=.*~)|(?<=~)~|[\[\]]"
_FEW = re.compile(rf"(\[[\w ,.-]*\](?![(\[]))|{_SPECIAL}")  # Such brackets mostly mean nothing.
_ALL = re.compile(rf"(\Z)|{_SPECIAL}|[~${{]|:(?=\w+:)|!$|^\(")
# Each is tried in turn, until what is written reads as it should: emphasis' marks, and escapes.
_STYLES = ("own", _FEW), ("stars", _ALL), ("html", _ALL)
_STARTS_A_BLOCK = re.compile(
    r"(?m)^ *(?:\d{1,9}(?=[.)](?: |$))|(?=#{1,6}(?: |$)|[-+:](?: |$)|[-=: ]+$|>|:::|!!!"
    r"|\[[^\]\n]*\]:|\[[ xX]\] ))"
)
_NEW_LINE = "\0"  # No document has one, so it can stand for a hard break's line end.


class MarkdownInline:
    """`kind` is "paragraph", "heading", "cell", or "label" for an image's."""

    def __init__(
        self, content: str, kind: str, draft: Draft, place: int, environment: dict[str, Any]
    ) -> None:
        self._content, self._kind, self._draft, self._place = content, kind, draft, place
        self._environment, self._marks = environment, "own"
        first = len(draft.texts)
        self.pieces = self._read(inline_tokens(content, environment))
        self._text = None
        if has_words(plain_text(self.pieces)):
            self._text = draft.add(Text(self.pieces, is_portable=True), place)
        self._texts = draft.texts[first:]

    def written(self, line_break: str = " ") -> str | None:
        """None if nothing in it changed."""
        if not any(text.is_changed for text in self._texts):
            return None
        pieces, text = self._text.translated() if self._text else self.pieces, ""
        for self._marks, special in _STYLES:
            text = markup_of(pieces, partial(_escaped, special)).strip(" \t")
            if self._reads_as(text.replace(_NEW_LINE, "\n"), pieces):
                break
        text = text.replace(_NEW_LINE, "\n")
        if self._kind == "paragraph":
            text = _STARTS_A_BLOCK.sub(lambda start: start[0].lstrip(" ") + "\\", text)
        elif self._kind == "heading":
            text = re.sub(r"(?<!\S)(?=#+$)", r"\\", text)
        elif self._kind == "cell":  # A table takes the backslash before a bar away, even in code.
            text = text.replace("|", "\\|")
        if self._kind != "cell" and "|" not in self._content:  # It could start a table.
            text = text.replace("|", "&#124;")
        return text.replace("\n", line_break)

    def _reads_as(self, text: str, pieces: Sequence[Piece]) -> bool:
        scratch = Draft(b"", "", self._draft.reading)
        found = MarkdownInline(text, self._kind, scratch, 0, self._environment).pieces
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
                pieces.append(self._single(token))
        return self._with_addresses(pieces)

    def _with_addresses(self, pieces: Sequence[Piece]) -> list[Piece]:
        """A bare address is a link on GitHub, so nothing in it may be escaped."""

        def code(url: re.Match[str]) -> Code:
            def write(_: str) -> str:  # It would run into the word after it.
                return f"<{url[0]}>" if self._marks == "html" and "://" in url[0] else url[0]

            return replace(literal(WORD, url[0]), write=write)

        found = (split(p, _ADDRESS, code) if isinstance(p, str) else [p] for p in merged(pieces))
        return [piece for own in found for piece in own]

    def _raw(self, start: int, end: int) -> str:
        return self._content[start:end].replace("\n", " ")

    def _single(self, token: Token) -> Piece:
        if token.type == "hardbreak":
            return literal(BREAK, ("\\" if "\\\n" in self._content else "  ") + _NEW_LINE)
        if token.type in ("text", "text_special"):
            return token.content
        raw = self._raw(token.meta["start"], token.meta["end"])
        if token.type != "image":
            return literal(MARK, raw) if raw.startswith(_MARKS) else embedded_code(raw)
        label = self._content[slice(*token.meta["label"])]
        inner = MarkdownInline(label, "label", self._draft, self._place, self._environment)
        ending = self._ending(token, token)

        def write(_: str) -> str:
            return "![" + (inner.written() or label.replace("\n", " ")) + ending()

        return Code(WORD, str(token.attrs["src"]), write)

    def _pair(self, first: Token, last: Token, children: list[Piece]) -> Code:
        if first.markup == "autolink":
            return literal(WORD, self._raw(last.meta["start"], last.meta["end"]))
        if first.type == "link_open":
            ending, href = self._ending(first, last), str(first.attrs["href"])
            portable = None if first.attrs.get("title") else ("[", ending())
            code = Code(PAIR, href, lambda inner: f"[{inner}{ending()}", children, None, portable)
        else:
            write, marks = partial(self._emphasized, first), (first.markup, first.markup)
            code = Code(PAIR, first.tag, write, children, None, marks)
        return code if has_words(plain_text(children)) else replace(code, kind=WORD, portable=None)

    def _emphasized(self, token: Token, inner: str) -> str:
        if self._marks == "html":
            return f"<{token.tag}>{inner}</{token.tag}>"
        mark = token.markup if self._marks == "own" else token.markup.replace("_", "*")
        return mark + inner + mark

    def _ending(self, first: Token, last: Token) -> Callable[[], str]:
        """What follows a link's text. One that is named by that text keeps the name."""
        self._draft.links.append(str(first.attrs.get("href", first.attrs.get("src"))))
        start, end = last.meta["label"]
        ending = self._raw(end, last.meta["end"])
        if ending in ("]", "][]"):
            ending = f"][{self._raw(start, end)}]"
        if ending[1] != "(":
            return lambda: ending
        return with_title(ending, str(first.attrs.get("title", "")), self._draft, self._place)

    def _tag(
        self, token: Token, pieces: list[Piece], opened: list[tuple[Token, Node | None, int]]
    ) -> None:
        raw = self._raw(token.meta["start"], token.meta["end"])
        first, node, start = opened[-1] if opened else (token, None, 0)
        if (end := _END_TAG.match(raw)) and node and node.name == end[1].lower():
            opened.pop()
            opening, children = pieces[start], self._with_addresses(pieces[start + 1 :])
            assert isinstance(opening, Code)
            if node.name in OPAQUE or not is_translated(node, True):
                code = literal(WORD, self._raw(first.meta["start"], token.meta["end"]))
            else:
                kind = PAIR if has_words(plain_text(children)) else WORD if children else MARK
                portable = opening.portable and kind == PAIR and (opening.portable[0], raw)
                code = Code(kind, opening.identity, lambda inner: opening.write("") + inner + raw,
                            children, None, portable or None)  # fmt: skip
            pieces[start:] = [code]
            return
        tree = HtmlTree(self._draft)
        tree.feed(raw, 0)
        node = tree.root.children[0]
        if end or node.name.startswith("#"):
            pieces.append(literal(WORD if end else MARK, raw))
            return
        if node.name not in VOID and not raw.endswith("/>"):
            opened.append((token, node, len(pieces)))
        pieces.append(self._start_tag(node, raw))

    def _start_tag(self, node: Node, raw: str) -> Code:
        self._draft.links += links_of(node)
        texts = {
            name: self._draft.add(Text([node.attributes[name]]), self._place)
            for name in attributes_for_people(node)
            if has_words(node.attributes[name]) and is_translated(node, True)
        }

        def write(_: str) -> str:
            tag = raw
            for name, text in texts.items():
                tag = with_attribute(tag, name, text.written(str)) if text.is_changed else tag
            return tag

        if texts:
            return Code(WORD, repr([node.name, *links_of(node)]), write)
        return literal(BREAK if node.name == "br" else WORD, raw)


def with_title(written: str, title: str, draft: Draft, place: int) -> Callable[[], str]:
    """For a link's ending or definition, whose title is a text too."""
    if not has_words(title) or not (found := _TITLE.search(written)):
        return lambda: written
    text = draft.add(Text([" ".join(title.split())]), place)

    def write() -> str:
        if (new := text.written(str)) is None:
            return written
        quoted = re.sub(r'(?=["\\]|&#?\w+;)', r"\\", " ".join(new.split()))
        return f'{written[: found.start(1)]}"{quoted}"{written[found.end(1) :]}'

    return write


def _escaped(special: re.Pattern[str], text: str) -> str:
    return re.sub(
        r"[\r\n]+", " ", special.sub(lambda x: f"\\{x[0]}" if x[1] is None else x[0], text)
    )


def _shape(pieces: Sequence[Piece]) -> list[object]:
    return [
        "".join(p.split()) if isinstance(p, str) else _shape(p.children) if p.kind == PAIR else None
        for p in merged(pieces)
        if not isinstance(p, str) or p.strip()
    ]
