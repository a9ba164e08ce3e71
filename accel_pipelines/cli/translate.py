"""The `translate` command: a file job."""

import argparse
import json
import sys
from dataclasses import asdict, fields

from accel_pipelines.cli.model import load_pipeline
from accel_pipelines.common.tasks import TRANSLATION
from accel_pipelines.jobs.job import Job
from accel_pipelines.jobs.options import Options
from accel_pipelines.jobs.paths import STANDARD
from accel_pipelines.loading.preflight import preflight_target
from accel_pipelines.pipelines.translation import sentence_model


def run(arguments: argparse.Namespace) -> int:
    options = Options(**{field.name: vars(arguments)[field.name] for field in fields(Options)})
    report = Job(arguments.input, arguments.output, options).run(
        lambda: preflight_target(
            arguments.model, arguments.src_lang, arguments.tgt_lang, arguments.prompt
        ),
        lambda: sentence_model(load_pipeline(TRANSLATION, arguments), {}),
    )
    summary = json.dumps(asdict(report)) if arguments.json else report
    print(summary, file=sys.stderr if arguments.output == STANDARD else sys.stdout)
    return 0
