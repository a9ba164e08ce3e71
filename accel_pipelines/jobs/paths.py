"""Which files a job reads and writes, and whether it may."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from accel_pipelines.jobs.formats.registry import FORMATS, format_of
from accel_pipelines.jobs.formats.sniffing import is_corpus, is_for_programs
from accel_pipelines.jobs.publishing import check_writable

STANDARD = "-"
FLAGS_SUFFIX, WORK_SUFFIX = ".flags.jsonl", ".partial"


@dataclass(frozen=True)
class Document:
    source: Path | None  # None is standard input, or standard output
    target: Path | None
    format: str
    key: str = ""  # its path within the input's folder

    @property
    def name(self) -> str:
        return "standard input" if self.source is None else str(self.source)

    @property
    def flags(self) -> Path | None:
        return self.target and self.target.with_name(self.target.name + FLAGS_SUFFIX)


@dataclass(frozen=True)
class Paths:
    documents: list[Document]
    target: Path | None
    rereadable: bool  # False for a pipe
    passed_over: list[Path] = field(default_factory=list)

    @property
    def resumable(self) -> bool:
        return self.rereadable and self.target is not None

    @property
    def work_folder(self) -> Path | None:
        if self.target is None:
            return None
        real = self.target.resolve()
        return real.with_name(real.name + WORK_SUFFIX)

    @property
    def is_folder(self) -> bool:
        return bool(self.documents[0].key)

    @property
    def written(self) -> list[Path]:
        """A job on a pipe prints its flags."""
        targets = [each.target for each in self.documents]
        flags = [each.flags for each in self.documents if self.resumable]
        return list(filter(None, [*targets, *flags]))

    def without(self, documents: list[Document]) -> "Paths":
        gone = set(documents)
        passed_over = [*self.passed_over, *filter(None, (each.source for each in documents))]
        kept = [each for each in self.documents if each not in gone]
        return replace(self, documents=kept, passed_over=passed_over)


def plan_paths(source: str, target: str, named_format: str | None, glossary: object) -> Paths:
    if named_format not in (None, *FORMATS):
        raise ValueError(f"Unknown format {named_format!r}. The choices are: {', '.join(FORMATS)}.")
    read, written = existing_ends(source, target)
    if read is not None and read.is_dir():
        paths = _folder(read, written, named_format)
    else:
        document = Document(read, written, named_format or _format_between(read, written))
        paths = Paths([document], written, read is not None and read.is_file())
    return checked(paths, [Path(glossary)] if isinstance(glossary, str | os.PathLike) else [])


def existing_ends(source: str, target: str) -> tuple[Path | None, Path | None]:
    read, written = (None if each == STANDARD else Path(each) for each in (source, target))
    if read is not None and not read.exists():
        raise FileNotFoundError(f"The input {read} does not exist.")
    if written is not None and not written.resolve().parent.is_dir():
        raise FileNotFoundError(f"The output's folder, {written.parent}, does not exist.")
    if target.endswith(("/", os.sep)) and not (read is not None and read.is_dir()):
        raise ValueError(f"The input is one file, so the output must be one, and not {target}.")
    return read, written


def checked(paths: Paths, further_inputs: Sequence[Path] = ()) -> Paths:
    _check_outputs(paths, further_inputs)
    check_writable(*paths.written, *filter(None, [paths.work_folder]))
    return paths


def _format_between(source: Path | None, target: Path | None) -> str:
    own, other = format_of(source), format_of(target)
    if source is None or (own is None and not source.is_file()):
        return other or "text"
    if own is None and not is_corpus(source):
        raise ValueError(
            f"The format of {source} is not known by its name. If it is one of "
            f"{', '.join(FORMATS)}, say so with --format."
        )
    if other not in (None, own := own or "text"):
        raise ValueError(f"The output keeps the input's format, {own}, but {target} names {other}.")
    return own


def _folder(source: Path, target: Path | None, named_format: str | None) -> Paths:
    if target is None or (target.exists() and not target.is_dir()):
        raise ValueError(f"The input {source} is a folder, so the output must be one.")
    if target.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"The output {target} is inside the input's folder. Put it elsewhere.")
    documents, passed_over = [], []
    for file in files_in(source):
        key, own = file.relative_to(source), format_of(file)
        is_input = file.is_file() and not file.name.endswith(FLAGS_SUFFIX)
        if is_input and (named_format or (own and not is_for_programs(file, key))):
            documents.append(Document(file, target / key, named_format or str(own), key.as_posix()))
        else:
            passed_over.append(file)
    if not documents:
        raise ValueError(f"{source} has no text in a known format. Name its format with --format.")
    return Paths(documents, target, True, passed_over)


def files_in(folder: Path) -> list[Path]:
    """All but the hidden. A link to a folder is listed, and not followed."""
    files = []
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith("."):
            files += files_in(entry) if entry.is_dir() and not entry.is_symlink() else [entry]
    return files


def _check_outputs(paths: Paths, further_inputs: Sequence[Path]) -> None:
    sources = [*filter(None, (each.source for each in paths.documents)), *further_inputs]
    identities = {_identity(source) for source in sources}
    if paths.documents[0].source is None:
        with suppress(OSError):
            identities.add(_identity(sys.stdin.fileno()))
    work = paths.work_folder
    if work is not None and any(source.resolve().is_relative_to(work) for source in sources):
        raise ValueError(f"The input is in {work}, where the job keeps its state. Move it.")
    for document in paths.documents:
        for output in filter(None, (document.target, document.flags)):
            if output.exists() and _identity(output) in identities:
                raise ValueError(f"{output} is an input, which is never overwritten.")
            if output.exists() and not output.is_file():
                raise ValueError(f"The output {output} is not a file. For standard output, use -.")
            if not next(filter(Path.exists, output.resolve().parents)).is_dir():
                raise NotADirectoryError(f"A file stands where the folder of {output} must be.")


def _identity(file: Path | int) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_dev, status.st_ino
