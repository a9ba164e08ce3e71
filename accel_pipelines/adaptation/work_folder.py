"""The folder beside the output, where one run at a time keeps what it needs to carry on."""

import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from accel_pipelines.common.publishing import sync
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import ResumeError, newer_format

FORMAT_VERSION = 1
PLAN, STATE, BASE, LATEST, BEST = "plan", "state", "base", "latest", "best"  # its files
_LOCK, _SUFFIX = "lock", ".pt"


class WorkFolder:
    def __init__(self, folder: Path) -> None:
        self._folder, self.draft = folder, folder / "draft"
        self.replaced = folder / "replaced"  # an earlier model, until the new one has its name

    def has(self, name: str) -> bool:
        return (self._folder / name).with_suffix(_SUFFIX).exists()

    def save(self, name: str, content: Any) -> None:
        """Tensors and plain values. A kill leaves the earlier ones whole."""
        with (new := self._folder / "new").open("wb") as stream:
            torch.save({"format_version": FORMAT_VERSION, "content": content}, stream)
        sync(new)
        new.replace((self._folder / name).with_suffix(_SUFFIX))

    def load(self, name: str) -> Any:
        file = (self._folder / name).with_suffix(_SUFFIX)
        try:
            stored = torch.load(file, "cpu", weights_only=True, mmap=True)
        except (OSError, RuntimeError, pickle.UnpicklingError):
            raise self.refusal(f"{file.name} is damaged") from None
        if (version := stored["format_version"]) > FORMAT_VERSION:
            raise ResumeError(newer_format(file, version, FORMAT_VERSION))
        return stored["content"]

    def refusal(self, cause: str) -> ResumeError:
        return ResumeError(
            f"The unfinished run in {self._folder} cannot carry on, as {cause}. Undo that, or "
            f"pass {Option.RESTART} to drop it."
        )

    def clear(self) -> None:
        for each in self._folder.iterdir():
            if each.is_dir():
                shutil.rmtree(each)
            elif each.name != _LOCK:
                each.unlink()


@contextmanager
def work_folder(output: Path, restart: bool) -> Iterator[WorkFolder]:
    """It stays while it holds something learnt. Only its owner may read the texts in it."""
    folder = output.with_name(f".{output.name}.adapting")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise ResumeError(f"Another run is writing this model, and holds {folder}.") from None
    work = WorkFolder(folder)
    try:
        with lock:
            if restart:
                work.clear()
            yield work
    finally:
        if not work.has(STATE):
            shutil.rmtree(folder, ignore_errors=True)
