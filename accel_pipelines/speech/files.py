"""`transcribe_file`: recordings to text or subtitles."""

import os
from collections.abc import Sequence
from typing import Any

from accel_pipelines.common.publishing import File
from accel_pipelines.dropin.pipelines.translation import sentence_model
from accel_pipelines.speech.job import SpeechJob, SpeechReport
from accel_pipelines.speech.options import SpeechJobOptions
from accel_pipelines.translate.model import TranslationModel


def transcribe_file(
    pipe: Any,
    source: File | Sequence[File],
    target: File,
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    translator: Any = None,
    format: str | None = None,
    prompt: str | None = None,
    glossary: Any = None,
    vad: bool = True,
    channels: str | int = "auto",
    num_beams: int = 5,
    overwrite: bool = False,
    restart: bool = False,
    progress: bool = True,
) -> SpeechReport:
    """Transcribe a recording, several or a folder. If it is stopped, the same call carries on.

    `pipe` is a speech recognition pipeline with a Whisper, and `translator` a translation pipeline.
    The options are those of `accel-pipelines transcribe`, which docs/speech.md describes.
    """
    sources = [source] if isinstance(source, str | os.PathLike) else source
    options = SpeechJobOptions(
        src_lang, tgt_lang, translator is not None, format, prompt, glossary, vad, channels,
        num_beams, overwrite, restart, progress,
    )  # fmt: skip

    def model_from(language: str) -> TranslationModel:
        return sentence_model(translator, {"src_lang": language, "tgt_lang": tgt_lang})

    job = SpeechJob([os.fspath(each) for each in sources], os.fspath(target), options)
    return job.run(lambda: pipe, model_from)
