"""The command line of a benchmark whose parts each run on one translation pipeline."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import Any

import transformers

from accel_pipelines import pipeline
from benchmarks.corpus import TASK

Part = Callable[[Any, Namespace, int], None]  # of the pipeline, the arguments and the beams


def run_parts(parser: ArgumentParser, parts: Sequence[Part], precision: str) -> None:
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--precision", default=precision)
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    pipe = pipeline(TASK, arguments.model, precision=arguments.precision, fallback=False)
    for beams in arguments.beams:
        print(f"{arguments.model}, {arguments.precision}, {beams} beams")
        for name in arguments.parts:
            by_name[name](pipe, arguments, beams)
