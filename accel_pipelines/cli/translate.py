"""The `translate` command: a file job."""

import argparse
import sys

from accel_pipelines.cli.exit_codes import ExitCode
from accel_pipelines.cli.model import model_keywords
from accel_pipelines.cli.summary import print_summary
from accel_pipelines.jobs.files import run_job
from accel_pipelines.jobs.planning.options import JobOptions
from accel_pipelines.providers.named import provider_for
from accel_pipelines.translate.interfaces import LanguageChoice


def run(arguments: argparse.Namespace) -> int:
    options = JobOptions.among(vars(arguments))
    languages = LanguageChoice.of(arguments.source, arguments.targets, bool(arguments.model))
    provider = provider_for(arguments.model or None, model_keywords(arguments), arguments.progress)
    report = run_job(arguments.input, arguments.output, provider, languages, options)
    print_summary(report, arguments, is_needed=options.dry_run)
    if report.is_mostly_broken:
        print(
            f"accel-pipelines: {report.broken_texts:,} of {report.texts:,} texts are flagged as "
            "broken. The output is kept. Check the languages, or name another model with --model.",
            file=sys.stderr,
        )
        return ExitCode.MOSTLY_BROKEN
    return 0
