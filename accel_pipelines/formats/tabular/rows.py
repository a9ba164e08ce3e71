"""The rows of a CSV or TSV file, each with the text that it was read from."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from accel_pipelines.formats.base.lines import LONGEST_RECORD, Line
from accel_pipelines.formats.tabular.tsv_quotes import QuotingStyle

SEPARATORS = ",;\t|"


class Row(NamedTuple):
    line: int
    text: str
    ending: str
    cells: list[str]
    problem: str | None = None
    is_guess: bool = False  # Its quotation marks could be read in two ways.

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def written_cells(self) -> list[str]:
        """As they stand in the text, with any quotation marks."""
        if '"' not in self.text:
            return list(self.cells)
        written, start = [], 0
        for cell in self.cells:
            quoted = in_quotes(cell)
            written.append(quoted if self.text.startswith(quoted, start) else cell)
            start += len(written[-1]) + 1
        return written


def in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


class Rows:
    def __init__(self, lines: Iterable[Line], separator: str) -> None:
        self._lines, self._separator = iter(lines), separator
        self._returned: deque[Line] = deque()
        self._taken: list[Line] = []
        self._style = QuotingStyle()
        self._reached = 0  # the last line that any row has looked at
        self.width: int | None = None  # the header's, once it is known

    def __iter__(self) -> Iterator[Row]:
        return self

    def __next__(self) -> Row:
        self._taken = []
        cells, problem = self._parse()
        first, *rest = self._taken
        self._reached = max(self._reached, self._taken[-1].number)
        are_text = is_guess = False
        if self._separator == "\t":
            are_text, is_guess = self._style.judge(self._taken, cells, self.width)
        if are_text:
            cells, problem = first.text.split("\t"), None
        elif problem is None:
            text = "".join(line.whole for line in self._taken[:-1]) + self._taken[-1].text
            return Row(first.number, text, self._taken[-1].ending, cells, None, is_guess)
        self._returned.extendleft(reversed(rest))
        return Row(*first, cells, problem, is_guess)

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
            # An earlier row's quotation marks were open here too, and that came to nothing.
            if line.number < self._reached:
                return
