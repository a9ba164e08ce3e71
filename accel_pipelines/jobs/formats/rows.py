"""The rows of a CSV or TSV file, each with the text that it was read from."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accel_pipelines.jobs.formats.lines import LONGEST_RECORD, Line

SEPARATORS = ",;\t|"


class Row(NamedTuple):
    line: int
    text: str
    ending: str
    cells: list[str]
    problem: str | None = None

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Rows:
    def __init__(self, lines: Iterable[Line], separator: str) -> None:
        self._lines, self._separator = iter(lines), separator
        self._returned: deque[Line] = deque()
        self._taken: list[Line] = []
        self.width: int | None = None  # the header's, once it is known

    def __iter__(self) -> Iterator[Row]:
        return self

    def __next__(self) -> Row:
        self._taken = []
        cells, problem = self._parse()
        first, *rest = self._taken
        if self._separator == "\t" and self._quotes_are_text(None if problem else cells):
            cells, problem = first.text.split("\t"), None
        elif problem is None:
            text = "".join(line.whole for line in self._taken[:-1]) + self._taken[-1].text
            return Row(first.number, text, self._taken[-1].ending, cells)
        self._returned.extendleft(reversed(rest))
        return Row(*first, cells, problem)

    def _parse(self) -> tuple[list[str], str | None]:
        before = csv.field_size_limit(LONGEST_RECORD + 2)
        try:
            lines = self._feed()
            return next(csv.reader(lines, delimiter=self._separator, strict=True)), None
        except csv.Error:
            return [], (
                "has a quotation mark that opens a cell, and none that closes it within "
                f'{LONGEST_RECORD:,} characters. Inside a quoted cell, write "" for each'
            )
        finally:
            csv.field_size_limit(before)

    def _feed(self) -> Iterator[str]:
        size = 0
        while line := self._returned.popleft() if self._returned else next(self._lines, None):
            self._taken.append(line)
            if (size := size + len(line.text) + 1) > LONGEST_RECORD + 1:
                return
            yield line.whole

    def _quotes_are_text(self, cells: list[str] | None) -> bool:
        """Spreadsheets quote the cells of a TSV file, and most other programs never do.

        `cells` is what reading the quotation marks as such gave, or None if that failed.
        """
        whole = [line.text.count("\t") + 1 == self.width for line in self._taken if line.text]
        if cells is None:
            return self.width is None or whole[0]
        joins_rows = len(cells) != self.width or any("\t" in c and "\n" in c for c in cells)
        return len(whole) > 1 and all(whole) and joins_rows
