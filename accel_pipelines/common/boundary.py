"""Keeps a job within its folders, since a cloned project's links may lead anywhere."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from accel_pipelines.errors import warn


def real_key(folder: Path, file: Path) -> Path | None:
    """Where it lies in the folder once its links are followed. None if that is outside."""
    root, real = (Path(os.path.realpath(each)) for each in (folder, file))
    return real.relative_to(root) if real.is_relative_to(root) else None


def is_hidden(key: Path) -> bool:
    return any(part.startswith(".") for part in key.parts)


def strays(folder: Path, file: Path) -> bool:
    """Whether it is really outside the folder, or among its hidden files."""
    return (key := real_key(folder, file)) is None or is_hidden(key)


def entries_in(folder: Path) -> Iterator[Path]:
    """All but the hidden. A link to a folder is listed, and not followed."""
    for entry in sorted(folder.iterdir()):
        if not entry.name.startswith("."):
            yield from entries_in(entry) if entry.is_dir() and not entry.is_symlink() else [entry]


def is_stray_link(folder: Path, entry: Path) -> bool:
    return entry.is_symlink() and entry.is_file() and strays(folder, entry)


def warn_of_links(folder: Path, links: Sequence[Path]) -> None:
    if links:
        others = f" (and {len(links) - 1} more)" * (len(links) > 1)
        warn(
            f"{links[0]}{others} is not read: it links out of {folder}, or to a hidden file. To "
            "have it read, put the file itself there."
        )


def files_in(folder: Path) -> list[Path]:
    """Those that may be read."""
    entries = list(entries_in(folder))
    links = {each for each in entries if is_stray_link(folder, each)}
    warn_of_links(folder, sorted(links))
    return [each for each in entries if each not in links]
