"""The sound of files, as people really have them."""

import io
import os
import wave

import numpy as np
import pytest

from accel_pipelines.common.recordings import Recording, UnreadableRecording, samples_of
from tests.speech import RATE, encoded, sounds

pytestmark = pytest.mark.version_independent
[SOUND] = sounds(6)
KINDS = {
    "wav": ("wav", "pcm_s24le", {}),
    "flac": ("flac", "flac", {}),
    "mp3": ("mp3", "mp3", {}),
    "opus": ("ogg", "libopus", {}),
    "aiff": ("aiff", "pcm_s16be", {}),
    "mkv": ("matroska", "aac", {"video": True}),
}


def read(source, **options):
    with Recording(source, RATE) as recording:
        return np.concatenate(list(recording.samples(**options))), recording.damage


def content_of(kind):
    container, codec, options = KINDS[kind]
    return encoded(SOUND, container, codec, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gives_the_sound_whatever_its_name(kind, tmp_path):
    (file := tmp_path / "a: 100% é.bin").write_bytes(content_of(kind))
    samples, damage = read(file)
    assert not damage and abs(len(samples) - len(SOUND)) < RATE / 10
    shifts = range(0, 400 if kind == "mkv" else 1)  # AAC begins with some silence of its own.
    likeness = (np.corrcoef(samples[at : at + RATE], SOUND[:RATE])[0, 1] for at in shifts)
    assert max(likeness) > 0.95


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("share", [0.45, 0.8])
def test_one_that_is_cut_short_says_so(kind, share):
    content = content_of(kind)
    with pytest.warns(UserWarning, match="is cut short"):
        samples = samples_of(content[: int(share * len(content))], RATE)
    assert RATE < len(samples) < len(SOUND)


def test_whole_files_with_no_true_length_are_not_taken_for_damaged():
    wav, mp3 = content_of("wav"), content_of("mp3")
    piped = wav[:4] + b"\xff" * 4 + wav[8:]
    untagged = encoded(SOUND, "mp3", "mp3", write_xing="0")
    assert [read(each)[1] for each in (piped, untagged, mp3 + mp3)] == [""] * 3
    assert len(read(mp3 + mp3)[0]) > 1.99 * len(SOUND)


def test_sound_that_starts_late_keeps_its_time_in_a_video():
    content = encoded(SOUND, "matroska", "flac", delay=2.5, video=True)
    assert len(read(content, fill_gaps=True)[0]) == pytest.approx(8.5 * RATE, abs=50)
    assert len(read(content)[0]) == pytest.approx(6 * RATE, abs=50)


def test_a_pipe_is_read_too():
    content, (reading, writing) = encoded(SOUND[:999]), os.pipe()
    with open(reading), open(writing, "wb") as stream:
        stream.write(content)
        stream.close()
        assert np.array_equal(samples_of(f"/dev/fd/{reading}", RATE), samples_of(content, RATE))


def nine_channels():
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((9, 2, RATE, 0, "NONE", ""))
        sound.writeframes(bytes(18_000))
    return file.getvalue()


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: b"", "is empty"),
        (lambda: b"Dear diary,\n" * 9, "is not audio or video"),
        (lambda: encoded(SOUND, "mp4", "aac")[:9000], "cut short"),
        (lambda: encoded(None, "mp4", video=True), "no audio track"),
        (lambda: content_of("wav").partition(b"data")[0] + b"data" + bytes(4), "no sound"),
        (nine_channels, "cannot be mixed down"),
    ],
)
def test_one_without_sound_is_refused_with_its_cause(make, cause, tmp_path):
    (file := tmp_path / "a.media").write_bytes(make())
    with pytest.raises(UnreadableRecording, match=f"a.media .*{cause}"):
        read(file)


def test_random_damage_gives_sound_or_a_message():
    choose, outcomes = np.random.default_rng(0), set()
    for kind in KINDS:
        whole = content_of(kind)
        for reach in [60, 600, len(whole)] * 4:
            content = np.frombuffer(whole, np.uint8).copy()
            content[choose.integers(reach, size=8)] = choose.integers(256, size=8)
            try:
                outcomes.add(bool(read(content.tobytes())[1]))
            except UnreadableRecording:
                outcomes.add(None)
    assert outcomes == {None, True, False}
