"""The options that choose a seq2seq pipeline, which several commands share."""

import argparse
from typing import Any

import transformers

from accel_pipelines.accelerators.registry import ACCELERATORS, ALIASES, AUTO, NONE
from accel_pipelines.cli import values
from accel_pipelines.factory import pipeline
from accel_pipelines.loading.manifest import PRECISIONS

_KEYWORDS = (
    "src_lang",
    "tgt_lang",
    "precision",
    "num_beams",
    "accelerator",
    "threads",
    "device",
    "shortlist",
)


def add_model_arguments(parser: argparse.ArgumentParser, running: bool) -> None:
    """`running` adds those that an export does not keep."""
    add = parser.add_argument_group("the model").add_argument
    add("--model", required=True, help="a hub id, a folder or an export")
    add("--from", dest="src_lang", metavar="LANGUAGE", help="such as en")
    add("--to", dest="tgt_lang", metavar="LANGUAGE", help="such as de")
    add("--precision", choices=PRECISIONS, help="int8 is the fastest")
    add("--beams", dest="num_beams", metavar="N", type=values.count, help="4 for most models")
    add("--shortlist", metavar="FILE", type=values.shortlist, help="score only these tokens")
    if running:
        add("--accelerator", choices=[AUTO, NONE, *ACCELERATORS, *ALIASES])
        add("--threads", metavar="N", type=values.count, help="all usable cores by default")
        add("--device", type=values.device, help="such as cpu, cuda or 0")


def load_pipeline(task: str | None, arguments: argparse.Namespace) -> Any:
    transformers.utils.logging.disable_progress_bar()
    given = {name: vars(arguments).get(name) for name in _KEYWORDS}
    keywords = {name: value for name, value in given.items() if value is not None}
    return pipeline(task, arguments.model, **keywords)
