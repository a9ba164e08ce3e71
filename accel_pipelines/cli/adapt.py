"""The `adapt` command."""

import argparse

from accel_pipelines.adaptation.job import adapt
from accel_pipelines.cli.exit_codes import ExitCode
from accel_pipelines.cli.model import model_keywords
from accel_pipelines.cli.summary import print_summary

_OPTIONS = (
    "source", "reference", "memory", "minutes", "protect", "encoding", "overwrite", "restart",
    "progress",
)  # fmt: skip


def run(arguments: argparse.Namespace) -> int:
    options = {name: vars(arguments)[name] for name in _OPTIONS}
    result = adapt(arguments.model, arguments.output, **options, **model_keywords(arguments))
    print_summary(result, arguments, is_needed=not result.folder)
    return 0 if result.folder else ExitCode.NO_BETTER
