"""The manifest that makes a folder an export. docs/stored-formats.md describes the format."""

import json
import os
import re
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from accel_pipelines.common.cache_folder import known_checksum
from accel_pipelines.common.digests import checksum_of
from accel_pipelines.common.precisions import PRECISIONS
from accel_pipelines.common.tasks import SEQ2SEQ_TASKS
from accel_pipelines.errors import ExportError, newer_format

MANIFEST = "accel_pipelines.json"
SHORTLIST = "shortlist.json"
_MODULES = ("encoder.pt", "decoder.pt")
FORMAT_VERSION = 1
_TASKS = "|".join([*SEQ2SEQ_TASKS, "translation_.+_to_.+"])


@dataclass(frozen=True)
class Manifest:
    task: str
    precision: str
    options: dict[str, Any]
    prefix: str | None
    has_shortlist: bool

    def shortlist_in(self, folder: str) -> str | None:
        return os.path.join(folder, SHORTLIST) if self.has_shortlist else None

    def write(self, folder: Path) -> None:
        """Write it last: it lists the files that the folder holds."""
        # Text files get no checksum, since editors and git change them harmlessly.
        files = {
            file.name: None if file.suffix in (".json", ".txt", ".jinja") else checksum_of(file)
            for file in sorted(folder.iterdir())
            if file.is_file() and file.name not in _MODULES
        }
        record = {"format_version": FORMAT_VERSION, **asdict(self), "files": files}
        del record["has_shortlist"]  # The files say so.
        (folder / MANIFEST).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def damaged_export(folder: Path, cause: str) -> ExportError:
    return ExportError(f"The export in {folder} is damaged: {cause}. Copy or export it again.")


def read_export(model: object) -> Manifest | None:
    """The manifest of an export that is whole, or None if `model` names no export."""
    if not isinstance(model, str) or not os.path.isdir(model):
        return None
    folder = Path(model)
    if not any((folder / name).exists() for name in (MANIFEST, *_MODULES)):
        return None

    damaged = partial(damaged_export, folder)

    def read_json(name: str, encoding: str = "utf-8") -> Any:
        try:
            return json.loads((folder / name).read_text(encoding=encoding))
        except FileNotFoundError:
            raise damaged(f"{name} is missing") from None
        except ValueError as error:
            raise damaged(f"{name} is not JSON in plain UTF-8 ({error})") from None

    match read_json(MANIFEST, "utf-8-sig"):
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise ExportError(newer_format(f"The export in {folder}", version, FORMAT_VERSION))
        case {
            "format_version": 1,
            "task": str(task),
            "precision": str(precision),
            "options": dict(options),
            "prefix": str() | None as prefix,
            "files": dict(files),
        } if precision in PRECISIONS and re.fullmatch(_TASKS, task):
            manifest = Manifest(task, precision, options, prefix, SHORTLIST in files)
        case _:
            raise damaged(f"{MANIFEST} lacks a field or has a wrong one")

    for name, checksum in files.items():
        if not (folder / name).is_file():
            raise damaged(f"{name} is missing")
        if name.endswith(".json"):
            if not isinstance(read_json(name), dict):
                raise damaged(f"{name} holds no JSON object")
        elif checksum is not None and known_checksum(folder / name) != checksum:
            raise damaged(f"{name} does not match its checksum")
    return manifest
