"""Puts a finished file under its name in one step, and tells beforehand whether it can."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

STANDARD = "-"  # as a file's name: standard input or output


@contextmanager
def folder_for_work(folder: Path) -> Iterator[None]:
    """It is made with those above it, which go again if the work leaves them empty."""
    missing = [each for each in folder.parents if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for each in missing:
                each.rmdir()


def check_writable(*files: Path) -> None:
    """By trying, since permissions say nothing of read-only disks or of Windows' locks."""
    tried = set()
    for file in files:
        try:
            real = file.resolve()
            folder = next(filter(Path.exists, real.parents))
            if folder not in tried:
                tried.add(folder)
                (probe := new_name_in(folder)).touch(exist_ok=False)
                probe.unlink()
            with suppress(FileNotFoundError):
                (folder / real.name).lstat()  # It fails for a name that is too long.
            if real.is_file():
                _check_replaceable(real)
        except OSError as error:
            refusal = type(error)(f"Cannot write {file}: {error.strerror}.")
            refusal.errno = error.errno
            raise refusal from None


def _check_replaceable(file: Path) -> None:
    try:
        os.close(os.open(file, os.O_WRONLY))
    except PermissionError as error:
        # POSIX renames over a read-only file, unless it is immutable, or another's in /tmp.
        if os.name == "nt" or error.errno == errno.EPERM:
            raise
        folder = file.parent.stat()
        if folder.st_mode & stat.S_ISVTX and os.geteuid() not in (
            folder.st_uid,
            file.stat().st_uid,
        ):
            raise


def free_name_beside(file: Path) -> Path:
    """Such as out.1.txt, for finished work whose own name is taken."""
    names = (file.with_stem(f"{file.stem}.{number}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def sync(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream)


def move(draft: Path, target: Path) -> None:
    """`os.replace` is atomic on Windows too, where `os.rename` refuses an existing name."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_file():
        shutil.copymode(target, draft)
    try:
        os.replace(draft, target)
    except OSError as error:
        if error.errno == errno.EXDEV and draft.parent != target.parent:
            _move_across_disks(draft, target)
        elif error.errno in (errno.EBUSY, errno.EPERM):  # a mounted file, or another's in /tmp
            shutil.copyfile(draft, target)
        else:
            raise


def _move_across_disks(draft: Path, target: Path) -> None:
    near = new_name_in(target.parent)
    try:
        sync(shutil.copyfile(draft, near))
        move(near, target)
    finally:
        near.unlink(missing_ok=True)


def new_name_in(folder: Path) -> Path:
    return folder / f".{uuid4().hex}"


File = str | os.PathLike[str]
