"""The messages of a Sphinx catalog, which are paragraphs of reStructuredText or MyST."""

import re
from collections.abc import Sequence

from accel_pipelines.formats.base.inline import Piece, markup_of, split
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.markup.rst_inline import (
    flattened,
    label_in,
    role_code,
    rst_of,
    rst_pieces,
)
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.formats.software.po_entries import PoEntry
from accel_pipelines.translate.protect.tags import Syntax

_RST_FILE, _MYST_FILE = re.compile(r"\.rst\b"), re.compile(r"\.(?:md|ipynb)\b")
_SURELY_RST = re.compile(r":[a-z:]{3,20}:`[^`]+`|<[^<>`]+>`_")
_MYST_ROLE = re.compile(r"(\{([\w:+-]+)\}`)([^`]+)`")
# Sphinx warns if named references are not spelt and ordered as in the source, unless told so.
_NO_CHECK = " #noqa"
_NAMED_REFERENCE = re.compile(r"`[^`<]+(?:<[^`<>]+_>`__?|`_(?!_))|\[[\w#*.-]+\]_|\w_\b(?<!__)")


def is_sphinx_catalog(entries: Sequence[PoEntry]) -> bool:
    """It may have been made without the places of its messages."""
    if any(_RST_FILE.search(each.places) for each in entries):
        return True
    documented = (each for each in entries if not each.places or ".txt" in each.places)
    return any(_SURELY_RST.search(each.value("msgid") or "") for each in documented)


class SphinxMessage:
    """It serves in a `Message`'s place."""

    def __init__(self, source: str, key: Key, existing: str | None, is_rst: bool) -> None:
        self._source, self._is_rst, self.existing = source, is_rst, existing
        bare = source.removesuffix(_NO_CHECK)
        pieces = rst_pieces(bare) if is_rst else split([source], _MYST_ROLE.finditer, _myst_role)
        self.texts = [key.text(pieces, existing)]
        # One without markup may be a line of a literal block.
        self.texts[0].syntax = Syntax.PROSE if is_rst and pieces != [bare] else Syntax.STRING

    def filled(self) -> str:
        [text] = self.texts
        if text.translation in (None, text.existing):
            return text.existing or ""
        if not text.is_changed:
            return self._source
        if not self._is_rst:
            return markup_of(flattened(text.translated()), str)
        written = rst_of(text.translated())
        is_same = _NAMED_REFERENCE.findall(written) == _NAMED_REFERENCE.findall(self._source)
        return written if is_same else written + _NO_CHECK


def paragraph_of(
    document: SourceDocument, entry: PoEntry, is_sphinx: bool, key: Key, value: str
) -> SphinxMessage | None:
    """None for a program's string, and for a literal block, which alone has line breaks."""
    source, is_myst = entry.value("msgid") or "", _MYST_FILE.search(entry.places)
    if "\n" in source or "msgid_plural" in entry.fields:
        return None
    if not (_MYST_ROLE.search(source) if is_myst else is_sphinx):
        return None
    shown = value if document.options.is_output else source
    paragraph = SphinxMessage(shown, key, value or None, is_rst=not is_myst)
    document.add(paragraph.texts[0], entry.fields["msgid"].start)
    return paragraph


def _myst_role(role: re.Match[str]) -> Piece | list[Piece]:
    return label_in(*role.groups()) or role_code(*role.groups()) or role[0]
