"""A file job's options, checked before anything is read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, NamedTuple

from accel_pipelines.common.publishing import File
from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.lines import is_encoding
from accel_pipelines.formats.base.records import FLAGGED, ReadOptions

_MOST_SHARDS = 100_000


class Shard(NamedTuple):
    number: int  # from 0
    total: int

    @classmethod
    def parse(cls, given: object) -> "Shard":
        """From "2/8" or (2, 8)."""
        text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
        found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if not found or not int(found[1]) < int(found[2]) <= _MOST_SHARDS:
            raise ValueError(
                f"{Option.SHARD} is I/N, with I from 0 to N - 1 and N up to {_MOST_SHARDS:,}, such "
                f"as 0/4 for the first of four. It cannot be {text!r}."
            )
        return cls(int(found[1]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


@dataclass(frozen=True)
class JobOptions:
    """Named as `translate_file` takes them."""

    columns: Sequence[str]
    format: str | None
    encoding: str
    separator: str | None
    split: bool
    glossary: Any
    limit: int | None
    overwrite: bool
    replace_columns: bool
    restart: bool
    skip_bad: bool
    formula_guard: bool
    ray: bool | str
    progress: bool
    replace_source: bool
    include: Sequence[str]
    exclude: Sequence[str]
    memory: File | None
    update: bool
    review: File | None
    max_line_length: int | None
    rebuild_memory: bool
    protect: Sequence[str]
    flagged: str
    shard: Shard | None
    merge: bool
    dry_run: bool
    near_matches: bool

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "JobOptions":
        """Those of the function, or of the command."""
        own = {field.name: arguments[field.name] for field in fields(cls)}
        for name in "columns", "include", "exclude", "protect":
            own[name] = [own[name]] if isinstance(own[name], str) else list(own[name] or ())
        for name in "limit", "max_line_length":
            if isinstance(own[name], Integral):
                own[name] = int(own[name])  # They are stored as JSON, which takes none of NumPy's.
        own["shard"] = None if own["shard"] is None else Shard.parse(own["shard"])
        return cls(**own)

    @property
    def own_shard(self) -> Shard | None:
        """The one to translate. With `merge`, `shard` only says how many there are."""
        return None if self.merge else self.shard

    def __post_init__(self) -> None:
        if not all(isinstance(column, str) for column in self.columns):
            raise TypeError(f"Columns are given by name, not as {self.columns!r}.")
        for name, value in ("limit", self.limit), ("max_line_length", self.max_line_length):
            if value is not None and not (isinstance(value, Integral) and value > 0):
                raise ValueError(f"{name} must be a whole number from 1 up, not {value!r}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"The separator must be one character, not {self.separator!r}.")
        if self.replace_source and self.replace_columns:
            raise ValueError(
                f"{Option.REPLACE_SOURCE} adds no column, so leave out {Option.REPLACE_COLUMNS}."
            )
        if self.rebuild_memory and (self.memory is None or self.update or self.review):
            raise ValueError(
                f"{Option.REBUILD_MEMORY} needs {Option.MEMORY}, and takes no {Option.UPDATE} or "
                f"{Option.REVIEW}."
            )
        if self.near_matches and self.memory is None:
            raise ValueError(f"{Option.NEAR_MATCHES} needs {Option.MEMORY}.")
        if (self.shard or self.merge) and (self.update or self.rebuild_memory):
            raise ValueError(
                f"Shards write a new output, so they take no {Option.UPDATE} or "
                f"{Option.REBUILD_MEMORY}. Run an update as one job, which translates only what is "
                "new."
            )
        if self.dry_run and (self.merge or self.rebuild_memory):
            raise ValueError(
                f"{Option.DRY_RUN} takes no {Option.MERGE} or {Option.REBUILD_MEMORY}."
            )
        if self.flagged not in FLAGGED:
            raise ValueError(f"flagged is one of {', '.join(FLAGGED)}, not {self.flagged!r}.")
        if not is_encoding(self.encoding):
            raise ValueError(f"Unknown encoding {self.encoding!r}.")

    def read_options(self, targets: Sequence[str | None], in_folder: bool) -> ReadOptions:
        return ReadOptions(
            self.columns,
            targets,
            self.encoding,
            self.separator,
            self.limit,
            self.replace_columns,
            self.formula_guard,
            in_folder,
            self.replace_source,
            fills_columns=self.update or self.rebuild_memory,
            max_line_length=self.max_line_length,
            flagged=self.flagged,
        )

    def description(self) -> dict[str, Any]:
        """Those that decide the stored results. The others act on each run's reading or writing."""
        own = {"--column": list(self.columns), "--no-split": not self.split, "--limit": self.limit}
        later = {"--protect": list(self.protect), "--near-matches": self.near_matches}
        return own | {name: value for name, value in later.items() if value}
