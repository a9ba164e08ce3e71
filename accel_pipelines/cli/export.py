"""Write a folder with TorchScript modules, which loads without the original checkpoint."""

import argparse
from pathlib import Path

from accel_pipelines.cli.model import add_model_arguments, load_pipeline
from accel_pipelines.common.tasks import SUMMARIZATION, TEXT_TO_TEXT, TRANSLATION


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", required=True, type=Path, metavar="FOLDER")
    add("--task", choices=[TRANSLATION, SUMMARIZATION, TEXT_TO_TEXT], default=TRANSLATION)
    add("--overwrite", action="store_true", help="write into a folder that is not empty")
    add_model_arguments(parser, running=False)


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.output
    if folder.exists() and any(folder.iterdir()) and not arguments.overwrite:
        raise FileExistsError(f"{folder} is not empty. Pass --overwrite to write into it.")
    load_pipeline(arguments.task, arguments).export(folder)
    print(f"Wrote {folder}.")
    return 0
