"""The `export` command."""

import argparse

from accel_pipelines.cli.model import load_pipeline
from accel_pipelines.common.publishing import check_writable
from accel_pipelines.dropin.loading.preflight import names_a_decoder
from accel_pipelines.dropin.pipelines.export import NO_EXPORT
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.weights.manifest import MANIFEST


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.output
    if folder.exists() and any(folder.iterdir()) and not arguments.overwrite:
        raise FileExistsError(f"{folder} is not empty. Pass --overwrite to write into it.")
    check_writable(folder / MANIFEST)
    if names_a_decoder(arguments.model):
        raise UnsupportedError(NO_EXPORT)
    load_pipeline(arguments.task, arguments).export(folder)
    print(f"Wrote {folder}.")
    return 0
