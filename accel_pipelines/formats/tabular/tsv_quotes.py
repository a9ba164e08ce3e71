"""What a quotation mark means in TSV. Spreadsheets quote cells, and most programs never do."""

import re
from collections.abc import Sequence

from accel_pipelines.formats.base.lines import Line

_DIGITS = re.compile(r"\d+")
_MOST_LINES_BY_CHANCE = 3  # of one cell, each with just as many tabs as a row has


class QuotingStyle:
    """Learns from a file's plain cases, for those that can be read in both ways."""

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
