"""Streams recordings through Whisper. Windows of all files share batches, and each result is stored
under a digest of its sound, so a job resumes by reading its files again."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from accel_pipelines.jobs.progress import Progress
from accel_pipelines.jobs.sentence_cache import SentenceCache
from accel_pipelines.jobs.speech.recognizer import Recognizer, Segment
from accel_pipelines.jobs.speech.transcript import Transcript, flag, languages_in
from accel_pipelines.jobs.speech.verdicts import NO_SPEECH
from accel_pipelines.jobs.speech.windows import RATE, Window, windows
from accel_pipelines.loading.recordings import Recording, UnreadableRecording
from accel_pipelines.pipelines.inputs import windows as runs_of
from accel_pipelines.pipelines.sentence_model import Output

WINDOWS_PER_CORE = 6


@dataclass(eq=False)
class Heard:
    """One recording."""

    file: Path
    language: str | None
    windows: list[list[Segment]] = field(default_factory=list)  # with times from the file's start
    seconds: float = 0.0
    problem: str = ""  # why it cannot be read, or how it is damaged


class Listener:
    def __init__(self, recognizer: Recognizer, cache: SentenceCache, progress: Progress) -> None:
        self._recognizer, self._cache, self._progress = recognizer, cache, progress
        self.seconds = self.resumed_seconds = 0.0

    def transcripts(
        self, files: Sequence[Path], language: str | None
    ) -> Iterator[tuple[Heard, Transcript]]:
        """Where a window's language is not its file's, the file is read again in that."""
        for heard in self._hear([Heard(file, language) for file in files]):
            main = next((name for name, _ in languages_in(heard.windows).most_common(1)), language)
            transcript, again = Transcript(main), Heard(heard.file, main)
            odd = {i for i, own in enumerate(heard.windows) if languages_in([own]).keys() - {main}}
            if odd:
                list(self._hear([again], odd))
                if len(again.windows) != len(heard.windows):
                    heard.problem, odd = f"{heard.file} changed while the job ran.", set()
            for index, own in enumerate(heard.windows):
                if index in odd:
                    first, second = (
                        " ".join(s.text for s in x) for x in (own, again.windows[index])
                    )
                    where = own[0].start, own[-1].end
                    transcript.flags.append(flag("other_language", *where, first, second))
                transcript.add(again.windows[index] if index in odd else own)
            transcript.flag_gaps(heard.seconds)
            yield heard, transcript

    def _hear(self, recordings: Iterable[Heard], only: set[int] | None = None) -> Iterator[Heard]:
        """With `only`, the windows at other places are left empty."""
        size = WINDOWS_PER_CORE * self._recognizer.threads
        every = (each for heard in recordings for each in self._windows(heard, only))
        for some in runs_of(every, size, size):
            self._recognize([(heard, w) for heard, w in some if w is not None], only is None)
            for heard, window in some:
                if window is None:
                    yield heard
                else:
                    heard.windows.append(self._stored(heard, window))

    def _windows(
        self, heard: Heard, only: set[int] | None
    ) -> Iterator[tuple[Heard, Window | None]]:
        """None ends them."""
        try:
            with Recording(heard.file, RATE) as recording:
                found = windows(recording.samples(fill_gaps=True), self._recognizer.longest_window)
                for index, window in enumerate(found):
                    heard.seconds, is_wanted = window.end, only is None or index in only
                    yield (
                        heard,
                        window if is_wanted else window._replace(samples=window.samples[:0]),
                    )
            heard.problem = recording.damage
        except UnreadableRecording as error:
            heard.problem = str(error)
        except OSError as error:
            heard.problem = f"{heard.file} cannot be read: {error.strerror}."
        yield heard, None

    def _recognize(self, some: Sequence[tuple[Heard, Window]], counts: bool) -> None:
        new = {}
        for heard, window in some:
            key, seconds = _key(heard, window), (window.end - window.start) * counts
            self.seconds += seconds
            if self._cache.get(key) is not None:
                self.resumed_seconds += seconds
            elif window.sounding(window.start, window.end):
                new[key] = window.samples, heard.language
        found = self._recognizer.recognize(list(new.values()))
        self._cache.add(list(new), [Output(json.dumps(each), False, False) for each in found])
        self._progress.reach(round(self.seconds), round(self.resumed_seconds))

    def _stored(self, heard: Heard, window: Window) -> list[Segment]:
        stored, segments = self._cache.get(_key(heard, window)), []
        for each in map(Segment._make, json.loads(stored.text) if stored else ()):
            start, end = (min(window.start + own, window.end) for own in each[:2])
            times, has_words = window.sounding(start, end), any(map(str.isalnum, each.text))
            if times and has_words:
                segments.append(each._replace(start=times[0], end=times[1]))
            elif has_words and start < window.end:  # Beyond that lies only padding.
                segments.append(each._replace(start=start, end=end, verdict=NO_SPEECH))
        return segments


def _key(heard: Heard, window: Window) -> str:
    return f"{heard.language} {hashlib.sha256(window.samples.tobytes()).hexdigest()}"
