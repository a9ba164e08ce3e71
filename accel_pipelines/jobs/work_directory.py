"""The work directory beside the output, where one run at a time keeps its state and drafts."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from accel_pipelines.errors import ResumeError
from accel_pipelines.jobs.state import State

_LOCK, _STATE, _OUTPUTS = "lock", "state.sqlite", "outputs"


class WorkDirectory:
    def __init__(self, folder: Path, state: State | None) -> None:
        self.state = state
        self._outputs = folder / _OUTPUTS
        self._moves: list[tuple[Path, Path]] = []
        shutil.rmtree(self._outputs, ignore_errors=True)  # A killed run leaves them.
        self._outputs.mkdir()

    def draft_of(self, target: Path) -> Path:
        """Where to write it. If nothing is written there, an older file of that name goes."""
        self._moves.append((self._outputs / str(len(self._moves)), target.resolve()))
        return self._moves[-1][0]

    def publish(self) -> None:
        if self.state is not None:
            self.state.start_publishing()
        for draft, target in self._moves:
            if draft.exists():
                with draft.open("rb+") as stream:
                    os.fsync(stream)
                if target.exists():
                    shutil.copymode(target, draft)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(draft, target, shutil.copyfile)
            else:
                target.unlink(missing_ok=True)
        if self.state is not None:
            self.state.discard()


@contextmanager
def work_directory(folder: Path, resumable: bool) -> Iterator[WorkDirectory]:
    """The folder goes when the job is done, or if it holds no work."""
    folder.mkdir(exist_ok=True)
    if not all(name.startswith((".", _LOCK, _STATE, _OUTPUTS)) for name in os.listdir(folder)):
        raise FileExistsError(f"The job needs {folder}, which has other files. Move them.")
    lock, file = FileLock(folder / _LOCK, blocking=False), folder / _STATE
    try:
        lock.acquire()
    except Timeout:
        raise ResumeError(f"Another run is writing this output, and holds {folder}.") from None
    try:
        if resumable:
            with _as_our_errors(file), closing(State(file)) as state:
                yield WorkDirectory(folder, state)
        else:
            yield WorkDirectory(folder, None)
    finally:
        shutil.rmtree(folder / _OUTPUTS, ignore_errors=True)
        if os.name == "nt":  # Windows deletes no open file.
            lock.release()
        with suppress(OSError):
            if not file.exists():
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()
        lock.release()


@contextmanager
def _as_our_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        number = errno.ENOSPC if "full" in str(error) else errno.EIO
        raise OSError(number, f"Cannot save the job's state in {file}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise ResumeError(f"{file} is damaged ({error}). Delete it to start again.") from None
