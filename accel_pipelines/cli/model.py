"""Builds the pipeline that a command's options choose."""

import argparse
import sys
from typing import Any

from huggingface_hub.utils.tqdm import disable_progress_bars

from accel_pipelines.errors import warn

_KEYWORDS = (
    "src_lang",
    "tgt_lang",
    "quality",
    "endpoint",
    "prompt",
    "precision",
    "num_beams",
    "accelerator",
    "threads",
    "device",
    "shortlist",
)


def model_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    disable_progress_bars()  # transformers takes this over as it is imported, but not later.
    if transformers := sys.modules.get("transformers"):
        transformers.utils.logging.disable_progress_bar()
    given = {name: vars(arguments).get(name) for name in _KEYWORDS}
    if given["device"] not in (None, "cpu", -1):
        _check_device(given["device"])
    return {name: value for name, value in given.items() if value is not None}


def _check_device(device: int | str) -> None:
    import torch

    try:
        torch.empty(0, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:  # It varies with the back end.
        problem = f"torch cannot use --device {device}: {str(error).splitlines()[0].rstrip('.')}."
        if isinstance(device, str) or torch.accelerator.is_available():
            raise ValueError(problem) from None
        warn(f"{problem} The model runs on the CPU.")  # as in transformers, for a number


def load_pipeline(task: str | None, arguments: argparse.Namespace) -> Any:
    from accel_pipelines.factory import pipeline

    try:
        return pipeline(task, arguments.model, **model_keywords(arguments))
    except KeyError as error:  # As in transformers, that is what a wrong task raises.
        if task is None or task not in str(error):
            raise
        raise ValueError(error.args[0]) from error
