"""Streams recordings through Whisper. Windows of all files share batches, and each result is stored
under a digest of its sound, so a job resumes by reading its files again."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

from accel_pipelines.common.recordings import Recording, UnreadableRecording
from accel_pipelines.jobs.progress import Progress
from accel_pipelines.parallel.lockstep import in_lockstep
from accel_pipelines.speech.audio.channels import Track, sound_of, tracks_of
from accel_pipelines.speech.audio.voice_activity import speech_in, with_voice
from accel_pipelines.speech.audio.windows import RATE, Window, all_sound, packed
from accel_pipelines.speech.options import SpeechJobOptions
from accel_pipelines.speech.recognizer import Recognizer
from accel_pipelines.speech.second_hearing import Hear, Hearing, SecondHearing
from accel_pipelines.speech.segments import in_recording, segments_from
from accel_pipelines.speech.transcript import Transcript
from accel_pipelines.translate.batching.sentence_cache import StoredOutputs
from accel_pipelines.translate.model import Output

_WINDOWS_PER_CORE = 6
_STORED_AS = "speech 2", "speech 1"  # Add one when `Segment` changes.
_ROOM_TO_END = 0.97  # Whisper takes a window that is full for one whose speech goes on.


@dataclass(eq=False)
class Heard:
    """One recording."""

    file: Path
    transcript: Transcript = field(default_factory=Transcript)
    seconds: float = 0.0
    problem: str = ""  # why it cannot be read, or how it is damaged
    progress: float = 0.0  # its seconds that count as done


@dataclass(eq=False)
class _OpenTrack:
    heard: Heard
    channel: int | None  # from 1, if there are several tracks
    tracks: int
    reached: float = 0.0
    last_language: str | None = None
    languages: Counter[str] = field(default_factory=Counter)


_Step = tuple[_OpenTrack, Window] | Heard


class Listener:
    def __init__(
        self,
        recognizer: Recognizer,
        database: sqlite3.Connection,
        progress: Progress,
        options: SpeechJobOptions,
    ) -> None:
        """The options' `source` is in Whisper's own code."""
        self._recognizer, self._progress, self._options = recognizer, progress, options
        self._caches = [StoredOutputs(database, scope) for scope in _STORED_AS]
        self.seconds = self.resumed_seconds = 0.0

    def recordings(self, files: Sequence[Path]) -> Iterator[Heard]:
        """A window waits for the next one, whose language shows whether it needs a second look."""
        every = (each for file in files for each in self._windows(Heard(file)))
        waiting: list[tuple[_OpenTrack, Hearing] | Heard] = []
        for some in _batches(every, self._recognizer.threads):
            windows = [each for each in some if not isinstance(each, Heard)]
            asked = [(window, self._options.source) for _, window in windows]
            done_before = [self._stored(*each) is not None for each in asked]
            found = iter(self._hear(asked))
            waiting += [x if isinstance(x, Heard) else (x[0], next(found)) for x in some]
            for (track, window), was_done in zip(windows, done_before, strict=True):
                self._count(track.heard, (window.end - track.reached) / track.tracks, was_done)
                track.reached = window.end
            yield from self._settled(waiting)
            waiting = [each for each in waiting[-1:] if not isinstance(each, Heard)]

    def _settled(self, waiting: Sequence[tuple[_OpenTrack, Hearing] | Heard]) -> Iterator[Heard]:
        tracks, tasks, detects_voice = [], [], self._options.detects_voice
        for own, following in pairwise(waiting):
            if not isinstance(own, Heard):
                (track, first), after = own, None
                if not isinstance(following, Heard) and following[0] is track:
                    after = following[1].clear_language
                if first.language:
                    track.languages[first.language] += round(first.window.seconds)
                around = track.last_language, after, track.languages.copy()
                tasks.append(partial(self._second_hearing, first, around))
                tracks.append(track)
                track.last_language = first.clear_language or track.last_language
        for track, parts in zip(tracks, in_lockstep(tasks, self._hear_each), strict=True):
            for part in parts:
                if not (detects_voice and part.is_a_false_alarm):
                    own_flags = part.flags, part.missed
                    track.heard.transcript.add(part.segments, track.channel, *own_flags)
        for heard in (each for each in waiting if isinstance(each, Heard)):
            heard.transcript.finish(heard.seconds, self._options.source)
            self._count(heard, heard.seconds - heard.progress, was_done=False)
            yield heard

    def _second_hearing(
        self, first: Hearing, around: tuple[str | None, str | None, Counter[str]], hear: Hear
    ) -> list[Hearing]:
        return SecondHearing(hear, self._options.source).of(first, *around)

    def _count(self, heard: Heard, seconds: float, was_done: bool) -> None:
        heard.progress += seconds
        self.seconds += seconds
        self.resumed_seconds += seconds * was_done
        self._progress.reach(round(self.seconds), round(self.resumed_seconds))

    def _windows(self, heard: Heard) -> Iterator[_Step]:
        """The recording itself ends them."""
        try:
            tracks = tracks_of(heard.file, self._options.channels)
            for number, track in enumerate(tracks, 1):
                own = _OpenTrack(heard, number if len(tracks) > 1 else None, len(tracks))
                with Recording(heard.file, RATE) as recording:
                    yield from ((own, each) for each in self._windows_of(recording, track))
                heard.seconds, heard.problem = recording.seconds_read, recording.damage
        except UnreadableRecording as error:
            heard.problem = str(error)
        except OSError as error:
            heard.problem = f"{heard.file} cannot be read: {error.strerror}."
        yield heard

    def _windows_of(self, recording: Recording, track: Track) -> Iterator[Window]:
        blocks, longest = sound_of(recording, track), self._recognizer.longest_window
        threads = self._recognizer.threads
        if self._options.detects_voice:
            longest = int(_ROOM_TO_END * longest)
            return packed(speech_in(blocks, longest, track.crosstalk, threads), longest)
        parts = all_sound((each[0] for each in blocks), longest)
        return (Window([with_voice(each, threads)]) for each in parts)  # for its words' times

    def _hear_each(self, asked: list[Sequence[tuple[Window, str | None]]]) -> list[list[Hearing]]:
        found = iter(self._hear([each for own in asked for each in own]))
        return [list(islice(found, len(own))) for own in asked]

    def _hear(self, asked: Sequence[tuple[Window, str | None]]) -> list[Hearing]:
        new = {
            _key(window, language): (window.samples, language)
            for window, language in asked
            if self._stored(window, language) is None and not window.is_silent
        }
        found = self._recognizer.recognize(list(new.values())) if new else []
        self._caches[0].add(list(new), [Output(json.dumps(each), False, False) for each in found])
        stored = (self._stored(*each) or "[]" for each in asked)
        return [
            Hearing(window, in_recording(segments_from(own), window))
            for (window, _), own in zip(asked, stored, strict=True)
        ]

    def _stored(self, window: Window, language: str | None) -> str | None:
        key = _key(window, language)
        return next((own.text for cache in self._caches if (own := cache.get(key))), None)


def _batches(steps: Iterable[_Step], cores: int) -> Iterator[list[_Step]]:
    """Each has as many windows for every core. The last few join the batch before them."""
    size, held, places = _WINDOWS_PER_CORE * cores, list[_Step](), list[int]()
    for step in steps:
        if not isinstance(step, Heard):
            places.append(len(held))
        held.append(step)
        if len(places) == size + cores:
            end = places[size]
            yield held[:end]
            held, places = held[end:], [each - end for each in places[size:]]
    yield held


def _key(window: Window, language: str | None) -> str:
    return f"{language} {window.digest}"
