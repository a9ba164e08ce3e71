"""The `export` command."""

import argparse

from accel_pipelines.cli.model import load_pipeline


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.output
    if folder.exists() and any(folder.iterdir()) and not arguments.overwrite:
        raise FileExistsError(f"{folder} is not empty. Pass --overwrite to write into it.")
    load_pipeline(arguments.task, arguments).export(folder)
    print(f"Wrote {folder}.")
    return 0
