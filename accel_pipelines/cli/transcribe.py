"""The `transcribe` command: from recordings to text or subtitles."""

import argparse
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import lru_cache, partial
from typing import Any

import transformers

from accel_pipelines.cli.main import BAD_ROW
from accel_pipelines.cli.model import load_pipeline
from accel_pipelines.common.tasks import SPEECH_RECOGNITION, TRANSLATION
from accel_pipelines.hf.kinds import is_whisper
from accel_pipelines.jobs.paths import STANDARD
from accel_pipelines.jobs.speech.job import SpeechJob
from accel_pipelines.jobs.speech.paths import plan_recordings
from accel_pipelines.jobs.speech.recognizer import Recognizer
from accel_pipelines.languages.codes import short_code
from accel_pipelines.loading.adapters import location_of
from accel_pipelines.loading.arguments import PipelineArguments
from accel_pipelines.loading.guard import guarded
from accel_pipelines.loading.preflight import preflight_target
from accel_pipelines.loading.recordings import import_av
from accel_pipelines.pipelines.sentence_model import SentenceModel
from accel_pipelines.pipelines.translation import sentence_model

_ADVICE = "Passing `generation_config` together", "Ignoring clean_up_tokenization_spaces"


def run(arguments: argparse.Namespace) -> int:
    import_av()
    paths = plan_recordings(arguments.input, arguments.output, arguments.format)
    _check_translation(arguments.translator, arguments.source, arguments.target)
    job = SpeechJob(
        paths, arguments.source, arguments.target, arguments.overwrite, arguments.restart,
        arguments.progress,
    )  # fmt: skip
    translator = lru_cache(1)(partial(_translator, arguments)) if arguments.translator else None
    with _without_transformers_advice():
        report = job.run(partial(_recognizer, arguments), translator)
    summary = json.dumps(asdict(report)) if arguments.json else report
    print(summary, file=sys.stderr if arguments.output == STANDARD else sys.stdout)
    return BAD_ROW if report.problems else 0


@contextmanager
def _without_transformers_advice() -> Iterator[None]:
    """It is about how Whisper's own `generate` and tokenizer are called, which no flag changes."""

    def is_news(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(_ADVICE)

    with ExitStack() as stack:
        for handler in logging.getLogger("transformers").handlers:
            handler.addFilter(is_news)
            stack.callback(handler.removeFilter, is_news)
        yield


def _check_translation(model: str | None, source: str | None, target: str | None) -> None:
    if model is None:
        if target is not None and short_code(target) != "en":
            raise ValueError(
                f"Whisper translates only to English. --to {target} needs --translator."
            )
    elif target is None:
        raise ValueError("--translator needs --to, the language to translate to.")
    elif source is not None:
        preflight_target(model, source, target)
    else:  # The pair can be checked only once the language is heard.
        _config(model)


def _config(model: str) -> Any:
    holder, _ = location_of("config.json", model, {})
    load = partial(transformers.AutoConfig.from_pretrained, holder, trust_remote_code=False)
    return guarded(load, PipelineArguments(model))


def _recognizer(arguments: argparse.Namespace) -> Recognizer:
    if not is_whisper(_config(arguments.model)):
        raise ValueError(f"transcribe needs a Whisper, and {arguments.model} is another model.")
    pipe = load_pipeline(SPEECH_RECOGNITION, arguments)
    return Recognizer(pipe, arguments.beams, bool(arguments.target) and not arguments.translator)


def _translator(arguments: argparse.Namespace, source: str) -> SentenceModel:
    own = {"model": arguments.translator, "src_lang": source, "tgt_lang": arguments.target}
    return sentence_model(
        load_pipeline(TRANSLATION, argparse.Namespace(**vars(arguments) | own)), {}
    )
