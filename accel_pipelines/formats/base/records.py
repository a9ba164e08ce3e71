"""What every format's reader takes and gives."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import suggestion, warn
from accel_pipelines.formats.base.lines import BYTE_ORDER_MARK, Lines
from accel_pipelines.translate.units import Unit

END_OF_PLACE = "\n\n"  # in an edit of a unit with `places`, after the lines of each
MOST_FIELDS = 32  # of a row, that serve to tell it from others
FLAGGED = KEEP, MARK, DROP = "keep", "mark", "drop"  # what becomes of a dataset's flagged row
FLAGS_COLUMN = "translation_flags"
Keys = tuple[str | int, ...]  # lead to a value within a row
Values = Mapping[Keys, object]
_INVISIBLE = dict.fromkeys(map(ord, "\xad\u200b\u200e\u200f\u2060\ufeff"))


class BadRow(Exception):
    """Its message is a predicate, such as "is not JSON"."""


@dataclass
class ExistingTarget:
    """A file with keys that an update fills, and does not write anew."""

    name: str
    data: bytes
    encoding: str = "utf-8"  # unless it names another
    # Of the units' keys there, as a memory knows them:
    replaceable: Container[str] = ()  # The memory has their translations.
    by_model: Container[str] = ()  # Nobody has touched these, so they go when their source does.
    # Known once the output is rendered:
    stale_keys: list[str] = field(default_factory=list)  # It has them, and the source does not.
    loses_text: bool = False  # that may be a person's, so the file needs a backup


class Column(NamedTuple):
    """One of a table's that takes translations."""

    source: int
    language: str | None  # None in its source's place
    at: int
    name: str


@dataclass(frozen=True)
class ReadOptions:
    columns: Sequence[str] = ()
    targets: Sequence[str | None] = (None,)  # the languages, which name the new columns
    encoding: str = "utf-8"
    separator: str | None = None
    limit: int | None = None
    replace_columns: bool = False
    guard_formulas: bool = False
    in_folder: bool = False
    replace_source: bool = False
    fills_columns: bool = False  # those that have a new one's name
    max_line_length: int | None = None  # of subtitles
    flagged: str = KEEP
    is_output: bool = False  # one of ours, read for people's edits
    is_live: bool = False  # a pipe whose rows are answered as they come
    existing: ExistingTarget | None = None
    output: Path | None = None  # Some formats depend on its name.
    tally: Counter[str] = field(default_factory=Counter)  # of what writing has changed
    links: dict[str, list[str]] = field(default_factory=dict)  # by each document's name
    warned: set[str] = field(default_factory=set)

    @property
    def keeps_cells(self) -> bool:
        return self.fills_columns and not self.replace_columns

    def lines(self, stream: IO[bytes], name: str, lone_returns: bool) -> Lines:
        remedy = "Save it as UTF-8" if self.is_output else ""
        return Lines(stream, name, self.encoding, lone_returns, remedy)

    def warn(self, message: str) -> None:
        """Once, though a job reads each file several times."""
        if message not in self.warned and not self.is_output:
            self.warned.add(message)
            warn(message)

    def new_name(self, column: str, target: str | None, existing: Sequence[str], place: str) -> str:
        if target is None:
            raise ValueError(
                f"The new column is named after the target language. Pass {Option.TO}."
            )
        name = f"{column.strip()}_{target}"
        taken = matching(name, existing)
        if taken and not (self.replace_columns or self.fills_columns):
            raise ValueError(
                f"{place} already has the column {existing[taken[0]]!r}."
                + Option.REPLACE_COLUMNS.advice(
                    f" Pass {Option.REPLACE_COLUMNS} to overwrite it in the output, or "
                    f"{Option.UPDATE} to fill its empty cells."
                )
            )
        return existing[taken[0]] if taken else name

    def columns_for(self, names: Sequence[str], free: Iterator[int], place: str) -> list[Column]:
        """`names` are the header's, and `free` gives the places for new ones."""
        found = []
        for source in self.chosen(names, place):
            for language in [None] if self.replace_source else self.targets:
                name = names[source]
                name = name if self.replace_source else self.new_name(name, language, names, place)
                at = names.index(name) if name in names else next(free)
                found.append(Column(source, language, at, name))
        return found

    def check_flags_column(self, existing: Container[str], place: str) -> None:
        if FLAGS_COLUMN in existing and not (self.replace_columns or self.fills_columns):
            raise ValueError(
                f"{place} already has the column {FLAGS_COLUMN!r}, which {Option.FLAGGED('mark')} "
                "would overwrite. Rename it."
            )

    def chosen(self, names: Sequence[str], place: str) -> list[int]:
        """The indices of the columns to translate. A lone column needs no naming."""
        if not self.columns and len(names) != 1:
            raise ValueError(
                f"Name the column with {Option.COLUMN}. {place} has: {_listed(names)}."
            )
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


class Annotation(NamedTuple):
    """A span of one cell's text that other values of its row name, as SQuAD's answers do."""

    cell: int
    start: int  # -1 if that text lacks it
    text: str
    own_cell: int | None = None  # if its text is translated too
    # Where its new values go:
    start_at: Keys | None = None
    end_at: Keys | None = None
    text_at: Keys | None = None
    has_quoted_offsets: bool = False
    unit: str = "char"  # one of those in `offset_units.py`
    is_inclusive: bool = False  # of its end
    tokens: Callable[[str], Values] | None = None  # Instead of a span, it is the text's tokens.
    packed: Mapping[str, Callable[[Values], str]] | None = None  # writes values into those cells

    @property
    def has_content(self) -> bool:
        return bool(self.text or self.tokens)


@dataclass(slots=True)  # A frozen one takes six times as long to make.
class Record:
    """A line, a table's row, a run of cues, or a part with nothing to translate."""

    line: int | None
    row: int | None  # from 1, without the header
    content: str  # changes if the record does, and not if it is only saved in another way
    render: Callable[[Sequence[str]], Any]  # from the units' translations, for the writer
    units: Sequence[Unit] = ()
    problem: str | None = None  # what makes it a bad row, as a predicate
    oddities: Sequence[tuple[str, str | None]] = ()  # flags, each a reason and a column
    rows: int = 1
    further_size: int = 0  # in bytes, of what `render` holds beyond the content
    fields: Callable[[], Iterable[tuple[str, object]]] = tuple  # its row's values, by their names
    # Only in a document: the reasons that its format has to flag the model's translation.
    check: Callable[[str], Sequence[str]] | None = None
    # Only in a dataset:
    annotations: Sequence[Annotation] = ()
    render_with: Callable[[Sequence[str], Values], Any] | None = None  # sets those values too
    dropped: Any = ""  # for the writer, in a dropped row's place
    # Only as an output is read: all but its translations, and what tells it from other rows.
    frame: str = ""
    identity: str = ""
    list_marker: str = ""  # the number before a text that Markdown takes for a list's item


def copied(text: str, line: int, row: int | None = None, problem: str | None = None) -> Record:
    content = text.lstrip(BYTE_ORDER_MARK).rstrip("\r\n")
    rows = int(row is not None)
    return Record(line, row, content, lambda _: text, problem=problem, rows=rows, frame=content)


class Writer(Protocol):
    def write(self, rendered: Any, /) -> object: ...

    def close(self) -> None: ...
