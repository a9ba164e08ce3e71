"""Which files a job reads and writes, and whether it may."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from accel_pipelines.common.boundary import entries_in, strays
from accel_pipelines.common.digests import digest
from accel_pipelines.common.publishing import STANDARD, check_writable
from accel_pipelines.common.wording import Option, worded
from accel_pipelines.errors import warn
from accel_pipelines.formats.base.document_reader import PDF
from accel_pipelines.formats.entries import Document
from accel_pipelines.formats.registry import FORMATS, format_of, unit_of
from accel_pipelines.formats.sniffing import format_in, is_corpus
from accel_pipelines.jobs.planning.folders import chosen_files
from accel_pipelines.jobs.planning.options import JobOptions, Shard
from accel_pipelines.jobs.planning.output_names import NEWER, check_output_name, file_in, path_for
from accel_pipelines.languages.codes import LANGUAGE_FIELD
from accel_pipelines.memory.update.update import how_to_rebuild

WORK_SUFFIX, PART_SUFFIX = ".partial", ".zip"
_NOTES_SUFFIX, _SHARDS_SUFFIX = ".notes", ".shards"
_JOURNALS = "-journal", "-wal", "-shm"
_LONGEST_LIST = 24  # characters, of the languages in a work folder's name


@dataclass(frozen=True)
class Paths:
    documents: list[Document]
    target: Path | None
    rereadable: bool  # False for a pipe
    passed_over: list[Path] = field(default_factory=list)
    review: Path | None = None
    own_work_folder: Path | None = None  # in the place of the output's

    @property
    def resumable(self) -> bool:
        return self.rereadable and self.target is not None

    @property
    def work_folder(self) -> Path | None:
        return self.own_work_folder or (
            self._beside_the_output(WORK_SUFFIX) if self.target else None
        )

    @property
    def shards_folder(self) -> Path:
        return self._beside_the_output(_SHARDS_SUFFIX)

    def _beside_the_output(self, suffix: str) -> Path:
        assert self.target
        real = self.target.resolve()
        return real.with_name(real.name + suffix)

    def part_of(self, shard: Shard) -> Path:
        return self.shards_folder / f"{shard.number}-of-{shard.total}{PART_SUFFIX}"

    @property
    def is_folder(self) -> bool:
        return bool(self.documents[0].key)

    @property
    def unit(self) -> str:
        return unit_of(each.format for each in self.documents)

    @property
    def written(self) -> list[Path]:
        """A job on a pipe prints its flags."""
        targets = [each.target for each in self.documents]
        flags = [each.flags for each in self.documents if self.resumable]
        return list(filter(None, [*targets, *flags, self.review]))

    def without(self, documents: Mapping[Document, object]) -> "Paths":
        """Each comes with its cause. If none would be left, the first is raised."""
        if len(documents) == len(self.documents):
            raise cast(Exception, next(iter(documents.values())))
        for name, cause in {each.name: cause for each, cause in documents.items()}.items():
            warn(f"{name} is passed over. {cause}")
        passed_over = [*self.passed_over, *{each.source: None for each in documents if each.source}]
        kept = [each for each in self.documents if each not in documents]
        return replace(self, documents=kept, passed_over=passed_over)


def plan_paths(
    source: str, target: str, targets: Sequence[str], options: JobOptions, glossaries: Sequence[str]
) -> Paths:
    """`targets` are the languages, if any is named."""
    if options.format not in (None, *FORMATS):
        choices = ", ".join(FORMATS)
        raise ValueError(f"Unknown format {options.format!r}. The choices are: {choices}.")
    read, written = existing_ends(source, target)
    outputs: dict[str | None, Path | None] = {None: written}
    if written is not None and LANGUAGE_FIELD in target:
        if not targets:
            raise ValueError(
                f"{LANGUAGE_FIELD} stands for a target language. Name it with {Option.TO}."
            )
        outputs = {each: path_for(target, each, read) for each in targets}
        written = _one_name_for(written, targets)
    if read is not None and read.is_dir():
        documents, passed_over = _folder(read, outputs, targets, options)
        paths = Paths(documents, written, True, passed_over)
        is_shared = len(targets) > 1 and None in outputs  # Only a table has room for each language.
        unfit = {
            each: f"It needs {LANGUAGE_FIELD} in the output's name."
            if is_shared
            else "A folder has its output's name."
            for each in documents
            if each.is_optional and each.target
            if each.target.is_dir() or (is_shared and not FORMATS[each.format].has_columns)
        }
        paths = paths.without(unfit) if len(unfit) < len(documents) else paths
    else:
        own = options.format or _format_between(read, written, bool(options.columns))
        for file in outputs.values():
            check_output_name(own, read, file, bool(options.format))
        documents = [Document(read, file, own, "", language) for language, file in outputs.items()]
        paths = Paths(documents, written, read is not None and read.is_file())
    paths = replace(paths, review=None if options.review is None else Path(options.review))
    _check_options(paths, targets, options)
    if options.merge and not paths.shards_folder.is_dir():
        raise FileNotFoundError(
            f"There is nothing to merge, as {paths.shards_folder} does not exist. Run each "
            f"{Option.SHARD} first, with the same output."
        )
    if options.merge or options.shard:
        part = paths.part_of(options.own_shard).stem if options.own_shard else "merge"
        paths = replace(paths, own_work_folder=paths.shards_folder / f"{part}{WORK_SUFFIX}")
    kept = [*glossaries, *filter(None, [options.memory])]
    return checked(paths, [*map(Path, kept)], fills_in_place=options.update)


def _one_name_for(pattern: Path, targets: Sequence[str]) -> Path:
    """For the work folder: `out/{lang}/a.txt` gives `out/de+fr-a.txt`."""
    at = next(at for at, part in enumerate(pattern.parts) if LANGUAGE_FIELD in part)
    if len(languages := "+".join(targets)) > _LONGEST_LIST:
        languages = digest(languages).hex()[:_LONGEST_LIST]
    return Path(
        *pattern.parts[:at], "-".join(pattern.parts[at:]).replace(LANGUAGE_FIELD, languages)
    )


def _check_options(paths: Paths, targets: Sequence[str], options: JobOptions) -> None:
    documents = paths.documents
    formats = {each.format for each in documents}
    flat = sorted(name for name in formats if not FORMATS[name].has_columns)
    if options.columns and len(flat) == len(formats):
        raise ValueError(
            f"The input is read as {flat[0]}, which has no columns. Leave out {Option.COLUMN}, or "
            f"name its format with {Option.FORMAT}."
        )
    if options.separator and not formats & {"csv", "tsv"}:
        raise ValueError(
            f"{Option.SEPARATOR} is for CSV and TSV. Name the format with {Option.FORMAT}."
        )
    if (options.include or options.exclude) and not paths.is_folder:
        raise ValueError(f"{Option.INCLUDE} and {Option.EXCLUDE} choose among a folder's files.")
    if len(targets) > 1 and documents[0].language is None and (flat or options.replace_source):
        suffix = documents[0].source.suffix if documents[0].source else ""
        raise ValueError(
            f"Each language needs an output of its own. Put {LANGUAGE_FIELD} in the output's name, "
            f"as in out.{LANGUAGE_FIELD}{suffix}."
        )
    if len(documents) > 1 and not paths.rereadable:
        raise ValueError("A pipe can be read only once, and not for each language. Name a file.")
    for name in "update", "rebuild_memory", "merge", "shard":
        if getattr(options, name) and not paths.resumable:
            raise ValueError(f"{worded(name)} needs files, and not standard input or output.")
    if options.dry_run and not paths.rereadable:
        raise ValueError(
            f"{Option.DRY_RUN} needs the input to be a file, since it would use a pipe up."
        )
    if options.max_line_length and not formats & {"ass", "srt", "vtt"}:
        raise ValueError(f"{Option.MAX_LINE_LENGTH} is for subtitles.")
    needed = [each for each in documents if not each.is_optional] or documents
    keyless = [each.target for each in needed if not FORMATS[each.format].has_keys]
    old = [each for each in keyless if each and each.exists()]
    if old and options.update and options.memory is None and not options.overwrite:
        raise FileExistsError(
            f"{old[0]} exists, and {Option.UPDATE} needs the {Option.MEMORY} of the run that wrote "
            f"it, to tell people's edits from the rest. Nothing was changed. {how_to_rebuild()}"
        )
    if paths.review is not None:
        if paths.review.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
            raise ValueError(f"The review sheet, {paths.review}, must end in .csv, .tsv or .xlsx.")
        if paths.target is None:
            raise ValueError(
                f"{Option.REVIEW} needs the output to be a file, and not standard output."
            )
        existing_ends(STANDARD, str(paths.review))


def existing_ends(source: str, target: str) -> tuple[Path | None, Path | None]:
    read, written = (None if each == STANDARD else Path(each) for each in (source, target))
    if read is not None and not read.exists():
        raise FileNotFoundError(f"The input {read} does not exist.")
    if target.endswith(("/", os.sep)) and not (read is not None and read.is_dir()):
        raise ValueError(f"The input is one file, so the output must be one, and not {target}.")
    return read, written


def checked(
    paths: Paths, further_inputs: Sequence[Path] = (), fills_in_place: bool = False
) -> Paths:
    if paths.is_folder:
        paths = _within_its_folders(paths)
    _check_outputs(paths, further_inputs, fills_in_place)
    check_writable(*paths.written, *filter(None, [paths.work_folder]))
    return paths


def _within_its_folders(paths: Paths) -> Paths:
    """The output's own name may be a link, since the user chose it."""
    documents = paths.documents
    for own in filter(None, {paths.work_folder, *(each.notes_folder for each in documents)}):
        if own.is_symlink():
            raise ValueError(f"{own} is a link, and the job needs a folder there. Remove it.")
    astray = {}
    for each in documents:
        notes = each.notes_folder or each.output_folder
        for folder, file in (each.output_folder, each.target), (notes, each.flags):
            if folder and file and strays(folder, file):
                astray[each] = ValueError(
                    f"A link leads {file} out of {folder}, or to a hidden file. Remove the link."
                )
                if not each.is_optional:
                    raise astray[each]
                break
    return paths.without(astray)


def _format_between(source: Path | None, target: Path | None, has_columns: bool) -> str:
    own, other = source and format_in(source, has_columns), format_of(target)
    is_pipe = source is None or (own is None and not source.is_file())
    if other and FORMATS[other].is_document and not (own and FORMATS[own].is_document):
        if is_pipe and not FORMATS[other].is_generic:
            check_output_name("text", None, target, False)
            warn(
                f"The input is read as lines of text. If it is {other}, pass "
                f"{Option.FORMAT(other)}."
            )
        other = None
    if other and FORMATS[other].is_generic and (own or not has_columns):
        other = None
    if source is None or is_pipe:
        return other or "text"
    if source.suffix.lower() == ".pdf":
        raise ValueError(f"{source} {PDF}.")
    if newer := NEWER.get(source.suffix.lower()):
        raise ValueError(f"{source} is in a format that is not read. Save it as {newer}.")
    if own is None and not is_corpus(source):
        raise ValueError(
            f"The format of {source} is not known by its name. If it is one of "
            f"{', '.join(FORMATS)}, say so with {Option.FORMAT}."
        )
    if other not in (None, own := own or "text"):
        raise ValueError(f"The output keeps the input's format, {own}, but {target} names {other}.")
    return own


def _folder(
    source: Path,
    outputs: Mapping[str | None, Path | None],
    targets: Sequence[str],
    options: JobOptions,
) -> tuple[list[Document], list[Path]]:
    for target in outputs.values():
        if target is None or (target.exists() and not target.is_dir()):
            raise ValueError(f"The input {source} is a folder, so the output must be one.")
    for target in filter(
        None, [*outputs.values(), Path(options.review) if options.review else None]
    ):
        if target.resolve().is_relative_to(source.resolve()):
            raise ValueError(f"The output {target} is inside the input's folder. Put it elsewhere.")
    # SQLite's journals come and go.
    journals = [Path(options.memory).name + end for end in _JOURNALS] if options.memory else []
    files = [file for file in entries_in(source) if file.name not in journals]
    chosen, passed_over = chosen_files(source, files, options)
    documents, notes = [], {each: _notes_folder(each) for each in outputs.values() if each}
    keys, sole = {file.relative_to(source) for file in chosen}, next(iter(targets), None)
    for file, name in chosen.items():
        key, is_optional = (
            file.relative_to(source),
            FORMATS[name].is_document and not options.format,
        )
        for language, target in outputs.items():
            assert target
            own = file_in(target, key, language or sole, keys)
            documents.append(
                Document(file, own, name, key.as_posix(), language, is_optional, notes[target])
            )
    return documents, passed_over


def _notes_folder(output: Path) -> Path:
    """Outside the output and hidden, so that no build of it, or of a folder above it, takes them.
    What is beside a mounted folder may not last, as in a container."""
    if os.path.ismount(output):
        return output / _NOTES_SUFFIX
    named = output if output.name not in ("", "..") else output.resolve()
    return named.with_name(f".{named.name}{_NOTES_SUFFIX}")


def _check_outputs(paths: Paths, further_inputs: Sequence[Path], fills_in_place: bool) -> None:
    sources = [*filter(None, (each.source for each in paths.documents)), *further_inputs]
    identities = {_identity(source) for source in sources if source.exists()}
    if paths.documents[0].source is None:
        with suppress(OSError):
            identities.add(_identity(sys.stdin.fileno()))
    work = paths.work_folder
    if work is not None and any(source.resolve().is_relative_to(work) for source in sources):
        raise ValueError(f"The input is in {work}, where the job keeps its state. Move it.")
    taken = {each.resolve() for each in further_inputs}
    outputs = (file for each in paths.documents for file in (each.target, each.flags))
    fillable = {
        d.target for d in paths.documents if FORMATS[d.format].is_bilingual and d.is_in_place
    }
    for output in filter(None, [*outputs, paths.review]):
        is_input = output.exists() and _identity(output) in identities
        if is_input and not (fills_in_place and output in fillable):
            remedy = f" To fill it in place, pass {Option.UPDATE}." * (output in fillable)
            raise ValueError(f"{output} is an input, which is never overwritten.{remedy}")
        if output.exists() and not output.is_file():
            raise ValueError(f"The output {output} is not a file. For standard output, use -.")
        if not next(filter(Path.exists, (real := output.resolve()).parents)).is_dir():
            raise NotADirectoryError(f"A file stands where the folder of {output} must be.")
        if real in taken:
            raise ValueError(f"{output} is named for two of the job's files.")
        taken.add(real)


def _identity(file: Path | int) -> tuple[int, int]:
    status = os.stat(file)
    return status.st_dev, status.st_ino
