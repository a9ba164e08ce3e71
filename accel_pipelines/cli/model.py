"""Builds the pipeline that a command's options choose."""

import argparse
from typing import Any

import transformers

from accel_pipelines.factory import pipeline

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


def load_pipeline(task: str | None, arguments: argparse.Namespace) -> Any:
    transformers.utils.logging.disable_progress_bar()
    given = {name: vars(arguments).get(name) for name in _KEYWORDS}
    keywords = {name: value for name, value in given.items() if value is not None}
    return pipeline(task, arguments.model, **keywords)
