"""A table of texts as CSV or XLSX, in which every cell stays text."""

import csv
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

from accel_pipelines.formats.base.lines import Lines
from accel_pipelines.formats.office.cells import from_workbook, in_workbook
from accel_pipelines.formats.registry import open_file, suffix_of
from accel_pipelines.formats.tabular.rows import SEPARATORS, Rows
from accel_pipelines.formats.tabular.tables import is_formula

SUFFIXES = (".csv", ".tsv", ".xlsx")
MOST_ROWS = 1_048_575  # Excel's limit, without the header
_LARGEST_UNPACKED = 2**31
_FIRST_LINES = 50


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
        width = 60 if title in ("source", "translation", "correction") else 18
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
    file: Path, encoding: str, is_header: Callable[[list[str]], bool]
) -> Iterator[tuple[str, list[str]]]:
    """Each row that has text, with its place."""
    rows = _read_workbook(file) if is_workbook(file) else _read_text(file, encoding, is_header)
    return ((place, cells) for place, cells in rows if "".join(cells).strip())


def _read_text(
    file: Path, encoding: str, is_header: Callable[[list[str]], bool]
) -> Iterator[tuple[str, list[str]]]:
    with open_file(file) as stream:
        lines = Lines(stream, str(file), encoding, lone_returns=True)
        start = list(islice(lines, _FIRST_LINES))
        # Only the header tells the separator, since a text may hold anything.
        headers = (
            (row.line, -len(row.cells), separator)
            for separator in SEPARATORS
            for row in Rows(start, separator)
            if is_header(row.cells)
        )
        usual = "\t" if suffix_of(file) == ".tsv" else ","
        for row in Rows(chain(start, lines), min(headers, default=(0, 0, usual))[2]):
            if problem := lines.problem_in(row.text) or row.problem:
                raise ValueError(f"{lines.place(row.line)} {problem}.")
            yield lines.place(row.line), row.cells


def _read_workbook(file: Path) -> Iterator[tuple[str, list[str]]]:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(each.file_size for each in archive.infolist()) > _LARGEST_UNPACKED:
                raise ValueError("unpacked, it is past the limit of 2 GB")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheet = book["Translations"] if "Translations" in book else book.worksheets[0]
            sheet.reset_dimensions()  # Some programs state them wrongly.
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                texts = ("" if value is None else str(value) for value in row)
                cells = list(map(from_workbook, texts))
                yield f"Row {number} of {file}", cells
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, EOFError) as error:
        raise ValueError(f"{file} is damaged, encrypted or no workbook: {error}.") from None
