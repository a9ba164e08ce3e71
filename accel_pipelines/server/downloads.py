"""Translated files, which wait in memory for a while. Only the event loop's thread uses it."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from pathlib import PurePath

from accel_pipelines.server.limits import Limits, Refusal

KEPT_SECONDS = 600
_MOST_FILES, _LARGEST_FILES = 1000, 20
_SECONDS_TO_FETCH = 10  # that a shutdown leaves a client


@dataclass
class _Download:
    name: str
    data: bytes
    made: float = field(default_factory=time.monotonic)
    was_fetched: bool = False


class Downloads:
    def __init__(self, limits: Limits) -> None:
        self._most_bytes = _LARGEST_FILES * limits.file_bytes
        self._files: dict[str, _Download] = {}

    def make_room(self) -> bool:
        """Returns whether there is room. Only a file that was fetched goes before its time."""
        files = self._files
        fetched = iter([link for link, each in files.items() if each.was_fetched])
        while (
            len(files) >= _MOST_FILES or sum(len(f.data) for f in files.values()) > self._most_bytes
        ):
            if (oldest := next(fetched, None)) is None:
                return False
            del files[oldest]
        return True

    def add(self, name: str, data: bytes) -> str:
        """Returns the last part of its link. Some clients take the format from that."""
        link = secrets.token_urlsafe(24) + PurePath(name).suffix.lower()
        self._files[link] = _Download(name, data)
        asyncio.get_running_loop().call_later(KEPT_SECONDS, self._files.pop, link, None)
        return link

    def fetch(self, link: str) -> _Download:
        if (download := self._files.get(link)) is None:
            raise Refusal(404, f"No such file. One is kept for {KEPT_SECONDS // 60} minutes.")
        download.was_fetched = True
        return download

    @property
    def are_awaited(self) -> bool:
        recent = time.monotonic() - _SECONDS_TO_FETCH
        return any(each.made > recent and not each.was_fetched for each in self._files.values())
