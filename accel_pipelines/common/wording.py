"""A message names an option in the words of the front end that shows it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from enum import Enum
from threading import Thread
from typing import Any


class FrontEnd(Enum):
    COMMAND, PYTHON, REQUEST = range(3)


front_end = ContextVar("front_end", default=FrontEnd.PYTHON)


@contextmanager
def speaking_as(own: FrontEnd) -> Iterator[None]:
    token = front_end.set(own)
    try:
        yield
    finally:
        front_end.reset(token)


def thread_for(work: Callable[..., object], *arguments: object, **settings: Any) -> Thread:
    """One that speaks as this one does."""
    return Thread(target=copy_context().run, args=(work, *arguments), **settings)


class Option(Enum):
    """Each is a command's flag, a function's keyword, and any field of a request to the server."""

    ACCELERATOR = "--accelerator", "accelerator"
    BEAMS = "--beams", "num_beams"
    CHANNELS = "--channels", "channels"
    COLUMN = "--column", "columns", "column"
    DEVICE = "--device", "device"
    DRY_RUN = "--dry-run", "dry_run=True"
    ENCODING = "--encoding", "encoding", "encoding"
    ENDPOINT = "--endpoint", "endpoint"
    EXCLUDE = "--exclude", "exclude"
    FLAGGED = "--flagged", "flagged"
    FORMAT = "--format", "format"
    FROM = "--from", "src_lang", "source"
    GLOSSARY = "--glossary", "glossary"
    INCLUDE = "--include", "include"
    LIMIT = "--limit", "limit"
    MAX_LINE_LENGTH = "--max-line-length", "max_line_length"
    MEMORY = "--memory", "memory"
    MERGE = "--merge", "merge=True"
    MINUTES = "--minutes", "minutes"
    MODEL = "--model", "the argument for the model"
    NEAR_MATCHES = "--near-matches", "near_matches=True"
    NO_FORMULA_GUARD = "--no-formula-guard", "formula_guard=False"
    NO_SPLIT = "--no-split", "split=False"
    OFFLINE = "--offline", "local_files_only=True"
    OVERWRITE = "--overwrite", "overwrite=True"
    PRECISION = "--precision", "precision"
    PROMPT = "--prompt", "prompt"
    PROTECT = "--protect", "protect"
    QUALITY = "--quality", "quality"
    RAY = "--ray", "ray"
    REBUILD_MEMORY = "--rebuild-memory", "rebuild_memory=True"
    REFERENCE = "--reference", "reference"
    REPLACE_COLUMNS = "--replace-columns", "replace_columns=True"
    REPLACE_SOURCE = "--replace-source", "replace_source=True"
    RESTART = "--restart", "restart=True"
    REVIEW = "--review", "review"
    SEPARATOR = "--separator", "separator"
    SHARD = "--shard", "shard"
    SHORTLIST = "--shortlist", "shortlist"
    SKIP_BAD = "--skip-bad", "skip_bad=True"
    SOURCE = "--source", "source"
    THREADS = "--threads", "threads"
    TO = "--to", "tgt_lang", "target"
    TRANSLATOR = "--translator", "translator"
    UPDATE = "--update", "update=True"

    def __init__(self, flag: str, keyword: str, field: str | None = None) -> None:
        self.flag, self.keyword, self.field = flag, keyword, field

    def __str__(self) -> str:
        if front_end.get() is FrontEnd.REQUEST:
            return f"the field {self.field}" if self.field else f"the server's {self.flag}"
        return self.flag if front_end.get() is FrontEnd.COMMAND else self.keyword

    def __call__(self, value: object) -> str:
        """With a value, as it is typed."""
        if front_end.get() is FrontEnd.PYTHON:
            return f"{self}={value!r}"
        is_plain = all(sign.isalnum() or sign in "./-_" for sign in str(value))
        return f"{self} {value if is_plain else repr(value)}"

    def advice(self, words: str) -> str:
        """The words, unless their reader cannot set this option."""
        return "" if front_end.get() is FrontEnd.REQUEST and not self.field else words


def worded(name: str) -> str:
    """A flag or a keyword as an option. Any other name, as of a stored setting, stays."""
    known = (each for each in Option if name in (each.flag, each.keyword.partition("=")[0]))
    return str(next(known, name))


def amount(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
