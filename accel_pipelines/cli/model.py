"""Builds the pipeline that a command's options choose."""

import argparse
import sys
from typing import Any

from huggingface_hub.utils.tqdm import disable_progress_bars

_KEYWORDS = (
    "src_lang",
    "tgt_lang",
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
    return {name: value for name, value in given.items() if value is not None}


def load_pipeline(task: str | None, arguments: argparse.Namespace) -> Any:
    from accel_pipelines.factory import pipeline

    try:
        return pipeline(task, arguments.model, **model_keywords(arguments))
    except KeyError as error:  # As in transformers, that is what a wrong task raises.
        if task is None or task not in str(error):
            raise
        raise ValueError(error.args[0]) from error
