"""ONNX exports on disk, by a hash of all that goes into them. An entry is whole or absent."""

import hashlib
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from accel_pipelines.common import cache_folder
from accel_pipelines.common.imports import installed_version
from accel_pipelines.dropin.hf.copies import shared_copy
from accel_pipelines.weights.digests import tensor_digests

_FORMAT = "1"
_EXPORTERS = ("torch", "transformers", "optimum", "optimum-onnx", "onnx")


def default_folder() -> Path:
    return cache_folder.root() / "onnx"


@contextmanager
def exported(model: Any, task: str, cache: Path) -> Iterator[Path]:
    """The model's entry. If opening it fails it is removed, so damage does not outlive a run."""
    entry = cache / _key(model, task)
    if not entry.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.with_suffix(".lock")):
            if not entry.is_dir():
                unfinished = entry.with_suffix(".unfinished")
                shutil.rmtree(unfinished, ignore_errors=True)  # A killed process leaves one.
                _export(model, task, unfinished)
                os.rename(unfinished, entry)
    try:
        yield entry
    except Exception:
        shutil.rmtree(entry, ignore_errors=True)
        raise


def _key(model: Any, task: str) -> str:
    config = {name: value for name, value in model.config.to_dict().items() if name[0] != "_"}
    versions = [installed_version(name) for name in _EXPORTERS]
    # The model's description names its layers, and so any adapter or custom one.
    adapters = [vars(part).get("_active_adapter") for part in model.modules()]
    disabled = [vars(part).get("_disable_adapters") for part in model.modules()]
    digest = hashlib.sha256(
        repr((_FORMAT, task, versions, sorted(config.items()), model, adapters, disabled)).encode()
    )
    digest.update(repr(tensor_digests(model)).encode())
    return digest.hexdigest()[:40]


def _export(model: Any, task: str, folder: Path) -> None:
    from optimum.exporters.onnx import onnx_export_from_model

    twin = shared_copy(model, torch.float32).eval()
    twin.config.name_or_path = str(folder)  # Or optimum fetches every preprocessor from the hub.
    with warnings.catch_warnings(), torch.random.fork_rng([]):
        warnings.simplefilter("ignore")
        onnx_export_from_model(
            twin,
            folder,
            task=f"{task}-with-past" if task.endswith("generation") else task,
            device=str(model.device),
            do_validation=False,
        )
