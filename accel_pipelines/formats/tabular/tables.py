"""CSV and TSV. A row keeps its own text, and the new cells follow it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from typing import IO

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.lines import Line, Lines
from accel_pipelines.formats.base.records import (
    FLAGS_COLUMN,
    MARK,
    Annotation,
    BadRow,
    Column,
    ReadOptions,
    Record,
    Values,
    copied,
)
from accel_pipelines.formats.datasets.standoff import Standoff, may_have_offsets
from accel_pipelines.formats.tabular.header import ROWS_FOR_HEADER, is_usual_name, start_of_table
from accel_pipelines.formats.tabular.rows import SEPARATORS, Row, Rows, in_quotes
from accel_pipelines.translate.checks.registry import AMBIGUOUS_QUOTES, SHORT_ROW
from accel_pipelines.translate.units import Unit

FORMULAS = "formulas"
_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]\s*\S")
_NUMBER = re.compile(r"[-+] ?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?%?")


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run it."""
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text.strip())


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and is_formula(text[1:]) else text


def read_csv(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Record]:
    return _read(options.lines(stream, name, True), SEPARATORS, options)


def read_tsv(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Record]:
    return _read(options.lines(stream, name, True), "\t,;|", options)


def _read(lines: Lines, separators: str, options: ReadOptions) -> Iterator[Record]:
    start = list(islice(lines, ROWS_FOR_HEADER))
    separators = options.separator or separators
    if all(_is_blank(line, separators) for line in start):
        yield from _empty(chain(start, lines), separators, lines, options)
        return
    separator, width, top, header = start_of_table(start, separators, lines, options)
    if header and not options.columns and width > 1 and is_usual_name(top):
        # The columns beside it have no names.
        options = replace(options, columns=["".join(top.cells).strip()])
    table = _DelimitedTable(header, separator, lines, options)
    above = "".join(line.whole for line in start[: top.line - 1])
    content = repr(header and header.cells)
    frame = " ".join([*above.split(), content])
    yield Record(top.line, None, content, lambda _: table.head(above), rows=0, frame=frame)

    rows, number = Rows(chain(start[top.line - 1 :], lines), separator), 0
    if header:
        next(rows)
    rows.width = width
    while number != options.limit and (row := next(rows, None)):
        if row.problem or row.filled or len(row.cells) == rows.width:
            number += 1
            yield table.record(row, number)
        else:
            yield copied(row.text + row.ending, row.line)


def _is_blank(line: Line, separators: str) -> bool:
    return not line.text.strip(f'{separators}" \t').strip()


def _empty(
    all_lines: Iterable[Line], separators: str, lines: Lines, options: ReadOptions
) -> Iterator[Record]:
    """Among other files, a table without any text is copied."""
    refusal = ValueError(f"{lines.name} has no header.")
    if not options.in_folder:
        raise refusal
    for line in all_lines:
        if not _is_blank(line, separators):
            raise refusal
        yield copied(line.whole, line.number)


class _DelimitedTable:
    def __init__(
        self, header: Row | None, separator: str, lines: Lines, options: ReadOptions
    ) -> None:
        """A table without a header has one column."""
        self._header, self._separator = header, separator
        self._lines, self._options = lines, options
        self._names: Sequence[str | None] = header.cells if header else [None]
        if header:
            self._columns = options.columns_for(header.cells, count(len(header.cells)), lines.name)
        elif options.replace_source:
            self._columns = [Column(0, None, 0, "")]
        else:
            self._columns = [Column(0, each, at, "") for at, each in enumerate(options.targets, 1)]
        self._last_source = max(column.source for column in self._columns)
        if options.is_output and not header:
            self._names = [None] * (self._columns[-1].at + 1)
        names = header.cells if header else []
        if options.flagged == MARK:
            options.check_flags_column(names, lines.name)
        self._seeks_offsets = options.replace_source and not options.is_output

    def head(self, above: str) -> str:
        names = [column.name for column in self._columns]
        marks: Values = {(FLAGS_COLUMN,): FLAGS_COLUMN} if self._options.flagged == MARK else {}
        header = self._render(self._header, names, marks) if self._header else ""
        return self._lines.mark + above + header

    def record(self, row: Row, number: int) -> Record:
        names, cells = self._names, row.cells
        problem = self._lines.problem_in(row.text) or row.problem
        if not problem and (any(cells[len(names) :]) or len(cells) <= self._last_source):
            problem = (
                f"has {len(cells)} cells, but the {'header' if self._header else 'table'} has "
                f"{len(names)}. A cell that holds {self._separator!r} or a line break needs "
                "quotation marks around it"
            )
            if len(names) == 1 and self._separator == ",":
                problem += Option.SEPARATOR.advice(
                    f", unless the file's separator is another: then pass {Option.SEPARATOR(';')}"
                )
        if problem:
            return copied(row.text + row.ending, row.line, number, problem)
        texts = [self._unit(cells, column) for column in self._columns]
        try:
            annotations = self._annotations(cells, texts) if self._seeks_offsets else ()
        except BadRow as error:
            return copied(row.text + row.ending, row.line, number, str(error))
        doubts = {SHORT_ROW: len(cells) < len(names), AMBIGUOUS_QUOTES: row.is_guess}
        oddities = [(reason, None) for reason, holds in doubts.items() if holds]
        render, frame = partial(self._render, row), self._frame(cells)
        return Record(
            row.line, number, repr(cells), render, texts, oddities=oddities,
            fields=lambda: zip(map(str, names), cells, strict=False), frame=frame,
            annotations=annotations, render_with=render,
        )  # fmt: skip

    def _annotations(self, cells: Sequence[str], texts: Sequence[Unit]) -> Sequence[Annotation]:
        if not self._header or not may_have_offsets(self._header.cells, cells):
            return ()
        row = dict(zip(map(str, self._names), cells, strict=False))
        return Standoff(row).annotations(texts, [(str(each.column),) for each in texts])

    def _unit(self, cells: Sequence[str], column: Column) -> Unit:
        options, name, text = self._options, self._names[column.source], cells[column.source]
        own = cells[column.at] if options.keeps_cells and column.at < len(cells) else ""
        if options.is_output and options.guard_formulas:
            own = unguarded(own)
        if options.replace_source:
            return Unit(name, own if options.is_output else text)
        return Unit(name, text, column.language, own if own.strip() else None)

    def _frame(self, cells: Sequence[str]) -> str:
        if not self._options.is_output:
            return ""
        taken = {column.at for column in self._columns}
        return repr([cell for at, cell in enumerate(cells) if cell and at not in taken])

    def _render(self, row: Row, translations: Sequence[str], values: Values | None = None) -> str:
        # Empty cells at its end are added or dropped, to fit the header.
        width, options = len(self._names), self._options
        own = (row.written_cells + [""] * width)[:width]
        written = dict(enumerate(own))
        for column, text in zip(self._columns, translations, strict=True):
            may_stay = column.at < min(width, len(row.cells)) and not options.replace_columns
            if not (may_stay and text == row.cells[column.at]):
                source = row.cells[column.source]
                guarded = self._guarded(text, source if options.replace_source else "")
                written[column.at] = self._quoted(guarded, source, own[column.source])
        for [name], value in (values or {}).items():
            at = self._names.index(str(name)) if name in self._names else len(written)
            old = row.cells[at] if at < min(width, len(row.cells)) else ""
            text = self._guarded(str(value), old)
            written[at] = self._quoted(text, old, own[at] if at < width else old)
        return self._separator.join(written.values()) + row.ending

    def _guarded(self, text: str, replaced: str) -> str:
        """A list's dash that the replaced cell had too is no new danger."""
        if self._options.guard_formulas and is_formula(text) and text[:2] != replaced[:2]:
            self._options.tally[FORMULAS] += 1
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
