"""A sheet may style a million rows that hold nothing. They pass by the parser as bytes."""

import hashlib
import re

import regex

from accel_pipelines.formats.base.records import MOST_FIELDS, ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.base.xml_tree import root_of
from accel_pipelines.formats.office.package import Package

BLANKS = "blanks"  # the element that stands for them, with the last row's number or their count
_SHORTEST = 2000  # in bytes
_NUMBER = rb"""[^<>]*?\sr=["'](\w++)"""
_CELL = rb"<P:c\b[^<>/]*+(?:/>|>\s*+(?:<P:v\s*+(?:/>|></P:v>)\s*+)?</P:c>)\s*+"  # P: is any prefix.
_ROW = rb"<P:row\b[^<>/]*+(?:/>|>\s*+(?:%b)*+</P:row>)\s*+" % _CELL
_ROWS, _CELLS, _NUMBERED_ROW, _START_OF_ROW = (
    regex.compile(pattern.replace(b"P:", rb"(?:\w++:)?+"))
    for pattern in (
        rb"(?:%b){1,1000}+" % _ROW,
        # A row's first cells tell it from others, and the next must know its own column.
        rb"(?:%b){1,%d}+(*SKIP)\K(?:%b)++(*SKIP)(?=</|<%b)"
        % (_CELL, 2 * MOST_FIELDS, _CELL, _NUMBER),
        rb"(?r)<P:row\b" + _NUMBER.replace(b"++", b"+"),
        rb"<P:row\b",
    )
)
_STAND_IN = re.compile(rb'<%b id="(\w+)"[^<>]*/>' % BLANKS.encode())
_NOT_UTF8 = re.compile(rb"""[^<]{0,3}<\?xml[^>]*encoding\s*=\s*["'](?!utf-8)""", re.I)


class _Abridged(SourceDocument):
    def __init__(
        self, data: bytes, name: str, options: ReadOptions, cuts: dict[bytes, bytes]
    ) -> None:
        super().__init__(data, name, options)
        self._cuts = cuts

    def write(self) -> bytes:
        return _STAND_IN.sub(lambda found: self._cuts[found[1]], super().write())


def read_sheet(package: Package, part: str, gains_cells: bool) -> tuple[SourceDocument, Node]:
    """A row that `gains_cells` needs its empty ones, since they may be in the way."""
    data, cuts = package.data_of(part), dict[bytes, bytes]()

    def cut(found: regex.Match, attributes: bytes = b"") -> bytes:
        if len(own := bytes(found[0])) < _SHORTEST:
            return own
        cuts[name := hashlib.sha256(own).hexdigest()[:32].encode()] = own
        return b'<%b id="%b"%b/>' % (BLANKS.encode(), name, attributes)

    def cut_rows(found: regex.Match) -> bytes:
        last = _NUMBERED_ROW.search(found[0])
        count = len(_START_OF_ROW.findall(found[0], last.end() if last else 0))
        return cut(found, (b' r="%b"' % last[1] if last else b"") + b' rows="%d"' % count)

    if not (_NOT_UTF8.match(data) or b"<![CDATA[" in data or _STAND_IN.search(data)):
        data = _ROWS.sub(cut_rows, data)
        data = data if gains_cells else _CELLS.sub(cut, data)
    if not cuts:
        return package.xml(part)
    document = _Abridged(data, package.place(part), package.options, cuts)
    return document, root_of(document)
