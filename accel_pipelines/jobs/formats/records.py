"""What every format's reader takes and gives."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

from accel_pipelines.errors import suggestion, warn

_INVISIBLE = dict.fromkeys(map(ord, "\xad\u200b\u200e\u200f\u2060\ufeff"))


@dataclass(frozen=True)
class Reading:
    columns: Sequence[str]
    target: str | None  # the language, which names the new columns
    encoding: str
    separator: str | None
    limit: int | None
    replace_columns: bool
    guard_formulas: bool
    in_folder: bool = False
    tally: Counter[str] = field(default_factory=Counter)  # of what writing has changed
    warned: set[str] = field(default_factory=set)

    def warn(self, message: str) -> None:
        """Once, though a job reads each file several times."""
        if message not in self.warned:
            self.warned.add(message)
            warn(message)

    def new_name(self, column: str, existing: Sequence[str], place: str) -> str:
        if self.target is None:
            raise ValueError("The new column is named after the target language. Pass --to.")
        name = f"{column.strip()}_{self.target}"
        taken = matching(name, existing)
        if taken and not self.replace_columns:
            raise ValueError(
                f"{place} already has the column {existing[taken[0]]!r}. Pass --replace-columns "
                "to overwrite it in the output."
            )
        return existing[taken[0]] if taken else name

    def chosen(self, names: Sequence[str], place: str) -> list[int]:
        """The indices of the columns to translate. A lone column needs no naming."""
        if not self.columns and len(names) != 1:
            raise ValueError(f"Name the column with --column. {place} has: {_listed(names)}.")
        indices = []
        for column in self.columns or names:
            found = matching(column, names)
            if not found:
                raise no_column(column, names, place)
            if len(found) > 1:
                raise ValueError(f"{place} has {len(found)} columns named {column!r}. Rename one.")
            indices += found
        return list(dict.fromkeys(indices))


def no_column(column: str, names: Sequence[str], place: str) -> ValueError:
    hint = suggestion(column, set(names))
    return ValueError(f"{place} has no column {column!r}. It has: {_listed(names)}.{hint}")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:60]) for name in names[:40])


def matching(name: str, names: Sequence[str]) -> list[int]:
    """Those that are nearest: the same, or but for composition, letter case or spacing."""
    for form in _FORMS:
        wanted = form(name)
        if found := [index for index, each in enumerate(names) if form(each) == wanted]:
            return found
    return []


def _as_seen(name: str) -> str:
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name.translate(_INVISIBLE).casefold())
    return " ".join(name.casefold().split())


_FORMS: tuple[Callable[[str], str], ...] = (
    str,
    partial(unicodedata.normalize, "NFC"),
    lambda name: name.strip().casefold(),
    _as_seen,
)


class Cell(NamedTuple):
    column: str | None
    text: str


@dataclass(frozen=True)
class Record:
    """A line, a table's row, a run of cues, or a part with nothing to translate."""

    line: int | None
    row: int | None  # from 1, without the header
    content: str  # changes if the record does, and not if it is only saved in another way
    render: Callable[[Sequence[str]], Any]  # from the cells' translations, for the writer
    cells: Sequence[Cell] = ()
    problem: str | None = None  # what makes it a bad row, as a predicate
    oddities: Sequence[tuple[str, str | None]] = ()  # flags, each a reason and a column
    rows: int = 1
    further_size: int = 0  # in bytes, of what `render` holds beyond the content


def copied(text: str, line: int, row: int | None = None, problem: str | None = None) -> Record:
    content = text.lstrip("\ufeff").rstrip("\r\n")
    return Record(line, row, content, lambda _: text, problem=problem, rows=int(row is not None))


class Writer(Protocol):
    def write(self, rendered: Any, /) -> object: ...

    def close(self) -> None: ...
