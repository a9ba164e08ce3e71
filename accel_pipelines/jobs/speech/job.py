"""One run of a transcription job. It shares the file jobs' work directory and state."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path

from accel_pipelines.errors import warn
from accel_pipelines.jobs.environment import environment
from accel_pipelines.jobs.formats.json_text import on_one_line
from accel_pipelines.jobs.paths import STANDARD, Document, Paths
from accel_pipelines.jobs.progress import Progress
from accel_pipelines.jobs.report import flags_in_words, some_of
from accel_pipelines.jobs.sentence_cache import SentenceCache, temporary_database
from accel_pipelines.jobs.speech.listener import Heard, Listener
from accel_pipelines.jobs.speech.recognizer import Recognizer
from accel_pipelines.jobs.speech.transcript import Transcript, flag
from accel_pipelines.jobs.speech.translation import translated
from accel_pipelines.jobs.speech.windows import RATE
from accel_pipelines.jobs.speech.writers import WRITERS
from accel_pipelines.jobs.work_directory import WorkDirectory, work_directory
from accel_pipelines.languages.codes import short_code
from accel_pipelines.loading.recordings import Recording, UnreadableRecording
from accel_pipelines.pipelines.sentence_model import SentenceModel

# Change it with what `Segment` holds, and keep reading the earlier ones.
_WINDOWS = "speech 1"


@dataclass
class SpeechReport:
    """docs/speech.md describes the fields."""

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
        where = self.outputs[0] if len(self.outputs) == 1 else f"{len(self.outputs):,} files"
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


@dataclass(frozen=True)
class SpeechJob:
    paths: Paths
    source: str | None
    target: str | None
    overwrite: bool
    restart: bool
    progress: bool

    def run(
        self, load: Callable[[], Recognizer], translator: Callable[[str], SentenceModel] | None
    ) -> SpeechReport:
        """`translator` gives the model for a source language."""
        paths, report = self.paths, SpeechReport(passed_over=list(map(str, self.paths.passed_over)))
        files = [each.source for each in paths.documents if each.source]
        with ExitStack() as stack:
            place = None
            if paths.target:
                place = stack.enter_context(work_directory(paths, self.overwrite, self.restart))
                place.claim(paths.written, {"the command": "transcribe"}, self.restart)
            total, recognizer = self._total_seconds(files), load()
            language = self.source and recognizer.language_named(self.source)
            if place is not None and place.state is not None:
                place.state.agree("model", recognizer.description(), self.restart)
                place.state.note_environment(environment(recognizer.device_type))
                database = place.state.database
            else:
                database = stack.enter_context(closing(temporary_database()))

            start = time.monotonic()
            progress = stack.enter_context(closing(Progress(total, 0, self.progress, "seconds")))
            listener = Listener(recognizer, SentenceCache(database, _WINDOWS), progress)
            found = listener.transcripts(files, language)
            for document, (heard, transcript) in zip(paths.documents, found, strict=True):
                spoken = transcript.language
                try:
                    _check(heard, transcript, report)
                    if translator and spoken and self.target and transcript.cues:
                        if short_code(spoken) != short_code(self.target):
                            model = translator(spoken)
                            transcript = translated(transcript, self.target, model, database)
                    elif self.target:
                        transcript.language = self.target
                except ValueError as error:
                    if not paths.is_folder:
                        raise
                    report.problems[document.name] = str(error)
                    named = "It" if document.name in str(error) else document.name
                    warn(f"{error} {named} is passed over.")
                    continue
                report.languages.append(spoken)
                _write(document, transcript, place, report)
            if not report.outputs:
                raise ValueError("None of the folder's recordings could be done.")
            if place is not None:
                place.publish()
        report.audio_seconds, report.resumed_seconds = listener.seconds, listener.resumed_seconds
        report.seconds = time.monotonic() - start
        return report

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


def _check(heard: Heard, transcript: Transcript, report: SpeechReport) -> None:
    if heard.problem and not heard.seconds:
        raise UnreadableRecording(heard.problem)
    if heard.problem:
        warn(heard.problem)
        report.problems[str(heard.file)] = heard.problem
        damage = flag("damaged", 0.0, heard.seconds, None, None)
        transcript.flags.append(damage | {"problem": heard.problem})


def _write(
    document: Document, transcript: Transcript, place: WorkDirectory | None, report: SpeechReport
) -> None:
    content = WRITERS[document.format](transcript).encode()
    flags = sorted(transcript.flags, key=itemgetter("start"))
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
