"""Office takes a run's direction from its properties, and not from its letters. Word also keeps
a second bold, italic and size for complex scripts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice

import regex

from accel_pipelines.formats.base.inline import Piece, plain_text
from accel_pipelines.formats.base.locales import in_full, is_right_to_left
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node, with_attribute

_RTL, _LTR = r"\p{bc=R}\p{bc=AL}", r"\p{bc=L}"
_RTL_LETTER, _LETTER = regex.compile(f"[{_RTL}]"), regex.compile(f"[{_RTL}{_LTR}]")
# By the paragraph's direction, a stretch in the other. It ends with a letter or a digit, as in
# Unicode's algorithm, or with the bracket that closes one of its own.
_OPPOSITE = {
    is_rtl: regex.compile(
        rf"[{own}](?:[^{other}{own}\d(\n\t]*+(?:[{own}\d]|\([^{other}()\n\t]*+\))\p{{M}}*+)*+"
    )
    for is_rtl, own, other in ((True, _LTR, _RTL), (False, _RTL, _LTR))
}
_COMPLEX_SCRIPTS = (
    "Beng", "Deva", "Gujr", "Guru", "Khmr", "Knda", "Laoo", "Mlym", "Mymr", "Orya", "Sinh", "Taml",
    "Telu", "Thai", "Tibt",
)  # fmt: skip
_TWINS = {"b": "bCs", "i": "iCs", "sz": "szCs"}
_AFTER_RTL = ("cs", "em", "lang", "eastAsianLayout", "specVanish", "oMath", "rPrChange", "extLst")


class _RightToLeft(str):
    """A stretch of a paragraph with that direction, though it may have no letter."""


def directed(pieces: Sequence[Piece], language: str | None) -> Sequence[Piece]:
    """With each string in one direction."""
    text = plain_text(pieces)
    if language is None or not ((is_rtl := is_right_to_left(language)) or _RTL_LETTER.search(text)):
        return pieces
    directions = [is_rtl] * len(text)
    for stretch in _OPPOSITE[is_rtl].finditer(text):
        directions[slice(*stretch.span())] = [not is_rtl] * len(stretch[0])
    return list(_split(pieces, iter(directions)))


def _split(pieces: Sequence[Piece], directions: Iterator[bool]) -> Iterator[Piece]:
    for piece in pieces:
        if not isinstance(piece, str):
            yield replace(piece, children=list(_split(piece.children, directions)))
            continue
        own = zip(piece, islice(directions, len(piece)), strict=True)
        for is_rtl, run in groupby(own, lambda pair: pair[1]):
            yield (_RightToLeft if is_rtl else str)("".join(sign for sign, _ in run))


def runs_right_to_left(text: str) -> bool:
    return isinstance(text, _RightToLeft) or bool(_RTL_LETTER.search(text))


def starts_right_to_left(text: str) -> bool:
    return bool((first := _LETTER.search(text)) and _RTL_LETTER.match(first[0]))


def is_complex(language: str) -> bool:
    return is_right_to_left(language) or in_full(language)[1] in _COMPLEX_SCRIPTS


def is_on(node: Node) -> bool:
    value = node.attributes.get(f"{node.prefix}val", node.attributes.get("val"))
    return value not in ("0", "false", "off")


def without_direction(properties: Node | None, language: str | None) -> Node | None:
    """A run's, as an output is read. Its text decided the direction, so that is no formatting."""
    if properties is None or language is None:
        return properties
    own = [each for each in properties.elements if not (each.name == "rtl" and is_on(each))]
    return replace(properties, children=own)


def for_language(properties: Node | None, language: str | None) -> Node | None:
    """A run's, so that it looks in that language's script as it did in its own."""
    if properties is None or language is None:
        return properties
    own = properties.elements
    was_rtl = any(each.name == "rtl" and is_on(each) for each in own)
    if not (was_rtl or is_complex(language)):
        return properties
    by_name, children = {each.name: each for each in own}, []
    for node in own:
        name = node.name.removesuffix("Cs")
        if name not in _TWINS:
            children += [] if node.name == "rtl" or (was_rtl and node.name == "cs") else [node]
        elif node.name == name or (was_rtl and name not in by_name):
            shown = by_name.get(_TWINS[name], node) if was_rtl else node
            children += [replace(shown, name=name), replace(shown, name=_TWINS[name])]
    return replace(properties, children=children)


def inner_markup(document: SourceDocument, properties: Node | None, rtl: str) -> str:
    """`rtl` is that element, or nothing."""
    parts = []
    for node in properties.elements if properties else ():
        if properties and (node.name in _AFTER_RTL or node.namespace != properties.namespace):
            parts.append(rtl)
            rtl = ""
        if node.name.removesuffix("Cs") in _TWINS:
            parts.append(_element(node, node.name))
        elif not (rtl and node.name == "rtl"):
            parts.append(document.part(node.start, node.end))
    return "".join([*parts, rtl])


def add_complex_twins(document: SourceDocument, styles: Node, language: str) -> None:
    for properties in styles.walk("rPr") if is_complex(language) else ():
        for node in properties.elements:
            if node.name in _TWINS and not properties.child(_TWINS[node.name]):
                document.replace(node.end, node.end, _element(node, _TWINS[node.name]))


def _element(like: Node, name: str) -> str:
    value = f"{like.prefix}val"
    return with_attribute(f"<{like.prefix}{name}/>", value, like.attributes.get(value))
