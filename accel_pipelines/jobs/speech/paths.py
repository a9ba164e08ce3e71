"""Which recordings a job reads, and where it writes them."""

from collections import Counter
from pathlib import Path

from accel_pipelines.jobs.formats.registry import format_of
from accel_pipelines.jobs.paths import Document, Paths, checked, existing_ends, files_in

SUFFIXES = {"text": ".txt", "srt": ".srt", "vtt": ".vtt", "jsonl": ".jsonl"}
_RECORDINGS = frozenset(
    """3g2 3gp aac ac3 aif aifc aiff alac amr ape asf au avi caf dts eac3 flac flv g722 gsm m2ts m4a
    m4b m4v mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf oga ogg ogv opus spx ts vob w64 wav webm
    wma wmv wv""".split()  # noqa: SIM905
)


def plan_recordings(source: str, target: str, named_format: str | None) -> Paths:
    read, written = existing_ends(source, target)
    if read is None or not (read.is_file() or read.is_dir()):
        raise ValueError("The input must be a file or a folder, since it may be read twice.")
    if read.is_dir():
        return checked(_folder(read, written, named_format or "srt"))
    own = named_format or (format_of(written) if written else "text")
    if own not in SUFFIXES or (written and written.suffix.lower() == ".gz"):
        names = ", ".join(SUFFIXES.values())
        raise ValueError(f"The output's name must end in one of {names}, or else pass --format.")
    return checked(Paths([Document(read, written, own)], written, True))


def _folder(source: Path, target: Path | None, own: str) -> Paths:
    """The output may be the input's own folder, where players look for subtitles."""
    if target is None or (target.exists() and not target.is_dir()):
        raise ValueError(f"The input {source} is a folder, so the output must be one.")
    files = files_in(source)
    keys = [
        file.relative_to(source)
        for file in files
        if file.is_file() and file.suffix[1:].lower() in _RECORDINGS
    ]
    if not keys:
        raise ValueError(f"{source} has no file that is named as audio or video.")
    stems, documents = Counter(str(key.with_suffix("")).casefold() for key in keys), []
    for key in keys:
        stem = str(key.with_suffix(""))
        name = (stem if stems[stem.casefold()] == 1 else str(key)) + SUFFIXES[own]
        documents.append(Document(source / key, target / name, own, key.as_posix()))
    if len({each.target for each in documents}) < len(documents):
        raise ValueError(f"Recordings such as a.wav.mp3 and a.wav in {source} need one output.")
    taken = {each.source for each in documents}
    return Paths(documents, target, True, [file for file in files if file not in taken])
