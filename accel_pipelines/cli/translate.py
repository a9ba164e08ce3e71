"""Translate a file or a folder. If it is stopped, the same command carries on."""

import argparse
import json
import sys
from dataclasses import asdict, fields

from accel_pipelines.cli import values
from accel_pipelines.cli.model import add_model_arguments, load_pipeline
from accel_pipelines.common.tasks import TRANSLATION
from accel_pipelines.jobs.formats.registry import FORMATS
from accel_pipelines.jobs.job import Job
from accel_pipelines.jobs.options import Options
from accel_pipelines.jobs.paths import STANDARD
from accel_pipelines.loading.preflight import preflight_target
from accel_pipelines.pipelines.translation import sentence_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a file, a folder, or - for standard input")
    parser.add_argument("-o", "--output", required=True, help="the same, or - for standard output")
    add_model_arguments(parser, running=True)

    add = parser.add_argument_group("the input").add_argument
    add("--column", dest="columns", action="append", default=[], metavar="NAME",
        help="a column to translate, or a dotted path in JSONL; repeatable")  # fmt: skip
    add("--format", choices=FORMATS, help="where the file's name does not say")
    add("--encoding", default="utf-8", help="the input's; the output is UTF-8")
    add("--separator", type=values.character, help="of a CSV file, where it is not found rightly")
    add("--limit", type=values.count, metavar="N", help="only the first N rows, for a trial")
    add("--skip-bad", action="store_true", help="carry bad rows over untranslated, and flag them")

    add = parser.add_argument_group("the text").add_argument
    add("--no-split", dest="split", action="store_false", help="keep a line's sentences together")
    add("--glossary", metavar="CSV", help="terms, each with its translation or alone to keep it")

    add = parser.add_argument_group("the job").add_argument
    add("--overwrite", action="store_true", help="replace an existing output")
    add("--replace-columns", action="store_true", help="overwrite a column of the new one's name")
    add("--restart", action="store_true", help="start from the first row, and do not resume")
    add("--no-formula-guard", dest="formula_guard", action="store_false",
        help="leave new cells that a spreadsheet would run as they are")  # fmt: skip
    add("--ray", nargs="?", const=True, default=False, metavar="ADDRESS",
        help="spread the job over a Ray cluster, or over a local Ray")  # fmt: skip
    add("--quiet", dest="progress", action="store_false", help="show no progress")
    add("--json", action="store_true", help="print the summary as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    options = Options(**{field.name: vars(arguments)[field.name] for field in fields(Options)})
    report = Job(arguments.input, arguments.output, options).run(
        lambda: preflight_target(arguments.model, arguments.src_lang, arguments.tgt_lang),
        lambda: sentence_model(load_pipeline(TRANSLATION, arguments), {}),
    )
    summary = json.dumps(asdict(report)) if arguments.json else report
    print(summary, file=sys.stderr if arguments.output == STANDARD else sys.stdout)
    return 0
