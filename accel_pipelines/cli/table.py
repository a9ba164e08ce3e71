"""Rows of text in aligned columns."""

from collections.abc import Sequence


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """A row's last cell may be long, so it widens no column."""
    widths = [
        max((len(row[column]) for row in rows if column < len(row) - 1), default=0)
        for column in range(max(map(len, rows)))
    ]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
