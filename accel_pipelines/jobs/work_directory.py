"""The work directory beside the output, where one run at a time keeps its state and drafts."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from accel_pipelines.common.digests import checksum_of
from accel_pipelines.common.publishing import folder_for_work, free_name_beside, move, sync
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import ResumeError
from accel_pipelines.jobs.planning.paths import Paths
from accel_pipelines.jobs.state import State, opened_state

_LOCK, _STATE, _OUTPUTS = "lock", "state.sqlite", "outputs"


class WorkDirectory:
    def __init__(self, folder: Path, state: State | None, overwrite: bool) -> None:
        self.state, self._overwrite = state, overwrite
        self._own = state.published if state else False  # A run was stopped as it published.
        self._outputs = folder / _OUTPUTS
        self._moves: list[tuple[Path, Path]] = []
        self._expected: dict[Path, str | None] = {}
        self._names: dict[Path, Path] = {}  # as they were given
        self.left_alone: set[Path] = set()
        self._is_claimed = False

    def unpublished(self) -> set[str]:
        """The names of drafts, a killed run's until this one claims its outputs."""
        return {draft.name for draft in self._outputs.glob("*")}

    def clean_up(self) -> None:
        if self._is_claimed:
            shutil.rmtree(self._outputs, ignore_errors=True)

    def expect(self, files: Mapping[Path, str | None]) -> None:
        """These may be replaced, each only while it has its checksum, if one is given."""
        self._expected |= {file.resolve(): checksum for file, checksum in files.items()}
        self._names |= {file.resolve(): file for file in files}

    def check_unchanged(self) -> None:
        for _, target in self._moves:
            self._check_unchanged(target)

    def _check_unchanged(self, target: Path) -> None:
        checksum = self._expected.get(target)
        if checksum and target.exists() and checksum_of(target) != checksum:
            raise ResumeError(
                f"{self._names[target]} was edited while the job ran, so it stays as it is. Run "
                "the job again, which keeps those edits too."
            )

    def claim(
        self, targets: Iterable[Path], settings: Mapping[str, object], remedy: str = ""
    ) -> None:
        self.check_free(targets, remedy)
        self._is_claimed = True
        self.clean_up()
        self._outputs.mkdir()
        if self.state is not None:
            if self.state.restarts or not self.state.has_work:
                self.state.forget_records()
            self.state.agree("job", settings)

    def draft_of(self, target: Path) -> Path:
        """Where to write it. If nothing is written there, an older file of that name goes."""
        self._moves.append((self._outputs / uuid4().hex, target.resolve()))
        return self._moves[-1][0]

    def check_free(self, targets: Iterable[Path], remedy: str = "") -> None:
        if self._overwrite or self._own is True:
            return
        for target in filter(Path.exists, targets):
            if target.resolve() in self._expected:
                continue
            if not (self._own and target.is_file() and checksum_of(target) in self._own):
                raise FileExistsError(
                    f"{target} exists. Pass {Option.OVERWRITE} to replace it.{remedy}"
                )

    def publish(self) -> None:
        try:
            self._publish()
        except OSError as error:
            if self.state is not None:
                raise
            raise type(error)(f"{error} The translation is in {self._set_aside()}.") from None

    def _publish(self) -> None:
        drafts = [draft for draft, _ in self._moves if draft.exists()]
        for draft in drafts:
            sync(draft)
        remedy = " It appeared while the job ran, and the job's work is kept."
        self.check_free((target for _, target in self._moves), remedy)
        if self.state is not None:
            own = self._own is True or [*(self._own or ()), *map(checksum_of, drafts)]
            self.state.start_publishing(own)
        for draft, target in self._moves:
            self.check_free([target], remedy)
            self._check_unchanged(target)
            is_replaced = target in self._expected and draft.exists() and target.exists()
            if is_replaced and checksum_of(draft) == checksum_of(target):
                self.left_alone.add(self._names[target])
            elif draft.exists():
                move(draft, target)
            else:
                target.unlink(missing_ok=True)
            draft.unlink(missing_ok=True)  # One that is left counts as unpublished.
        if self.state is not None:
            self.state.discard()

    def _set_aside(self) -> Path:
        """A pipe cannot be read again, so its one draft is all that is left of the work."""
        draft, target = self._moves[0]
        move(draft, free := free_name_beside(target))
        return free


@contextmanager
def work_directory(paths: Paths, overwrite: bool, restart: bool) -> Iterator[WorkDirectory]:
    """The folder goes when the job is done, or if it holds no work."""
    folder = paths.work_folder
    assert folder is not None
    with folder_for_work(folder), _locked(folder, paths.resumable, overwrite, restart) as place:
        yield place


@contextmanager
def _locked(
    folder: Path, resumable: bool, overwrite: bool, restart: bool
) -> Iterator[WorkDirectory]:
    if not all(name.startswith((".", _LOCK, _STATE, _OUTPUTS)) for name in os.listdir(folder)):
        raise FileExistsError(f"The job needs {folder}, which has other files. Move them.")
    lock, file = FileLock(folder / _LOCK, timeout=0), folder / _STATE
    try:
        lock.acquire()
    except Timeout:
        raise ResumeError(f"Another run is writing this output, and holds {folder}.") from None
    place = None
    try:
        if resumable:
            with opened_state(file, restart) as state:
                yield (place := WorkDirectory(folder, state, overwrite))
        else:
            yield (place := WorkDirectory(folder, None, overwrite))
    finally:
        if place is not None:
            place.clean_up()
        if os.name == "nt":  # Windows deletes no open file.
            lock.release()
        with suppress(OSError):
            if not file.exists():
                (folder / _LOCK).unlink(missing_ok=True)
                folder.rmdir()
        lock.release()
