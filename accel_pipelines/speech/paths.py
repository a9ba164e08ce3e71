"""Which recordings a job reads, and where it writes them."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from accel_pipelines.common.boundary import files_in
from accel_pipelines.common.wording import Option
from accel_pipelines.formats.entries import Document
from accel_pipelines.formats.registry import format_of
from accel_pipelines.jobs.planning.paths import Paths, checked, existing_ends

SUFFIXES = {"text": ".txt", "srt": ".srt", "vtt": ".vtt", "jsonl": ".jsonl"}
_RECORDINGS = frozenset(
    """3g2 3gp aac ac3 aif aifc aiff alac amr ape asf au avi caf dts eac3 flac flv g722 gsm m2ts m4a
    m4b m4v mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf oga ogg ogv opus spx ts vob w64 wav webm
    wma wmv wv""".split()  # noqa: SIM905
)


def plan_recordings(sources: Sequence[str], target: str, named_format: str | None) -> Paths:
    if named_format not in (None, *SUFFIXES):
        raise ValueError(f"Unknown format {named_format!r}. Choose from: {', '.join(SUFFIXES)}.")
    if not sources:
        raise ValueError("No recording was given.")
    # Here even one file may go into a folder, which `existing_ends` refuses by its slash.
    ends = [existing_ends(source, target.rstrip("/" + os.sep) or target) for source in sources]
    inputs = [read for read, _ in ends if read and (read.is_file() or read.is_dir())]
    if len(inputs) < len(sources):
        raise ValueError("The input must be a file or a folder, since it may be read twice.")
    read, written = inputs[0], ends[0][1]
    is_for_a_folder = written is not None and (written.is_dir() or target.endswith(("/", os.sep)))
    if len(inputs) > 1 or read.is_dir() or is_for_a_folder:
        return checked(_into_a_folder(inputs, written, named_format or "srt"))
    own = named_format or (format_of(written) if written else "text")
    if own not in SUFFIXES or (written and written.suffix.lower() == ".gz"):
        names = ", ".join(SUFFIXES.values())
        raise ValueError(
            f"The output's name must end in one of {names}, or else pass {Option.FORMAT}."
        )
    return checked(Paths([Document(read, written, own)], written, True))


def _into_a_folder(inputs: Sequence[Path], target: Path | None, own: str) -> Paths:
    """The output may be the input's own folder, where players look for subtitles."""
    if target is None or (
        not target.is_dir() and (target.exists() or format_of(target) in SUFFIXES)
    ):
        raise ValueError("The input is a folder or several files, so the output must be a folder.")
    files = {each: each.relative_to(s) for s in inputs if s.is_dir() for each in files_in(s)}
    keys = {
        file: key
        for file, key in files.items()
        if file.is_file() and file.suffix[1:].lower() in _RECORDINGS
    }
    keys |= {file: Path(file.name) for file in inputs if file.is_file()}
    if not keys:
        raise ValueError(f"{inputs[0]} has no file that is named as audio or video.")
    stems = Counter(str(key.with_suffix("")).casefold() for key in keys.values())
    documents: dict[str, Document] = {}
    for file, key in keys.items():
        stem = str(key.with_suffix(""))
        name = (stem if stems[stem.casefold()] == 1 else str(key)) + SUFFIXES[own]
        if name in documents:
            raise ValueError(
                f"{documents[name].source} and {file} would both be written to {name}. "
                "Name the folder above them."
            )
        documents[name] = Document(file, target / name, own, key.as_posix())
    return Paths([*documents.values()], target, True, [file for file in files if file not in keys])
