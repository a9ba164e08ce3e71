"""The `evaluate` command."""

import argparse
import json
from collections.abc import Iterable

from accel_pipelines.cli.model import model_keywords
from accel_pipelines.cli.table import print_table
from accel_pipelines.evaluation.comparison import evaluate

_OPTIONS = (
    "source", "reference", "memory", "split", "glossary", "protect", "encoding", "limit", "report",
    "outputs", "overwrite", "progress",
)  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    options = {name: vars(arguments)[name] for name in _OPTIONS}
    evaluation = evaluate(_models(arguments.models) or None, **options, **model_keywords(arguments))
    if arguments.json:
        print(json.dumps(evaluation.as_json()))
    else:
        print_table(evaluation.table())
        print("", *evaluation.notes(), sep="\n")
    return 0


def _models(given: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    """An endpoint is that of the model after it, or of the last."""
    models: list[dict[str, str]] = []
    waiting: dict[str, str] = {}
    for option, value in given:
        if option in waiting:
            raise ValueError("Each --endpoint needs a --model after it.")
        waiting[option] = value
        if option != "endpoint":
            models.append(waiting)
            waiting = {}
    if waiting and (not models or "endpoint" in models[-1]):
        raise ValueError("Each --endpoint needs a --model after it.")
    return [*models[:-1], models[-1] | waiting] if models else []
