"""The `export` command."""

import argparse

from accel_pipelines.cli.model import load_pipeline
from accel_pipelines.jobs.publishing import check_writable
from accel_pipelines.loading.manifest import MANIFEST


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.output
    if folder.exists() and any(folder.iterdir()) and not arguments.overwrite:
        raise FileExistsError(f"{folder} is not empty. Pass --overwrite to write into it.")
    check_writable(folder / MANIFEST)
    load_pipeline(arguments.task, arguments).export(folder)
    print(f"Wrote {folder}.")
    return 0
