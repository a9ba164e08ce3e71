"""A table of texts as CSV or XLSX, in which every cell stays text."""

import csv
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from accel_pipelines.errors import warn
from accel_pipelines.formats.base.lines import Lines
from accel_pipelines.formats.office.cells import from_workbook, in_workbook
from accel_pipelines.formats.registry import open_file, suffix_of
from accel_pipelines.formats.tabular.header import ROWS_FOR_HEADER, find_header, find_separator
from accel_pipelines.formats.tabular.rows import SEPARATORS, Row, Rows, checked
from accel_pipelines.formats.tabular.tables import is_formula

SUFFIXES = (".csv", ".tsv", ".xlsx")
MOST_ROWS = 1_048_575  # Excel's limit, without the header
_LARGEST_UNPACKED = 2**31
_TITLE_ROWS = 10


def is_workbook(file: Path) -> bool:
    return file.suffix.lower() == ".xlsx"


def write_table(
    file: Path, name: Path, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """`file` is the draft of the one with that `name`."""
    if is_workbook(name):
        _write_workbook(file, header, rows)
        return
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, delimiter="\t" if suffix_of(name) == ".tsv" else ",")
        for row in chain([header], rows):
            writer.writerow(f"'{c}" if isinstance(c, str) and is_formula(c) else c for c in row)


def _write_workbook(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    book = openpyxl.Workbook(write_only=True)
    sheet, wrapped = book.create_sheet("Translations"), Alignment(wrap_text=True, vertical="top")
    sheet.freeze_panes = "A2"
    for at, title in enumerate(header):
        width = 60 if title.endswith(("source", "translation", "correction")) else 18
        sheet.column_dimensions[chr(ord("A") + at)].width = width

    def cell_of(value: object) -> Any:
        cell = WriteOnlyCell(sheet, in_workbook(value) if isinstance(value, str) else value)
        cell.alignment = wrapped
        if isinstance(value, str):  # What is typed there stays text too.
            cell.data_type, cell.number_format = "s", "@"
        return cell

    for row in chain([header], rows):
        sheet.append(list(map(cell_of, row)))
    with file.open("wb") as stream:
        book.save(stream)


def read_table(
    file: Path, encoding: str, is_header: Callable[[Row], bool]
) -> Iterator[tuple[str, list[str]]]:
    """From the header on, if there is one: each row that has text, with its place."""
    with ExitStack() as stack:
        if is_workbook(file):
            every = stack.enter_context(closing(_read_workbook(file)))
            rows: Iterator[Row] = (row for row in every if row.filled)
        else:
            lines = Lines(stack.enter_context(open_file(file)), str(file), encoding, True)
            start = list(islice(lines, ROWS_FOR_HEADER))
            separator, _ = find_separator(start, SEPARATORS, is_header, most_rows=_TITLE_ROWS)
            rows = checked(Rows(chain(start, lines), separator), lines)
        first = list(islice(rows, _TITLE_ROWS))
        if found := find_header({"": first}, is_header):
            for row in chain(first[first.index(found[1]) :], rows):
                yield f"{'Row' if is_workbook(file) else 'Line'} {row.line} of {file}", row.cells


def _read_workbook(file: Path) -> Generator[Row, None, None]:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(each.file_size for each in archive.infolist()) > _LARGEST_UNPACKED:
                raise ValueError("unpacked, it is past the limit of 2 GB")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheet = book["Translations"] if "Translations" in book else book.worksheets[0]
            others = (each for each in book.worksheets if each is not sheet)
            if unread := [each.title for each in others if any(map(any, each.values))]:
                warn(
                    f"Of {file}, only the sheet {sheet.title} is read, and not {', '.join(unread)}."
                )
            sheet.reset_dimensions()  # Some programs state them wrongly.
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                texts = ("" if value is None else str(value) for value in row)
                yield Row(number, "", "", list(map(from_workbook, texts)))
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, EOFError) as error:
        raise ValueError(f"{file} is damaged, encrypted or no workbook: {error}.") from None
