"""The rows of a CSV or TSV file, each with the text that it was read from."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec, module_from_spec
from typing import Any, NamedTuple

from accel_pipelines.formats.base.lines import LONGEST_RECORD, Line, Lines

SEPARATORS = ",;\t|"
# The limit of a cell's length is the module's, so we load one of our own, and leave the caller's.
_spec: Any = find_spec("_csv")
_spec.loader.exec_module(_csv := module_from_spec(_spec))
_csv.field_size_limit(LONGEST_RECORD + 2)
_DIGITS = re.compile(r"\d+")
_MOST_LINES_BY_CHANCE = 3  # of one cell, each with just as many tabs as a row has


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


def checked(rows: Iterable[Row], lines: Lines) -> Iterator[Row]:
    """Those with text, for a reader that cannot pass over a bad one."""
    for row in rows:
        if problem := lines.problem_in(row.text) or row.problem:
            raise ValueError(f"{lines.place(row.line)} {problem}.")
        if row.filled:
            yield row


class Rows:
    def __init__(self, lines: Iterable[Line], separator: str) -> None:
        self._lines, self._separator = iter(lines), separator
        self._returned: deque[Line] = deque()
        self._taken: list[Line] = []
        self._style = _QuotingStyle()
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
        try:
            return next(_csv.reader(self._feed(), delimiter=self._separator, strict=True)), None
        except _csv.Error:
            return [], (
                "has a quotation mark that opens a cell, and none that closes it within "
                f'{LONGEST_RECORD:,} characters. Inside a quoted cell, write "" for each'
            )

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


class _QuotingStyle:
    """What a quotation mark means in TSV. Spreadsheets quote cells, and most programs never do.

    It learns from a file's plain cases, for those that can be read in both ways.
    """

    def __init__(self) -> None:
        self._quotes_cells: bool | None = None

    def judge(
        self, lines: Sequence[Line], cells: list[str], width: int | None
    ) -> tuple[bool, bool]:
        """Whether the quotation marks are text, and whether that is a guess.

        `cells` is what reading them as quotes made of `lines`. It is empty if that failed.
        """
        if '"' not in lines[0].text:
            return False, False
        rows = [line.text.split("\t") for line in lines if line.text]
        if not cells:
            self._quotes_cells = False
            return width is None or len(rows[0]) == width, False
        if len(rows) == 1 or any(len(row) != width for row in rows):
            if cells == rows[0]:
                self._quotes_cells = False
            elif width is None or any(mark in cell for cell in cells for mark in '"\t\n'):
                self._quotes_cells = True
            return False, False
        if len(cells) != width:
            return True, False
        if not any("\t" in cell for cell in cells):
            return False, False
        return self._either_way(lines, rows)

    def _either_way(self, lines: Sequence[Line], rows: list[list[str]]) -> tuple[bool, bool]:
        """The lines make one whole row, and each is also a whole row by itself."""
        # Excel ends a row with CRLF, and a line inside a cell with LF.
        if (lines[0].ending, lines[-1].ending) == ("\n", "\r\n"):
            return False, False
        if self._quotes_cells is not None:
            return not self._quotes_cells, False
        columns = [each for each in zip(*rows, strict=True) if '"' not in "".join(each)]
        shapes = [{_DIGITS.sub("0", cell) for cell in column} for column in columns]
        if any(len(shape) == 1 and "0" in min(shape) for shape in shapes):  # an id on each line
            return True, True
        if any("0" in shape for shape in shapes):  # a number, with words in its column
            return False, False
        return len(rows) > _MOST_LINES_BY_CHANCE, True
