"""CSV and TSV. A row keeps its own text, and the new cells follow it."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import IO

from accel_pipelines.jobs.formats.header import find_header
from accel_pipelines.jobs.formats.lines import Lines
from accel_pipelines.jobs.formats.records import Cell, Reading, Record, copied
from accel_pipelines.jobs.formats.rows import SEPARATORS, Row, Rows

FORMULAS = "formulas"
_LINES_FOR_HEADER = 50
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]\s*\S")
_NUMBER = re.compile(r"\s*[-+] ?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?%?\s*")


def read_csv(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    return _read(Lines(stream, name, reading.encoding, True), SEPARATORS, reading)


def read_tsv(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    return _read(Lines(stream, name, reading.encoding, True), "\t,;|", reading)


def _read(lines: Lines, separators: str, reading: Reading) -> Iterator[Record]:
    start = list(islice(lines, _LINES_FOR_HEADER))
    separator, header = find_header(start, reading.separator or separators, lines, reading)
    table = _Table(header, separator, lines, reading)
    above = "".join(line.whole for line in start[: header.line - 1])
    yield Record(header.line, None, repr(header.cells), lambda _: table.head(above), rows=0)

    rows, count = Rows(chain(start[header.line - 1 :], lines), separator), 0
    next(rows)
    rows.width = len(header.cells)
    while count != reading.limit and (row := next(rows, None)):
        if row.problem or row.filled or len(row.cells) == rows.width:
            count += 1
            yield table.record(row, count)
        else:
            yield copied(row.text + row.ending, row.line)


class _Table:
    def __init__(self, header: Row, separator: str, lines: Lines, reading: Reading) -> None:
        self._header, self._separator = header, separator
        self._lines, self._reading = lines, reading
        names = header.cells
        self._sources = reading.chosen(names, lines.name)
        self._new = [reading.new_name(names[index], names, lines.name) for index in self._sources]
        self._replaced = {
            names.index(name): at for at, name in enumerate(self._new) if name in names
        }

    def head(self, above: str) -> str:
        return self._lines.mark + above + self._render(self._header, self._new)

    def record(self, row: Row, number: int) -> Record:
        names, cells = self._header.cells, row.cells
        problem = self._lines.problem_in(row.text) or row.problem
        if not problem and (any(cells[len(names) :]) or len(cells) <= max(self._sources)):
            problem = (
                f"has {len(cells)} cells, but the header has {len(names)}. A cell that holds "
                f"{self._separator!r} or a line break needs quotation marks around it"
            )
        if problem:
            return copied(row.text + row.ending, row.line, number, problem)
        texts = [Cell(names[index], cells[index]) for index in self._sources]
        oddities = [("short_row", None)] * (len(cells) < len(names))
        render = partial(self._render, row)
        return Record(row.line, number, repr(cells), render, texts, oddities=oddities)

    def _render(self, row: Row, translations: Sequence[str]) -> str:
        width, separator = len(self._header.cells), self._separator
        cells = (row.cells + [""] * width)[:width]
        new = [
            self._quoted(self._guarded(text), cells[index], row)
            for index, text in zip(self._sources, translations, strict=True)
        ]
        if self._replaced:
            own = [
                new[self._replaced[index]]
                if index in self._replaced
                else self._quoted(cell, cell, row)
                for index, cell in enumerate(cells)
            ]
        else:  # Empty cells at its end are added or dropped, to fit the header.
            own = [row.text]
            for _ in row.cells[width:]:
                own[0] = own[0].removesuffix('""').removesuffix(separator)
            own += [""] * (width - len(row.cells))
        added = [text for at, text in enumerate(new) if at not in self._replaced.values()]
        return separator.join([*own, *added]) + row.ending

    def _guarded(self, text: str) -> str:
        if self._reading.guard_formulas and _FORMULA.match(text) and not _NUMBER.fullmatch(text):
            self._reading.tally[FORMULAS] += 1
            return f"'{text}"
        return text

    def _quoted(self, text: str, source: str, row: Row) -> str:
        """In the manner of its source cell, so that whatever read that reads this."""
        separator = self._separator
        was_quoted = (
            f"{separator}{_in_quotes(source)}{separator}" in separator + row.text + separator
        )
        needs_quotes = any(mark in text for mark in (separator, "\r", "\n"))
        if separator != "\t":
            needs_quotes |= '"' in text
        elif not source.startswith('"'):
            needs_quotes |= text.startswith('"')
        return _in_quotes(text) if was_quoted or needs_quotes else text


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
