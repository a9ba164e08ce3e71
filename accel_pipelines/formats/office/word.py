"""DOCX. A paragraph is one text, however many runs Word has split it into."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from accel_pipelines.formats.base.inline import (
    InlineCode,
    Piece,
    Text,
    has_words,
    markup_of,
    merged,
    plain_text,
)
from accel_pipelines.formats.base.locales import in_full
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, code_of, escaped, set_attribute
from accel_pipelines.formats.office.direction import set_direction, turn_word_part
from accel_pipelines.formats.office.drawings import DRAWINGS, office_language, read_drawings
from accel_pipelines.formats.office.package import Package
from accel_pipelines.formats.office.run_direction import (
    directed,
    for_language,
    inner_markup,
    is_complex,
    runs_right_to_left,
)
from accel_pipelines.formats.office.runs import Run, Style, around, pieces_of, style_of
from accel_pipelines.translate.protect.tags import BREAK, MARK, PAIR, WORD

_PARTS = re.compile(rf"wordprocessingml\.(?:header|footer|footnotes|endnotes|styles)\+|{DRAWINGS}")
_CONTAINERS = ("bdo", "customXml", "dir", "hyperlink", "ins", "moveTo", "sdt", "smartTag")
_WITH_OWN_TEXT = ("HYPERLINK", "FORMTEXT")  # of fields
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": "\xad"}
_DROPPED = ("lastRenderedPageBreak", "proofErr")  # They hold only for the old text.
_BREAKS = ("br", "cr", "ptab", "tab")
_WORDS = ("fldSimple", "oMath", "oMathPara", "object", "ruby", "sdt", "sym")
_EAST_ASIAN = ("Hans", "Hant", "Jpan", "Kore")


class _FieldPart(NamedTuple):
    """A field is a row of runs: its start, its instruction, a separator, its result and its end."""

    kind: str
    code: InlineCode
    instruction: str = ""


_Item = Run | InlineCode | _FieldPart


def parse(data: bytes, name: str, options: ReadOptions) -> Package:
    package = Package(data, name, options)
    language = office_language(options)
    for part in [package.main_part("document", "Word document"), *package.parts_by_type(_PARTS)]:
        document, root = package.xml(part)
        initial = None
        for node in root.walk("p", "lang"):
            if "wordprocessingml" not in node.namespace:
                continue
            if node.name == "p" and _is_initial(node):
                initial = next(node.walk("t"))
            elif node.name == "p":
                _WordParagraph(document, node, language).read(initial)
                initial = None
            elif language:
                set_attribute(document, node, node.prefix + _attribute_for(language), language)
        turn_word_part(document, root, language)
        read_drawings(document, root)
        package.keep(part, document)
    return package


def _attribute_for(language: str) -> str:
    if in_full(language)[1] in _EAST_ASIAN:
        return "eastAsia"
    return "bidi" if is_complex(language) else "val"


def _is_initial(paragraph: Node) -> bool:
    """A drop cap is a paragraph before its own."""
    frames = (frame for own in paragraph.named("pPr") for frame in own.named("framePr"))
    is_dropped = any(f.attributes.get(f"{f.prefix}dropCap") in ("drop", "margin") for f in frames)
    return is_dropped and [len(each.text) for each in paragraph.walk("t")] == [1]


class _WordParagraph:
    def __init__(self, document: SourceDocument, node: Node, language: str | None) -> None:
        self._document, self._node, self._w, self._language = document, node, node.prefix, language
        self._properties: dict[str, Node] = {}  # by their markup

    def read(self, initial: Node | None) -> None:
        document = self._document
        nodes = [each for each in self._node.elements if each.name != "pPr"]
        pieces, escape = pieces_of(self._items(nodes), self._text_run)
        if not has_words(plain_text(pieces)):
            return
        text = document.add(Text([initial.text, *pieces] if initial else pieces), self._node.start)
        set_direction(document, self._node, self._language)

        def parts() -> tuple[str, Sequence[Piece]]:
            first, *rest = found = merged(text.translated())
            return (
                (first[0], merged([first[1:], *rest]))
                if initial and isinstance(first, str)
                else ("", found)
            )

        def write() -> str | None:
            if not text.is_changed:
                return None
            return markup_of(directed(parts()[1], self._language), escape)

        document.replace(nodes[0].start, nodes[-1].end, write)
        if initial:
            document.replace(initial.inner_start, initial.inner_end, lambda: escaped(parts()[0]))

    def _items(self, nodes: Sequence[Node]) -> list[Run | InlineCode]:
        items: list[_Item] = []
        starts: list[int] = []
        for item in (item for node in nodes for item in self._items_of(node)):
            items.append(item)
            if isinstance(item, _FieldPart) and item.kind == "begin":
                starts.append(len(items) - 1)
            elif isinstance(item, _FieldPart) and item.kind == "end" and starts:
                start = starts.pop()
                items[start:] = [self._field(items[start:])]
        return _loose(items)  # Such a field goes on in another paragraph.

    def _items_of(self, node: Node) -> Iterator[_Item]:
        if node.name == "r" and node.namespace == self._node.namespace:
            yield from self._run(node)
        elif _is_container(node) and (pair := self._container(node)):
            yield pair
        elif node.name not in _DROPPED:
            yield code_of(
                self._document, node, WORD if node.name in (*_WORDS, "hyperlink") else MARK
            )

    def _container(self, node: Node) -> InlineCode | None:
        """None if it has no text of its own. Word fills a bound control from elsewhere."""
        content = node.child("sdtContent") or node
        nodes = [each for each in content.elements if not each.name.endswith("Pr")]
        if not nodes or any(node.walk("dataBinding", "date", "checkbox", "dropDownList")):
            return None
        part, (start, end) = self._document.part, (nodes[0].start, nodes[-1].end)
        code = InlineCode(
            PAIR,
            repr([node.name, node.attributes.get(f"{self._w}anchor")]),
            lambda inner: part(node.start, start) + inner + part(end, node.end),
        )
        pair = around(code, self._items(nodes), self._text_run)
        return pair if has_words(plain_text(pair.children)) else None

    def _run(self, run: Node) -> Iterator[_Item]:
        style = style_of(run, self._document, self._language)
        if (own := run.child("rPr")) is not None:
            self._properties.setdefault(style.markup, own)
        for node in run.elements:
            if node.name == "t" or node.name in _CHARACTERS:
                yield Run(_CHARACTERS.get(node.name) or re.sub(r"[\r\n]", " ", node.text), style)
            elif node.name not in ("rPr", *_DROPPED):
                is_word = node.name in _WORDS or any(node.walk("inline"))
                is_field = node.name in ("fldChar", "instrText")
                kind = BREAK if is_field or node.name in _BREAKS else WORD if is_word else MARK
                code = InlineCode(kind, node.name, partial(self._other_run, style, node))
                own_kind = node.attributes.get(f"{self._w}fldCharType", "")
                yield _FieldPart(own_kind, code, node.text) if is_field else code

    def _field(self, items: Sequence[_Item]) -> InlineCode:
        """Word computes a field's result again, but for a link's or a form's."""
        parts = [each for each in items if isinstance(each, _FieldPart)]
        instruction = "".join(each.instruction for each in parts).strip()
        at = next((items.index(each) + 1 for each in parts if each.kind == "separate"), 0)

        def markup(own: Sequence[_Item]) -> str:
            return "".join(map(self._markup, _loose(own)))

        if at and instruction.startswith(_WITH_OWN_TEXT):
            code = InlineCode(
                PAIR, instruction, lambda inner: markup(items[:at]) + inner + markup(items[-1:])
            )
            pair = around(code, _loose(items[at:-1]), self._text_run)
            if has_words(plain_text(pair.children)):
                return pair
        return InlineCode(WORD if at else MARK, instruction, lambda _: markup(items))

    def _markup(self, item: Run | InlineCode) -> str:
        if isinstance(item, Run):
            return self._text_run(item.style, item.text)
        return markup_of([item], str)

    def _text_run(self, style: Style, text: str) -> str:
        w, inner = self._w, []
        elements = {"\n": "br", "\t": "tab"} | {sign: name for name, sign in _CHARACTERS.items()}
        for part in filter(None, re.split(f"([{''.join(elements)}])", text)):
            own = f'<{w}t xml:space="preserve">{escaped(part)}</{w}t>'
            inner.append(f"<{w}{elements[part]}/>" if part in elements else own)
        return self._in_run(style, "".join(inner), runs_right_to_left(text))

    def _other_run(self, style: Style, node: Node, _: str) -> str:
        return self._in_run(style, self._document.part(node.start, node.end))

    def _in_run(self, style: Style, content: str, is_rtl: bool = False) -> str:
        w, own = self._w, self._properties.get(style.markup)
        new, rtl = for_language(own, self._language), f"<{w}rtl/>" * is_rtl
        if new is own and not (rtl and self._language):
            properties = self._document.part(own.start, own.end) if own else ""
        else:
            properties = f"<{w}rPr>{inner_markup(self._document, new, rtl)}</{w}rPr>"
        return f"<{w}r>{properties}{content}</{w}r>"


def _is_container(node: Node) -> bool:
    instruction = node.attributes.get(f"{node.prefix}instr", "").strip()
    return node.name in _CONTAINERS or instruction.startswith(_WITH_OWN_TEXT)


def _loose(items: Sequence[_Item]) -> list[Run | InlineCode]:
    return [each.code if isinstance(each, _FieldPart) else each for each in items]
