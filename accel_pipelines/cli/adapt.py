"""The `adapt` command."""

import argparse
import json
from dataclasses import asdict

from accel_pipelines.adaptation.job import adapt
from accel_pipelines.cli.main import NO_BETTER
from accel_pipelines.cli.model import model_keywords

_OPTIONS = (
    "source", "reference", "memory", "minutes", "protect", "encoding", "overwrite", "restart",
    "progress",
)  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    options = {name: vars(arguments)[name] for name in _OPTIONS}
    result = adapt(arguments.model, arguments.output, **options, **model_keywords(arguments))
    print(json.dumps(asdict(result)) if arguments.json else result)
    return 0 if result.folder else NO_BETTER
