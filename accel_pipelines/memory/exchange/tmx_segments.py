"""A TMX segment's inline elements as our tags, and the reverse."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape

from accel_pipelines.formats.base.tree import NOT_XML
from accel_pipelines.memory.human_entries import TmUnit
from accel_pipelines.memory.inline_codes import InlineCodes
from accel_pipelines.translate.protect.tags import PAIR, TAG, WORD, tag_of

_CHARACTER = re.compile("x-u([0-9a-f]{4})")
_OUR_TAG = "x-tag"  # the type of an element that holds a document's tag, and no markup


@dataclass(eq=False)
class _TmxCode:
    """An element, or both ends of a pair."""

    match: str | None  # names it in every language
    markup: list[str]
    number: int = 0


_Piece = str | tuple[_TmxCode, int]  # a text, or an end of a code


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def text_of(segment: Element) -> str:
    """With the markup that its elements hold."""
    return _joined(_pieces(segment, {}), lambda code, end: code.markup[end])


def codes_in(source: Element, translation: Element) -> InlineCodes | None:
    """None if the source has none."""
    if all(isinstance(piece, str) for piece in _pieces(source, {})):
        return None
    sides = [list(_with_lookalikes(_pieces(each, {}))) for each in (source, translation)]
    first, second = ([p[0] for p in own if not isinstance(p, str) and not p[1]] for own in sides)
    _number(first, second)
    markup = [p[0].markup[p[1]] for own in sides for p in own if not isinstance(p, str)]
    return InlineCodes(_joined(sides[0], _tag).strip(), _joined(sides[1], _tag).strip(), markup)


def _pieces(parent: Element, opened: dict[str | None, _TmxCode]) -> Iterator[_Piece]:
    yield parent.text or ""
    for element in parent:
        name, kind, pair = name_of(element), element.get("type", ""), element.get("i")
        content = "".join(element.itertext())
        code, is_our_end = (
            _TmxCode(element.get("x"), [content]),
            name == "ept" and pair not in opened,
        )
        if character := _CHARACTER.fullmatch(kind):
            yield chr(int(character[1], 16))
        elif TAG.fullmatch(content) and (kind == _OUR_TAG or is_our_end):
            yield content
        elif name == "hi":
            code.markup = ["", ""]
            yield from [(code, 0), *_pieces(element, opened), (code, 1)]
        elif name == "ept" and pair in opened:
            opened[pair].markup.append(content)
            yield opened.pop(pair), 1
        else:
            opened |= {pair: code} if name == "bpt" else {}
            yield code, 0
        yield element.tail or ""


def _with_lookalikes(pieces: Iterable[_Piece]) -> Iterator[_Piece]:
    """What only looks like a tag is a code too, as it is in a document."""
    for piece in pieces:
        while isinstance(piece, str) and (tag := TAG.search(piece)):
            yield from (piece[: tag.start()], (_TmxCode(None, [tag[0]]), 0))
            piece = piece[tag.end() :]
        yield piece


def _number(source: Sequence[_TmxCode], translation: Sequence[_TmxCode]) -> None:
    """The same code gets the same number in both: by its `x`, its markup, or else its order."""
    for number, code in enumerate([*source, *translation], 1):
        code.number = number
    free = list(source)
    for sign in attrgetter("match"), attrgetter("markup"), lambda _: True:
        for code in translation:
            alike = (each for each in free if sign(each) == sign(code) and _may_be(each, code))
            if code.number > len(source) and sign(code) and (same := next(alike, None)):
                code.number = same.number
                free.remove(same)


def _may_be(one: _TmxCode, other: _TmxCode) -> bool:
    has_other_name = one.match and other.match and one.match != other.match
    is_alike = any(one.markup) and one.markup == other.markup
    return len(one.markup) == len(other.markup) and (is_alike or not has_other_name)


def _tag(code: _TmxCode, end: int) -> str:
    return tag_of(f"{PAIR if len(code.markup) > 1 else WORD}{code.number}", closes=bool(end))


def _joined(pieces: Iterable[_Piece], written: Callable[[_TmxCode, int], str]) -> str:
    return "".join(piece if isinstance(piece, str) else written(*piece) for piece in pieces)


def segments_of(unit: TmUnit) -> list[str]:
    """The content of its source's `seg`, and of its translation's."""
    texts = unit.inline[:2] if unit.inline else (unit.source, unit.translation)
    markup = iter(unit.inline.markup) if unit.inline else None
    numbers: dict[str, int] = {}
    return ["".join(_elements(text, markup, numbers)) for text in texts]


def _elements(text: str, markup: Iterator[str] | None, numbers: dict[str, int]) -> Iterator[str]:
    """`numbers` has those of the tags so far, by their names."""
    tags, place = list(TAG.finditer(text)), 0
    ends: dict[str, list[bool]] = {}
    for tag in tags:
        ends.setdefault(tag["name"], []).append(bool(tag["closes"]))
    for tag in tags:
        number = numbers.setdefault(tag["name"], len(numbers) + 1)
        name, attributes = "ph", f'x="{number}"'
        if ends[tag["name"]] == [False, True]:
            name, attributes = "bpt", f'i="{number}" {attributes}'
        if markup is None:
            attributes += f' type="{_OUR_TAG}"'
        if name == "bpt" and tag["closes"]:
            name, attributes = "ept", f'i="{number}"'
        content = escape(tag[0] if markup is None else next(markup), {"\r": "&#13;"})
        yield from (_escaped(text[place : tag.start()]), f"<{name} {attributes}>{content}</{name}>")
        place = tag.end()
    yield _escaped(text[place:])


def _escaped(text: str) -> str:
    plain = escape(text, {"\r": "&#13;"})
    return NOT_XML.sub(lambda each: f'<ph type="x-u{ord(each[0]):04x}"/>', plain)
