"""A file that a job translates, and a record at its place in that file."""

from dataclasses import dataclass, replace
from pathlib import Path

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import BadRowError
from accel_pipelines.formats.base.records import ReadOptions, Record
from accel_pipelines.translate.units import Unit


@dataclass(frozen=True)
class Document:
    source: Path | None  # None is standard input, or standard output
    target: Path | None
    format: str
    key: str = ""  # its path within the input's folder
    language: str | None = None  # the target, if each has an output of its own
    is_optional: bool = False  # What is wrong with it does not stop its folder's job.
    notes_folder: Path | None = None  # for its flags and backups, if they do not go beside it

    @property
    def name(self) -> str:
        return "standard input" if self.source is None else str(self.source)

    @property
    def output_folder(self) -> Path | None:
        """That which mirrors the input's folder."""
        depth = len(Path(self.key).parts)
        return self.target.parents[depth - 1] if self.target and depth else None

    @property
    def is_in_place(self) -> bool:
        source, target = self.source, self.target
        return bool(source and target and target.exists() and source.samefile(target))

    @property
    def notes(self) -> Path | None:
        """What its flags and its backups are named after."""
        if self.target and self.notes_folder and self.output_folder:
            return self.notes_folder / self.target.relative_to(self.output_folder)
        dot = "." if self.format == "android" else ""  # Its build fails on any other visible file.
        return self.target and self.target.with_name(dot + self.target.name)

    @property
    def flags(self) -> Path | None:
        return self.notes and self.notes.with_name(self.notes.name + FLAGS_SUFFIX)


FLAGS_SUFFIX = ".flags.jsonl"


@dataclass(slots=True)
class Entry:
    document: Document
    record: Record
    target: str | None  # the language, where a unit names none

    def target_of(self, unit: Unit) -> str | None:
        return unit.target or self.target

    @property
    def content(self) -> str:
        return f"{self.document.key}\n{self.record.content}"

    @property
    def place(self) -> str:
        record = self.record
        where = f"line {record.line}" if record.line else f"row {record.row or 1}"
        return f"{where} of {self.document.name}"

    @property
    def size(self) -> int:
        return len(self.record.content) + self.record.further_size

    @property
    def fault(self) -> str:
        return f"{self.place[0].upper()}{self.place[1:]} {self.record.problem}."

    def error(self) -> BadRowError:
        return BadRowError(
            f"{self.fault} To carry what is unreadable over as it is, pass {Option.SKIP_BAD}."
        )


def options_for(document: Document, read_options: ReadOptions) -> ReadOptions:
    return replace(read_options, targets=[document.language]) if document.language else read_options
