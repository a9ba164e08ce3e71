"""The `transcribe` command: from recordings to text or subtitles."""

import argparse
from functools import partial
from typing import Any

import transformers

from accel_pipelines.cli.exit_codes import ExitCode
from accel_pipelines.cli.model import load_pipeline, model_keywords
from accel_pipelines.cli.summary import print_summary
from accel_pipelines.common.tasks import SPEECH_RECOGNITION
from accel_pipelines.dropin.loading.adapters import location_of
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.guard import guarded
from accel_pipelines.providers.named import provider_for
from accel_pipelines.speech.job import SpeechJob
from accel_pipelines.speech.options import SpeechJobOptions
from accel_pipelines.speech.recognizer import check_whisper
from accel_pipelines.translate.interfaces import LanguageChoice, Provider


def run(arguments: argparse.Namespace) -> int:
    options = SpeechJobOptions(
        arguments.source, arguments.target, bool(arguments.translator), arguments.format,
        arguments.spoken_prompt, arguments.glossary, arguments.vad, arguments.channels,
        arguments.beams, arguments.overwrite, arguments.restart, arguments.progress,
        arguments.memory, arguments.translator_quality,
    )  # fmt: skip
    job = SpeechJob(arguments.inputs, arguments.output, options)
    whisper = partial(_whisper, arguments, options.whisper_translates)
    report = job.run(whisper, _translator(arguments))
    print_summary(report, arguments)
    return ExitCode.BAD_ROW if report.problems else 0


def _translator(arguments: argparse.Namespace) -> Provider | None:
    name, quality = arguments.translator or None, arguments.translator_quality
    if not (name or quality):
        return None
    keywords = model_keywords(arguments) | {"quality": quality}
    provider = provider_for(name, keywords, arguments.progress)
    if name and arguments.source:
        provider.check(LanguageChoice(arguments.source, [arguments.target]))
    elif name:  # The pair can be checked only once the language is heard.
        _config(name)
    return provider


def _config(model: str) -> Any:
    holder, _ = location_of("config.json", model, {})
    load = partial(transformers.AutoConfig.from_pretrained, holder, trust_remote_code=False)
    return guarded(load, PipelineArguments(model))


def _whisper(arguments: argparse.Namespace, to_english: bool) -> Any:
    check_whisper(_config(arguments.model), arguments.model, to_english)
    return load_pipeline(SPEECH_RECOGNITION, arguments)
