"""Markdown: CommonMark, with GitHub's tables, and front matter."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from markdown_it.token import Token

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, set_attribute
from accel_pipelines.formats.markup.front_matter import read_front_matter
from accel_pipelines.formats.markup.html_text import HtmlTexts
from accel_pipelines.formats.markup.html_tree import HtmlTree
from accel_pipelines.formats.markup.markdown_dialects import (
    ATTRIBUTES,
    DIRECTIVE,
    LETTERED_ITEM,
    SECTION_MARK,
    STARTS_AN_ITEM,
    TITLE,
    Dialect,
    end_of_verbatim,
)
from accel_pipelines.formats.markup.markdown_inline import MarkdownInline, with_title
from accel_pipelines.formats.markup.markdown_parser import DEEPEST, block_tokens, inline_tokens

Range = tuple[int, int]
_TASK = re.compile(r"\[[ xX]\] +")
_ORDINAL = re.compile(r"[0-9]+[.)] \Z")
_ANCHORS = re.compile(r'(?:<a id="[^"<>]*"></a>)*')
_OWN_ID = re.compile(r"\s*\{:? *#[^{}]+\}$")
_OWN_ATTRIBUTES = re.compile(rf" {ATTRIBUTES}$")
_UNSEEN = re.compile(r":[\w+-]+:$|\{:? ?[.#]")  # emoji and attributes
_NO_PART_OF_A_ROW = re.compile(r"[ \t>]*")


def parse(
    data: bytes, name: str, options: ReadOptions, dialect: Dialect = Dialect.EXTENDED
) -> SourceDocument:
    document = SourceDocument(data, name, options)
    Markdown(document, dialect).read()
    return document


class Markdown:
    def __init__(
        self, document: SourceDocument, dialect: Dialect, has_front_matter: bool = True
    ) -> None:
        self._document, self._source, self._dialect = document, document.source, dialect
        is_nested = dialect is not Dialect.FIRST
        body = read_front_matter(document, is_nested) if has_front_matter else 0
        self._starts = [body, *(at for at in document.line_starts if at > body), len(self._source)]
        self._environment: dict[str, Any] = {"dialect": dialect}
        self._verbatim_until = self._next_cell = 0
        self._slugs: Counter[str] = Counter()

    def start_of_line(self, line: int) -> int:
        """The body's first is 0."""
        return self._starts[line]

    def read(self) -> None:
        tokens = block_tokens(self._source[self._starts[0] :], self._environment)
        if any(token.level >= DEEPEST - 2 for token in tokens):
            raise RecursionError
        kept = self._html([token for token in tokens if token.type == "html_block"])
        for at, token in enumerate(tokens):
            start = self._starts[token.map[0]] if token.map else self._next_cell
            within = bisect_right(kept, start, key=lambda each: each[0]) - 1
            if within < 0 or start >= kept[within][1]:
                self._block(token, tokens[max(at - 2, 0) : at])
        self._verbatim_until = 0
        for label, definition in self._environment.get("references", {}).items():
            self._definition(label, definition)

    def _block(self, token: Token, before: Sequence[Token]) -> None:
        start = self._starts[token.map[0]] if token.map else self._next_cell
        if token.type == "tr_open":
            self._next_cell = _NO_PART_OF_A_ROW.match(self._source, start).end()  # type: ignore[union-attr]
        elif token.type == "inline" and before[-1].type == "paragraph_open":
            self._paragraph(self._lines_of(token), before[0].type == "list_item_open")
        elif token.type not in ("inline", "title") or start < self._verbatim_until:
            return
        elif token.type == "title":
            self._title(token)
        elif before[-1].type == "heading_open":
            self._heading(token, is_underlined=before[-1].markup[0] != "#")
        else:
            self._cell(token.content)

    def _cell(self, content: str) -> None:
        if (start := self._source.find(cell := content.replace("|", "\\|"), self._next_cell)) >= 0:
            self._next_cell = end = start + len(cell)
            self._document.replace(start, end, self._inline(content, "cell", start).written)

    def _title(self, token: Token) -> None:
        assert token.map
        if heading := re.match(r"#{1,6} +(.+)", token.content):
            self._heading(token.copy(content=heading[1]), is_underlined=False)
            return
        first, last = (self._starts[line] for line in token.map)
        start = first + len(self._source[first:last].rstrip("\r\n")) - token.meta["before_end"]
        inline = self._inline(token.content, "title", start)
        self._document.replace(start, start + len(token.content), inline.written)

    def _inline(self, content: str, kind: str, place: int) -> MarkdownInline:
        return MarkdownInline(content, kind, self._document, place, self._environment)

    def _lines_of(self, token: Token) -> list[Range]:
        """Without the marks of the quotes and lists that they are in."""
        assert token.map
        found, number = [], token.map[0]
        for line in filter(None, (each.lstrip(" \t") for each in token.content.split("\n"))):
            while (start := self._source.rfind(line, *self._starts[number : number + 2])) < 0:
                number += 1
            found.append((start, start + len(line)))
            number += 1
        return found

    def _html(self, blocks: Sequence[Token]) -> list[Range]:
        """Returns where an element keeps what it holds, which may be Markdown, from the model."""
        tree, parts, place = HtmlTree(self._document), [], 0
        for lines in filter(None, map(self._lines_of, blocks)):
            own = []
            for start, end in lines:
                own += [re.sub(r"[^\r\n]", " ", self._source[place:start]), self._source[start:end]]
                place = end
            tree.feed("".join(own[1:]), lines[0][0])
            parts += own
        texts = HtmlTexts(self._document, "".join(parts))
        texts.read(root := tree.finish())
        for node in root.walk("h1", "h2", "h3", "h4", "h5", "h6"):
            if "id" not in node.attributes and node.children:
                set_attribute(self._document, node, "id", partial(self._old_name, node))
        return [(node.start, node.end) for node in texts.kept if node.inner_end < node.end]

    def _old_name(self, heading: Node) -> str | None:
        inner = heading.inner_start, heading.inner_end
        is_same = self._document.part(*inner) == self._source[slice(*inner)]
        return None if is_same else self._slugs_of(" ".join(heading.text.split()))[0]

    def _paragraph(self, lines: Sequence[Range], starts_an_item: bool) -> None:
        source = self._source
        if lines and starts_an_item and (box := _TASK.match(source, *lines[0])):
            lines = [(box.end(), lines[0][1]), *lines[1:]]
        for group in self._groups(lines):
            self._group(group, starts_an_item)

    def _group(self, lines: Sequence[Range], starts_an_item: bool, kind: str = "paragraph") -> None:
        source, start, end = self._source, lines[0][0], lines[-1][1]
        content = "\n".join(source[a:b] for a, b in lines).rstrip(" ")
        end -= len(source[slice(*lines[-1])]) - len(source[slice(*lines[-1])].rstrip(" "))
        line_break = source[lines[0][1] : lines[1][0]] if len(lines) > 1 else " "
        count, inline = len(self._document.texts), self._inline(content, kind, start)
        self._document.replace(start, end, partial(inline.written, line_break))
        marker = starts_an_item and _ORDINAL.search(source, max(start - 12, 0), start)
        if marker and len(self._document.texts) > count:
            self._document.texts[-1].list_marker = marker[0]

    def _groups(self, lines: Sequence[Range]) -> Iterator[list[Range]]:
        """The runs of lines that are one text."""
        group: list[Range] = []
        letters = [LETTERED_ITEM.match(self._source[slice(*line)]) for line in lines]
        is_extended, was_alone = self._dialect is not Dialect.FIRST, False
        is_list = is_extended and sum(map(bool, letters)) > 1
        for (start, end), letter in zip(lines, letters, strict=True):
            line = self._source[start:end].rstrip()
            if start >= self._verbatim_until:
                self._verbatim_until = end_of_verbatim(self._source, start, end) or 0
            item = letter if is_list and letter else STARTS_AN_ITEM.match(line)
            is_verbatim = start < self._verbatim_until
            is_kept = is_verbatim or DIRECTIVE.match(line)
            is_alone = is_extended and bool(SECTION_MARK.search(line))  # Its tool drops that line.
            if group and (item or is_kept or is_alone or was_alone):
                yield group
                group = []
            was_alone = is_alone
            if not is_verbatim and (title := TITLE.match(line)):
                first, last = title.span(title.lastindex or 0)
                yield [(start + first, start + last)]
            if not is_kept:
                group.append((start + (item.end() if item else 0), end))
        if group:
            yield group

    def _heading(self, token: Token, is_underlined: bool) -> None:
        assert token.map
        source, content = self._source, token.content
        if not content or (content.startswith("::: ") and self._dialect is not Dialect.FIRST):
            return
        if is_underlined:
            lines = self._lines_of(token)
            start, end = lines[0][0], lines[-1][1]
        else:
            marks = re.compile("#+").search(source, self._starts[token.map[0]])
            start = source.index(content, marks.end())  # type: ignore[union-attr]
            end = start + len(content)
        anchors = _ANCHORS.match(content)[0]  # type: ignore[index]
        own_id = self._own_id(content)
        content = content[len(anchors) : len(content) - len(own_id)]
        inline = self._inline(content, "paragraph" if is_underlined else "heading", start)
        old = (
            [] if re.search(r"[\s{\[:]#|\bid=", own_id) else self._numbered(self._slugs_of(content))
        )

        def write() -> str | None:
            if (new := inline.written(self._document.newline if is_underlined else " ")) is None:
                return None
            lost = (
                slug
                for slug in old
                if slug not in self._slugs_of(new) and f'"{slug}"' not in anchors
            )
            return "".join(f'<a id="{slug}"></a>' for slug in lost) + new

        self._document.replace(start + len(anchors), end - len(own_id), write)

    def _own_id(self, heading: str) -> str:
        """With any other attributes, which must stay at its end."""
        found = _OWN_ID.search(heading)
        if not found and self._dialect is not Dialect.FIRST:
            found = _OWN_ATTRIBUTES.search(heading)
        return found[0] if found else ""

    def _slugs_of(self, content: str) -> list[str]:
        """The names that links know a heading by: GitHub's, and that of Python's Markdown."""
        tokens = inline_tokens(content, self._environment)
        shown = [t for t in tokens if t.type not in ("html_inline", "image", "attributes")]
        bare = (t for t in shown if t.type != "extension" or not _UNSEEN.match(t.content))
        in_ascii = unicodedata.normalize("NFKD", _words(bare)).encode("ascii", "ignore").decode()
        return [_words(shown).replace(" ", "-"), re.sub(r"[- ]+", "-", in_ascii.strip())]

    def _numbered(self, slugs: Sequence[str]) -> list[str]:
        earlier = self._slugs[slugs[0]]
        self._slugs[slugs[0]] += 1
        numbered = (
            f"{s}{mark}{earlier}" if earlier else s
            for s, mark in zip(slugs, "-_", strict=True)
            if s
        )
        return list(dict.fromkeys(numbered))

    def _definition(self, label: str, definition: dict[str, Any]) -> None:
        self._document.links.append(definition["href"])
        start, end = (self._starts[line] for line in definition["map"])
        written = self._source[start:end].rstrip()
        if note := label.startswith("^") and STARTS_AN_ITEM.search(written):  # of one word
            self._paragraph([(start + note.start(), start + len(written))], False)
        elif definition["href"] not in ("#", ""):  # and so no comment
            write = with_title(written, definition["title"], self._document, start)
            self._document.replace(start, start + len(written), write)


def _words(tokens: Iterable[Token]) -> str:
    text = "".join(t.content or " " * t.type.endswith("break") for t in tokens).lower()
    return "".join(each for each in text if each in " -_" or unicodedata.category(each)[0] in "LMN")
