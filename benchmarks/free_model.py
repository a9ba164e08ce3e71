"""The command with t5-small's tokenizer, and a cipher for its answers. It prints its seconds.

It runs as a script, on whichever release is on the path.
"""

import json
import os
import string
import sys
import time
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import BytesIO, TextIOWrapper
from pathlib import Path
from runpy import run_module
from tempfile import TemporaryDirectory
from typing import Any

_OPTIONS = "--model=google-t5/t5-small", "--from=en", "--to=de", "--json", "--quiet"
_LETTERS = string.ascii_lowercase, string.ascii_uppercase
_ROT13 = bytes.maketrans(*("".join(x[n:] + x[:n] for x in _LETTERS).encode() for n in (0, 13)))


def enciphered(text: str) -> str:
    """Most outputs get an umlaut, since ASCII is quicker to check."""
    return text.encode().translate(_ROT13).decode().replace("ur", "ür")


def main() -> None:
    source, cores = sys.argv[1:]
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
    package = import_module("accel_pipelines")
    is_today = Path(package.__path__[0], "translate", "on_engine").is_dir()
    home = "translate.on_engine.sentence_model" if is_today else "jobs.models"
    module = import_module(f"accel_pipelines.{home}")

    def translate(_: object, queries: Sequence[Any]) -> list[Any]:
        return [module.Output(enciphered(each.text if is_today else each)) for each in queries]

    def job(file: object) -> float:
        """Its seconds after start-up."""
        sys.argv[1:] = "translate", str(file), "-o", f"{file}.de", *_OPTIONS
        printed = TextIOWrapper(report := BytesIO(), write_through=True)
        with redirect_stdout(printed), suppress(SystemExit):
            run_module("accel_pipelines", run_name="__main__")
        return float(json.loads(report.getvalue())["seconds"])

    module.SentenceModel.translate = translate
    with TemporaryDirectory() as folder:
        (first := Path(folder, "warm.txt")).write_text("It loads all that a job needs.\n")
        job(first)
    start = time.monotonic(), time.process_time()
    after_start_up = job(source)
    seconds = time.monotonic() - start[0] if is_today else after_start_up  # It loads for longer.
    print(json.dumps([seconds, time.process_time() - start[1]]))


if __name__ == "__main__":
    del sys.path[0]  # This folder's modules would hide others.
    main()
