"""Finding what is installed without importing it, and importing quickly.

It loads with the package, before the command can catch Ctrl-C, so its slow imports come on use.
"""

import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType

IMPORTING_PROCESS = os.getpid()  # Any other process that sees it was forked.


def installed_version(*distributions: str) -> str | None:
    """The version of the first of these that is installed."""
    from importlib import metadata

    for name in distributions:
        for distribution in metadata.distributions(name=name):
            return distribution.version
    return None


@cache
def transformers_version() -> str:
    return installed_version("transformers") or ""


def is_transformers_from(*release: int) -> bool:
    return tuple(map(int, re.findall(r"\d+", transformers_version())[:2])) >= release


def is_transformers_4() -> bool:
    return transformers_version().startswith("4.")


def in_use(name: str) -> ModuleType | None:
    """A module that something else has imported. It waits for an import in another thread."""
    return import_module(name) if sys.modules.get(name) else None


def sources_digest(*packages: str) -> str:
    """Of these subpackages' source files, to key what their code makes."""
    import hashlib
    from pathlib import Path

    digest = hashlib.sha256()
    for package in packages:
        for file in sorted((Path(__file__).parents[1] / package).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def install_command(extra: str) -> str:
    return f'pip install "accel-pipelines[{extra}]"'


@contextmanager
def making_lasting_objects() -> Iterator[None]:
    """Spares imports and compiling the garbage collector's scans, a fifth of their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # What the program has frozen must stay so.
            gc.freeze()
            gc.unfreeze()  # Into the oldest generation, without a scan of each younger one.
        if was_enabled:
            gc.enable()
