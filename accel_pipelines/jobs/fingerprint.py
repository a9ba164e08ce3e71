"""A job's input in brief: the bytes of its files, and what this release reads in them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from accel_pipelines.jobs.inputs import Entry
from accel_pipelines.jobs.paths import Paths
from accel_pipelines.loading.manifest import checksum_of


class Fingerprint:
    def __init__(self, source: str, paths: Paths, settings: Mapping[str, Any]) -> None:
        self._source = Path(source)
        # Later releases may read the files that this one passes over.
        self._files: dict[str, str | None] = {
            file.relative_to(source).as_posix(): None for file in paths.passed_over
        }
        if paths.resumable:
            self._files |= {d.key: checksum_of(d.source) for d in paths.documents if d.source}
        self._records = hashlib.sha256(ascii(settings).encode())

    def taking_in(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            cells = [each[:2] for each in (*entry.record.cells, *entry.record.annotations)]
            self._records.update(json.dumps([entry.content, cells]).encode())
            yield entry

    def as_fact(self) -> dict[str, Any]:
        return {"files": self._files, "records": self._records.hexdigest()}

    def has_the_files_of(self, fact: Mapping[str, Any]) -> bool:
        """Whether the user has left the input alone since `fact` was stored."""
        if "files" not in fact:  # Only the time is known. A folder's shows what came or went.
            files = [self._source / key for key in self._files]
            folders = [self._source, *filter(Path.is_dir, self._source.rglob("*"))]
            times = (each.stat().st_mtime for each in [*files, *folders] if each.exists())
            return bool(max(times) <= fact["saved"])
        before = fact["files"]
        return before.keys() == self._files.keys() and all(
            checksum == self._files[key]
            for key, checksum in before.items()
            if checksum and self._files[key]
        )
