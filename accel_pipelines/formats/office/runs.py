"""Office splits a sentence into runs, each with its formatting. The plainest needs no tags."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from accel_pipelines.formats.base.inline import Escape, InlineCode, Piece, merged
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.office.run_direction import for_language, without_direction
from accel_pipelines.translate.protect.tags import BREAK, MARK, PAIR

_BLANK = "   "  # So many spaces are a line to write on, or a gap in the layout.
# They tell of spelling and editing, and not of how a run looks.
_UNSEEN = frozenset([
    "altLang", "bmk", "dirty", "err", "hint", "lang", "noProof", "smtClean", "smtId", "webHidden",
])  # fmt: skip
# In a look: bold, italics and underlining that are on, as an element or as an attribute.
_EMPHASIS = re.compile(r"\b[biu](?:\((?:\('val', '|(?=\)))|', ')(?!0|false|off|none)")


class Style(NamedTuple):
    look: str  # the same for all that look the same
    markup: str
    new_look: str  # that it will have in the output


class Run(NamedTuple):
    text: str
    style: Style


_PLAIN = Style("", "", "")
_WriteRun = Callable[[Style, str], str]


def _look_of(properties: Node | None) -> str:
    if properties is None:
        return ""
    values = sorted(
        (name, value)
        for key, value in properties.attributes.items()
        if (name := key.rpartition(":")[2]) not in _UNSEEN
    )
    inner = sorted(
        f"{each.name}({own})"
        for each in properties.elements
        if each.name not in _UNSEEN and ((own := _look_of(each)) or each.name != "rFonts")
    )
    return "".join([*map(str, values), *inner])


def style_of(run: Node, document: SourceDocument, language: str | None = None) -> Style:
    own = run.child("rPr")
    markup = document.source[own.start : own.end] if own else ""
    if document.options.is_output:
        return Style(look := _look_of(without_direction(own, language)), markup, look)
    look, new = _look_of(own), for_language(own, language)
    return Style(look, markup, look if new is own else _look_of(new))


def pieces_of(items: Sequence[Run | InlineCode], write: _WriteRun) -> tuple[list[Piece], Escape]:
    """With the way to write the text that is in no pair."""
    items = [
        _blank(each, write)
        if isinstance(each, Run) and each.text.isspace() and _BLANK in each.text
        else each
        for each in items
    ]
    runs = [each for each in items if isinstance(each, Run)]
    styles = {run.style.look: run.style for run in reversed(runs)}
    # Not by their lengths, since an output must be read in the same way.
    looks = {run.style.look for run in runs if run.text.strip()} or styles
    base = min(looks, key=lambda look: _plainness(styles[look]), default="")
    pieces: list[Piece] = []
    for look, group in groupby(zip(items, _looks(items, base), strict=True), lambda pair: pair[1]):
        own = merged(item.text if isinstance(item, Run) else item for item, _ in group)
        if look == base:
            pieces += own
        else:
            code = InlineCode(PAIR, styles[look].new_look, str, own, partial(write, styles[look]))
            pieces.append(replace(code, may_be_initial="sz" in look))
    return pieces, partial(write, styles.get(base, _PLAIN))


def _plainness(style: Style) -> list[tuple[int, int, str]]:
    return [(len(_EMPHASIS.findall(own)), len(own), own) for own in (style.new_look, style.look)]


def _blank(run: Run, write: _WriteRun) -> InlineCode:
    return InlineCode(BREAK, run.style.new_look, lambda _: write(run.style, run.text))


def _looks(items: Sequence[Run | InlineCode], base: str) -> list[str]:
    """A space or a mark between two runs that look alike does not part them."""
    own = [
        (item.style.look if item.text.strip(" ") else None)
        if isinstance(item, Run)
        else (None if item.kind == MARK else base)
        for item in items
    ]
    looks: list[str] = []
    for look, group in groupby(own):
        count = len(list(group))
        after = own[len(looks) + count] if len(looks) + count < len(own) else base
        looks += [
            look if look is not None else looks[-1] if looks[-1:] == [after] else base
        ] * count
    return looks


def around(code: InlineCode, items: Sequence[Run | InlineCode], write: _WriteRun) -> InlineCode:
    """A pair, such as a link, with runs of its own."""
    children, escape = pieces_of(items, write)
    return replace(code, children=children, escape=escape)
