"""`transcribe_file` and its job, which shares the file jobs' work directory and state."""

import logging
import os
import sqlite3
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from accel_pipelines.common.log_filters import logging_only
from accel_pipelines.common.publishing import STANDARD, File
from accel_pipelines.common.recordings import Recording, UnreadableRecording, import_av
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.formats.base.json_text import on_one_line
from accel_pipelines.formats.entries import Document
from accel_pipelines.formats.glossary import glossary_from
from accel_pipelines.jobs.progress import Progress
from accel_pipelines.jobs.report import flags_in_words, outputs_in_words, some_of
from accel_pipelines.jobs.state import State
from accel_pipelines.jobs.work_directory import WorkDirectory, work_directory
from accel_pipelines.languages.codes import short_code
from accel_pipelines.memory.lookup import opened_memory
from accel_pipelines.providers.named import provider_for
from accel_pipelines.speech.audio import silero
from accel_pipelines.speech.audio.channels import MIX
from accel_pipelines.speech.audio.windows import RATE
from accel_pipelines.speech.cues import FASTEST_READING, cues_of
from accel_pipelines.speech.listener import Heard, Listener
from accel_pipelines.speech.options import SpeechJobOptions
from accel_pipelines.speech.paths import plan_recordings
from accel_pipelines.speech.recognizer import Recognizer
from accel_pipelines.speech.transcript import Transcript, flag
from accel_pipelines.speech.translation import conversion_for, translated
from accel_pipelines.speech.writers import WRITERS
from accel_pipelines.translate.batching.sentence_cache import temporary_database
from accel_pipelines.translate.checks.registry import DAMAGED, TOO_FAST
from accel_pipelines.translate.interfaces import (
    AUTO,
    LanguageChoice,
    Memory,
    Provider,
    TextOptions,
)
from accel_pipelines.translate.translator import Translator

_WINDOWS_VERSION = 2
_ADVICE = (
    "Passing `generation_config` together", "Ignoring clean_up_tokenization_spaces",
    "Both `max_new_tokens`", "Token-level timestamps may not",
)  # fmt: skip


@dataclass
class SpeechReport:
    """docs/reference/speech.md describes the fields."""

    outputs: list[str] = field(default_factory=list)
    languages: list[str | None] = field(default_factory=list)
    audio_seconds: float = 0.0
    resumed_seconds: float = 0.0
    seconds: float = 0.0
    flags: dict[str, int] = field(default_factory=dict)
    flag_files: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    passed_over: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        where = outputs_in_words(self.outputs)
        earlier = f", {self.resumed_seconds:,.0f} s of it as before" * bool(self.resumed_seconds)
        sound = f"{self.audio_seconds:,.0f} s of sound"
        lines = [
            f"Wrote {sound} to {where} in {self.seconds:,.1f} s{earlier}.",
            flags_in_words(self.flags, self.flag_files),
        ]
        if self.problems:
            lines.append(f"Not done, or done in part: {some_of(list(self.problems))}.")
        if self.passed_over:
            lines.append(f"Passed over, as no audio or video: {some_of(self.passed_over)}.")
        return "\n".join(lines)


class SpeechJob:
    def __init__(self, sources: list[str], target: str, options: SpeechJobOptions) -> None:
        import_av()
        silero.weights()
        self._options, self._glossary = options, glossary_from(options.glossary)
        self.paths = plan_recordings(sources, target, options.format)

    def run(self, load: Callable[[], Any], provider: Provider | None) -> SpeechReport:
        """`load` gives Whisper's pipeline, and `provider` any translator."""
        paths, options = self.paths, self._options
        report = SpeechReport(passed_over=list(map(str, paths.passed_over)))
        files = [each.source for each in paths.documents if each.source]
        with _without_transformers_advice(), ExitStack() as stack:
            place, memory = None, stack.enter_context(opened_memory(options.memory))
            if paths.target:
                work = work_directory(paths, options.overwrite, options.restart)
                place = stack.enter_context(work)
                quality = {"--quality": options.quality} if options.quality else {}
                place.claim(paths.written, {"the command": "transcribe", **quality})
            total, state = self._total_seconds(files), place.state if place else None
            recognizer = Recognizer(load(), int(options.beams), options.whisper_translates)
            listening = self._listening(recognizer, state)
            if provider and provider.chooses and not (state and state.routes):
                provider.check(LanguageChoice(listening.source or AUTO, [str(options.target)]))
            translator_from = None
            if provider is not None:
                translator_from = partial(self._translator, provider, memory, state)
            database = (
                state.database if state else stack.enter_context(closing(temporary_database()))
            )

            start = time.monotonic()
            progress = stack.enter_context(closing(Progress(total, 0, options.progress, "second")))
            listener = Listener(recognizer, database, progress, listening)
            for document, heard in zip(paths.documents, listener.recordings(files), strict=True):
                try:
                    _check(heard, report)
                    transcript = self._in_target(heard.transcript, translator_from, database)
                except ValueError as error:
                    if not paths.is_folder:
                        raise
                    report.problems[document.name] = str(error)
                    named = "It" if document.name in str(error) else document.name
                    warn(f"{error} {named} is passed over.")
                    continue
                report.languages.append(heard.transcript.language)
                _write(document, transcript, place, report)
            if not report.outputs:
                raise ValueError("None of the recordings could be done.")
            if place is not None:
                place.publish()
        report.audio_seconds, report.resumed_seconds = listener.seconds, listener.resumed_seconds
        report.seconds = time.monotonic() - start
        return report

    def _listening(self, recognizer: Recognizer, state: State | None) -> SpeechJobOptions:
        """The options as they hold for this Whisper, and for a job that is resumed."""
        options = self._options
        language = options.source and recognizer.language_named(options.source)
        recognizer.set_prompt(options.prompt or "", self._glossary.spoken_terms(language))
        listening = replace(options, source=language)
        if state is None:
            return listening
        state.note_model("", recognizer.description(), recognizer.device_type)
        is_older = (state.fact("windows") or 1) < _WINDOWS_VERSION
        if state.has_work and is_older and not options.restart:
            warn(
                "The job began without voice detection, and ends so, to keep its work. Pass "
                f"{Option.RESTART} for better times."
            )
            return replace(listening, detects_voice=False, channels=MIX)
        state.set_fact("windows", _WINDOWS_VERSION)
        return listening

    def _translator(
        self, provider: Provider, memory: Memory | None, state: State | None, source: str
    ) -> Translator:
        languages = LanguageChoice(source, [str(self._options.target)])
        # Whisper has heard the language.
        options = TextOptions({None: self._glossary}, checks_language=False)
        journal = state if provider.chooses else None  # A named translator may be changed.
        return Translator(provider, languages, options, journal).using(memory)

    def _in_target(
        self,
        transcript: Transcript,
        translator_from: Callable[[str], Translator] | None,
        database: sqlite3.Connection,
    ) -> Transcript:
        if (target := self._options.target) is None:
            return transcript
        if all(
            short_code(each.language) == short_code(target) and not conversion_for(each, target)
            for each in transcript.utterances
        ):
            return transcript
        if translator_from is not None:
            return translated(transcript, target, translator_from, database)
        utterances = [each._replace(language=target) for each in transcript.utterances]
        return replace(transcript, language=target, utterances=utterances)

    def _total_seconds(self, files: list[Path]) -> int | None:
        """A single file that cannot be read is refused now, before the model loads."""
        total = 0.0
        for file in files:
            with (
                suppress(*(UnreadableRecording, OSError) if self.paths.is_folder else ()),
                Recording(file, RATE) as recording,
            ):
                total += recording.seconds or 0
        return round(total) or None


def _without_transformers_advice() -> AbstractContextManager[None]:
    """It is about how Whisper's own `generate` and tokenizer are called, which no flag changes."""

    def is_news(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith(_ADVICE)

    return logging_only(is_news, logging.getLogger("transformers").handlers)


def _check(heard: Heard, report: SpeechReport) -> None:
    if heard.problem and not heard.seconds:
        raise UnreadableRecording(heard.problem)
    if heard.problem:
        warn(heard.problem)
        report.problems[str(heard.file)] = heard.problem
        damage = flag(DAMAGED, 0.0, heard.seconds, None, None)
        heard.transcript.flags.append(damage | {"problem": heard.problem})


def _write(
    document: Document, transcript: Transcript, place: WorkDirectory | None, report: SpeechReport
) -> None:
    content = WRITERS[document.format](transcript).encode()
    flags = list(transcript.flags)
    if transcript.is_translated and document.format in ("srt", "vtt"):
        hurried = (cue for cue in cues_of(transcript) if cue.speed > FASTEST_READING)
        flags += (flag(TOO_FAST, cue.start, cue.end, None, cue.text) for cue in hurried)
    flags.sort(key=itemgetter("start"))
    lines = "".join(on_one_line(each) + "\n" for each in flags)
    report.outputs.append(str(document.target or STANDARD))
    report.flags = dict(Counter(report.flags) + Counter(each["reason"] for each in flags))
    if place is None or document.target is None or document.flags is None:
        sys.stdout.buffer.write(content)
        sys.stderr.write(lines)
        return
    flags_draft = place.draft_of(document.flags)
    if flags:
        flags_draft.write_bytes(lines.encode(errors="replace"))
        report.flag_files.append(str(document.flags))
    place.draft_of(document.target).write_bytes(content)


def transcribe_file(
    pipe: Any,
    source: File | Sequence[File],
    target: File,
    *,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    translator: Any = None,
    quality: str | None = None,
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
    or a model's name. In its place, `quality` takes the default models. The options are those of
    `accel-pipelines transcribe`.
    """
    sources = [source] if isinstance(source, str | os.PathLike) else source
    options = SpeechJobOptions(
        src_lang, tgt_lang, translator is not None, format, prompt, glossary, vad, channels,
        num_beams, overwrite, restart, progress, memory, quality,
    )  # fmt: skip
    job = SpeechJob([os.fspath(each) for each in sources], os.fspath(target), options)
    translates = translator is not None or quality is not None
    provider = provider_for(translator, {"quality": quality}, progress) if translates else None
    return job.run(lambda: pipe, provider)
