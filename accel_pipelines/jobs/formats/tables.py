"""CSV and TSV. A row keeps its own text, and the new cells follow it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import IO

from accel_pipelines.jobs.formats.header import find_header
from accel_pipelines.jobs.formats.lines import Line, Lines
from accel_pipelines.jobs.formats.lone_column import header_of_lone_column, is_usual_name
from accel_pipelines.jobs.formats.records import Cell, Reading, Record, copied
from accel_pipelines.jobs.formats.rows import SEPARATORS, Row, Rows, in_quotes

FORMULAS = "formulas"
_LINES_FOR_HEADER = 50
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]\s*\S")
_NUMBER = re.compile(r"[-+] ?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?%?")


def read_csv(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    return _read(Lines(stream, name, reading.encoding, True), SEPARATORS, reading)


def read_tsv(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    return _read(Lines(stream, name, reading.encoding, True), "\t,;|", reading)


def _read(lines: Lines, separators: str, reading: Reading) -> Iterator[Record]:
    start = list(islice(lines, _LINES_FOR_HEADER))
    separators = reading.separator or separators
    if all(_is_blank(line, separators) for line in start):
        yield from _empty(chain(start, lines), separators, lines, reading)
        return
    separator, top = find_header(start, separators, lines, reading)
    header: Row | None = top
    width = len(top.cells)
    if width == 1 and not reading.columns:
        top, header = header_of_lone_column(list(Rows(start, separator)), top, lines, reading)
    elif not reading.columns and is_usual_name(top):  # beside columns without a name
        reading = replace(reading, columns=["".join(top.cells).strip()])
    table = _Table(header, separator, lines, reading)
    above = "".join(line.whole for line in start[: top.line - 1])
    content = repr(header and header.cells)
    yield Record(top.line, None, content, lambda _: table.head(above), rows=0)

    rows, count = Rows(chain(start[top.line - 1 :], lines), separator), 0
    if header:
        next(rows)
    rows.width = width
    while count != reading.limit and (row := next(rows, None)):
        if row.problem or row.filled or len(row.cells) == rows.width:
            count += 1
            yield table.record(row, count)
        else:
            yield copied(row.text + row.ending, row.line)


def _is_blank(line: Line, separators: str) -> bool:
    return not line.text.strip(f'{separators}" \t').strip()


def _empty(
    all_lines: Iterable[Line], separators: str, lines: Lines, reading: Reading
) -> Iterator[Record]:
    """Among other files, a table without any text is copied."""
    refusal = ValueError(f"{lines.name} has no header.")
    if not reading.in_folder:
        raise refusal
    for line in all_lines:
        if not _is_blank(line, separators):
            raise refusal
        yield copied(line.whole, line.number)


class _Table:
    def __init__(self, header: Row | None, separator: str, lines: Lines, reading: Reading) -> None:
        """A table without a header has one column."""
        self._header, self._separator = header, separator
        self._lines, self._reading = lines, reading
        self._names: Sequence[str | None] = header.cells if header else [None]
        self._sources, self._new = [0], []
        self._replaced: dict[int, int] = {}  # for a column, which new one takes its place
        if header:
            names = header.cells
            self._sources = reading.chosen(names, lines.name)
            self._new = [reading.new_name(names[at], names, lines.name) for at in self._sources]
            self._replaced = {
                names.index(name): at for at, name in enumerate(self._new) if name in names
            }

    def head(self, above: str) -> str:
        header = self._render(self._header, self._new) if self._header else ""
        return self._lines.mark + above + header

    def record(self, row: Row, number: int) -> Record:
        names, cells = self._names, row.cells
        problem = self._lines.problem_in(row.text) or row.problem
        if not problem and (any(cells[len(names) :]) or len(cells) <= max(self._sources)):
            problem = (
                f"has {len(cells)} cells, but the {'header' if self._header else 'table'} has "
                f"{len(names)}. A cell that holds {self._separator!r} or a line break needs "
                "quotation marks around it"
            )
            if len(names) == 1 and self._separator == ",":
                problem += ", unless the file's separator is another: then pass --separator ';'"
        if problem:
            return copied(row.text + row.ending, row.line, number, problem)
        texts = [Cell(names[index], cells[index]) for index in self._sources]
        doubts = {"short_row": len(cells) < len(names), "ambiguous_quotes": row.is_guess}
        oddities = [(reason, None) for reason, holds in doubts.items() if holds]
        render = partial(self._render, row)
        return Record(row.line, number, repr(cells), render, texts, oddities=oddities)

    def _render(self, row: Row, translations: Sequence[str]) -> str:
        # Empty cells at its end are added or dropped, to fit the header.
        own = (row.written_cells + [""] * len(self._names))[: len(self._names)]
        new = [
            self._quoted(self._guarded(text), row.cells[index], own[index])
            for index, text in zip(self._sources, translations, strict=True)
        ]
        for index, at in self._replaced.items():
            own[index] = new[at]
        added = [text for at, text in enumerate(new) if at not in self._replaced.values()]
        return self._separator.join([*own, *added]) + row.ending

    def _guarded(self, text: str) -> str:
        is_formula = _FORMULA.match(text) and not _NUMBER.fullmatch(text.strip())
        if self._reading.guard_formulas and is_formula:
            self._reading.tally[FORMULAS] += 1
            return f"'{text}"
        return text

    def _quoted(self, text: str, source: str, written: str) -> str:
        """In the manner of its source cell, so that whatever read that reads this."""
        needs_quotes = any(mark in text for mark in (self._separator, "\r", "\n"))
        if self._separator != "\t":
            needs_quotes |= '"' in text
        elif not source.startswith('"'):
            needs_quotes |= text.startswith('"')
        return in_quotes(text) if written != source or needs_quotes else text
