"""`transcribe_file`: recordings to text or subtitles."""

import os
from collections.abc import Sequence
from typing import Any

from accel_pipelines.common.publishing import File
from accel_pipelines.providers.opening import model_from
from accel_pipelines.speech.job import SpeechJob, SpeechReport
from accel_pipelines.speech.options import SpeechJobOptions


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
    memory: File | None = None,
    vad: bool = True,
    channels: str | int = "auto",
    num_beams: int = 5,
    overwrite: bool = False,
    restart: bool = False,
    progress: bool = True,
) -> SpeechReport:
    """Transcribe a recording, several or a folder. If it is stopped, the same call carries on.

    `pipe` is a speech recognition pipeline with a Whisper, and `translator` a translation pipeline
    or a model's name. The options are those of `accel-pipelines transcribe`, which docs/speech.md
    describes.
    """
    sources = [source] if isinstance(source, str | os.PathLike) else source
    options = SpeechJobOptions(
        src_lang, tgt_lang, translator is not None, format, prompt, glossary, vad, channels,
        num_beams, overwrite, restart, progress, memory,
    )  # fmt: skip
    job = SpeechJob([os.fspath(each) for each in sources], os.fspath(target), options)
    return job.run(lambda: pipe, None if translator is None else model_from(translator, {}))
