"""Writes a pipeline as a folder that loads without the original checkpoint."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from accel_pipelines.dropin.accelerators.generation_runners import Seq2SeqRunner
from accel_pipelines.dropin.hf.compat import make_portable
from accel_pipelines.errors import warn
from accel_pipelines.weights.manifest import MANIFEST, SHORTLIST, Manifest

NO_EXPORT = (
    "Cannot export: only encoder-decoder models have an export. A decoder-only model loads from "
    "its own folder, which `pipe.save_pretrained` writes."
)


def storable(options: Mapping[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in options.items():
        try:
            kept[name] = json.loads(json.dumps(value))
        except TypeError:
            warn(f"An export cannot hold {name}. Pass it again when you load the export.")
    return kept


def write_export(folder: Path, manifest: Manifest, runner: Seq2SeqRunner, tokenizer: Any) -> None:
    """All is written aside first, so that a failure leaves an earlier export whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as name:
        staging = Path(name)
        runner.write_modules(staging)
        runner.checkpoint.save(staging, max_shard_size="10000GB")
        tokenizer.save_pretrained(staging)
        make_portable(staging, runner.checkpoint.model)
        if runner.shortlist is not None:
            runner.shortlist.save(staging / SHORTLIST)
        manifest.write(staging)
        (folder / MANIFEST).unlink(missing_ok=True)
        for file in sorted(staging.iterdir(), key=lambda file: file.name == MANIFEST):
            os.replace(file, folder / file.name)
