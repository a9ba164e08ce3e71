"""The `translate` command: a file job."""

import argparse
import json
import sys
from dataclasses import asdict, fields
from functools import cache, partial

from accel_pipelines.cli.main import MOSTLY_BROKEN
from accel_pipelines.cli.model import load_pipeline, model_keywords
from accel_pipelines.common.tasks import TRANSLATION
from accel_pipelines.dropin.loading.preflight import preflight_target
from accel_pipelines.jobs.job import Job
from accel_pipelines.jobs.planning.options import JobOptions
from accel_pipelines.jobs.planning.paths import STANDARD
from accel_pipelines.providers.defaults import DefaultModels
from accel_pipelines.providers.named import OwnPipeline, check_languages
from accel_pipelines.translate.language_choice import LanguageChoice
from accel_pipelines.translate.provider import Provider


def run(arguments: argparse.Namespace) -> int:
    options = JobOptions(
        **{field.name: vars(arguments)[field.name] for field in fields(JobOptions)}
    )
    languages = LanguageChoice.of(arguments.source, arguments.targets, bool(arguments.model))
    job = Job(arguments.input, arguments.output, languages, options)
    if arguments.model:
        check = partial(preflight_target, arguments.model, prompt=arguments.prompt)
        pair = cache(partial(check_languages, languages, check))

        def load() -> Provider:
            own = {"src_lang": pair()[0], "tgt_lang": pair()[1] if languages.targets else None}
            pipe = load_pipeline(TRANSLATION, argparse.Namespace(**vars(arguments) | own))
            return OwnPipeline(pipe, {})

        report = job.run(lambda: pair()[1], load, chooses=False)
    else:
        defaults = DefaultModels(model_keywords(arguments), announces=arguments.progress)
        report = job.run(partial(defaults.check, languages), lambda: defaults, chooses=True)
    summary = json.dumps(asdict(report)) if arguments.json else report
    print(summary, file=sys.stderr if arguments.output == STANDARD else sys.stdout)
    if report.is_mostly_broken:
        print(
            f"accel-pipelines: {report.broken_texts:,} of {report.texts:,} texts are flagged as "
            "broken. The output is kept. Check the languages, or name another model with --model.",
            file=sys.stderr,
        )
        return MOSTLY_BROKEN
    return 0
