"""The sound of an audio or video file, through PyAV: float32, a little at a time."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.imports import install_command
from accel_pipelines.errors import warn

_SLACK_SECONDS = 0.5  # Encoders pad and trim a little, so a stated length is never exact.
_UNKNOWN_SIZE = 0x7FFF_0000  # What writes a WAV to a pipe states this size, or more.
_LONGEST_OGG_PAGE = 65_307
_TAG = re.compile(b"ID3|TAG")  # Joined MP3 files have theirs amid the sound.


class UnreadableRecording(ValueError):
    """It has no sound to give."""


class Recording:
    """A context manager. Once `samples` has run out, `damage` says if some were missing."""

    def __init__(self, source: str | os.PathLike[str] | bytes, rate: int) -> None:
        self._av, self._rate, self.damage = import_av(), rate, ""
        self.seconds_read = 0.0
        self.name = "The audio" if isinstance(source, bytes) else os.fspath(source)
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as stream:
            if not stream.read(1):
                raise UnreadableRecording(f"{self.name} is empty.")
            self._lacks_its_end = _lacks_its_end(stream)
        # Before 19, a title that is not UTF-8 would be an error.
        is_strict = int(self._av.__version__.partition(".")[0]) < 19
        try:
            self._container = self._av.open(
                io.BytesIO(source) if isinstance(source, bytes) else os.path.abspath(source),
                options={"protocol_whitelist": "file"},  # A playlist may name any address.
                **({"metadata_errors": "ignore"} if is_strict else {}),
            )
        except self._av.FFmpegError as error:
            raise UnreadableRecording(
                f"{self.name} is not audio or video, or it is cut short or damaged "
                f"({error.strerror})."
            ) from None
        self._stream = self._container.streams.best("audio")
        if self._stream is None or self._stream.codec_context is None:
            self._container.close()
            raise UnreadableRecording(f"{self.name} has no audio track that can be read.")

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    @property
    def seconds(self) -> float | None:
        """As the file states it."""
        if self._stream.duration:
            return float(self._stream.duration * self._stream.time_base)
        return self._container.duration and self._container.duration / self._av.time_base

    @property
    def channel_names(self) -> list[str]:
        """As FFmpeg has them, such as FL and FC."""
        return [each.name for each in self._stream.codec_context.layout.channels]

    def samples(self, fill_gaps: bool = False, apart: bool = False) -> Iterator[Array]:
        """To `fill_gaps` with silence keeps the sound in time with a video. With the channels
        `apart`, each piece is [channels, samples]."""
        layout = self._stream.codec_context.layout if apart else "mono"
        shape = [len(self.channel_names)] if apart else []
        count, origin = 0, (self._container.start_time or 0) / self._av.time_base
        for frame in self._resampled(layout):
            due = round((frame.time - origin) * self._rate) if fill_gaps and frame.time else 0
            if due - count > _SLACK_SECONDS * self._rate / 5 or (due > 0 and not count):
                for start in range(count, due, self._rate):
                    yield np.zeros([*shape, min(self._rate, due - start)], np.float32)
                count = due
            count += frame.samples
            self.seconds_read = count / self._rate
            yield frame.to_ndarray().reshape(*shape, -1)
        if not count:
            raise UnreadableRecording(f"{self.name} has an audio track, but no sound in it.")
        self._check_length(count / self._rate)

    def _check_length(self, seconds: float) -> None:
        kind = self._container.format.name
        # Other lengths are estimates. An MP3 states its own in the tag that also gives its start.
        is_stated = kind.startswith(("aiff", "flac", "matroska", "mov"))
        is_stated |= kind == "mp3" and bool(self._stream.start_time)
        is_early = self._last_time + _SLACK_SECONDS < (self.seconds or 0)
        if self._lacks_its_end or (is_stated and is_early):
            self.damage = f"{self.name} is cut short: its sound ends after {seconds:.1f} seconds."

    def _resampled(self, layout: Any) -> Iterator[Any]:
        resampler: Any = None
        kind = None
        for frame in self._frames():
            if (own := (frame.format.name, frame.layout.name, frame.sample_rate)) != kind:
                yield from resampler.resample(None) if resampler else ()
                resampler, kind = self._av.AudioResampler("fltp", layout, self._rate), own
            try:
                yield from resampler.resample(frame)
            except self._av.FFmpegError:
                raise UnreadableRecording(
                    f"{self.name} has sound that cannot be mixed down ({frame.layout.name})."
                ) from None
        yield from resampler.resample(None) if resampler else ()

    def _frames(self) -> Iterator[Any]:
        self._last_time = 0.0
        try:
            for packet in self._container.demux():
                if packet.pts is not None:
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self._last_time = max(self._last_time, end)
                if packet.stream.index == self._stream.index:
                    try:
                        yield from packet.decode()
                    except self._av.FFmpegError:
                        if not _TAG.search(bytes(packet)):
                            self._note_damage()
        except self._av.FFmpegError:
            self._note_damage()

    def _note_damage(self) -> None:
        self.damage = self.damage or f"{self.name} is damaged at {self._last_time:.1f} seconds."


def _lacks_its_end(stream: IO[bytes]) -> bool:
    """For WAV and Ogg, whose length FFmpeg takes from what is left of the file."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if (head := stream.read(8)).startswith(b"RIFF"):
        return size < int.from_bytes(head[4:], "little") < _UNKNOWN_SIZE
    if not head.startswith(b"OggS"):
        return False
    stream.seek(max(size - _LONGEST_OGG_PAGE, 0))
    page = stream.read().rpartition(b"OggS")[2][22:]  # from its count of segments on
    return not page or len(page) < 1 + page[0] + sum(page[1 : 1 + page[0]])


def import_av() -> Any:
    try:
        import av
    except ImportError:
        raise ValueError(f"Reading audio needs PyAV. Run: {install_command('speech')}") from None
    return av


def samples_of(source: str | bytes, rate: int) -> Array:
    if isinstance(source, str) and not os.path.isfile(source):  # A pipe is read only once.
        source = Path(source).read_bytes()
    with Recording(source, rate) as recording:
        samples = np.concatenate(list(recording.samples()))
    if recording.damage:
        warn(recording.damage)
    return samples
