"""The parts of a transcription job that need no model: windows, verdicts and subtitles."""

import io
import json
import random
from itertools import pairwise

import numpy as np
import pytest
import webvtt

from accel_pipelines.engine.audio import SpeechSigns
from accel_pipelines.engine.request import GenerationRequest, Hypothesis
from accel_pipelines.jobs.speech.recognizer import Segment, _Tries
from accel_pipelines.jobs.speech.transcript import Cue, Transcript
from accel_pipelines.jobs.speech.verdicts import verdict
from accel_pipelines.jobs.speech.windows import RATE, windows
from accel_pipelines.jobs.speech.writers import WRITERS, readable
from tests.speech import SENTENCES

pytestmark = pytest.mark.version_independent
SPEECH = " ".join(SENTENCES) + " Quick zebras jump over 1,234 waxy vines, Joe's folks remark."


def test_windows_lose_nothing_and_end_in_pauses():
    for seed in range(10):
        choose = np.random.default_rng(seed)
        sound = choose.normal(0, 0.1, choose.integers(1, 100 * RATE)).astype(np.float32)
        for start in range(0, len(sound), 7 * RATE):
            sound[start + 6 * RATE : start + 7 * RATE] *= 0.01
        pieces = np.split(sound, np.sort(choose.integers(len(sound), size=seed * 9)))
        found = list(windows(pieces, 30 * RATE))
        assert np.array_equal(np.concatenate([each.samples for each in found]), sound)
        for one, other in pairwise(found):
            assert 20 <= one.end - one.start <= 30 and other.start % 7 > 6
            assert one.end == pytest.approx(other.start)


@pytest.mark.parametrize(
    "text, confidence, no_speech, language, expected",
    [
        (SPEECH, -0.3, 0.8, 0.5, None),
        ("One.", -0.85, 0.1, 0.9, None),
        (SPEECH, -1.2, 0.1, 0.6, "low_confidence"),
        (SPEECH + " and so on" * 99, -0.2, 0.1, 0.6, "loop"),
        ("Press one. " * 30, -0.2, 0.0, 0.98, "loop"),
        ("you", -0.7, 0.9, None, "no_speech"),
        ("See you in the next video!", -0.9, 0.05, 0.3, "no_speech"),
        ("4-" + "5-" * 99, -0.1, 0.0, 0.8, "no_speech"),
        (SPEECH, -2.0, 0.3, 0.5, "no_speech"),
        ("Thanks.", -1.6, 0.1, 0.95, "low_confidence"),
    ],
)
def test_verdicts(text, confidence, no_speech, language, expected):
    assert (
        verdict(text, Hypothesis([], 0, 1, confidence, SpeechSigns(no_speech, language)))
        == expected
    )


@pytest.mark.parametrize(
    "confidences, chosen, reason",
    [([-1.2, -0.4], 1, None), ([-1.3, -1.1, -1.2, -1.4, -2, -3], 1, "low_confidence")],
)
def test_the_fallback_stops_at_a_good_try_or_takes_the_best(confidences, chosen, reason):
    answers = ([[Hypothesis([at], 0, 0, each)]] for at, each in enumerate(confidences))
    tries = _Tries(lambda request: next(answers), lambda tokens: SPEECH, 0)
    *failed, last = (tries(GenerationRequest([[0]], {}))[0][0] for _ in confidences)
    assert all(each.confidence < -1 for each in failed) and last.confidence > -1
    assert last.tokens == [chosen] and tries.results == [(SPEECH, reason)]


def test_what_is_left_out_or_doubtful_is_flagged():
    transcript = Transcript("en")
    transcript.add([Segment(1, 3, "Hello.", "en", None), Segment(3, 9, "you", "en", "no_speech")])
    transcript.add([Segment(30, 40, "Go on, go on", "en", "loop")])
    transcript.flag_gaps(45)
    assert [cue.text for cue in transcript.cues] == ["Hello.", "Go on, go on"]
    assert [tuple(each.values()) for each in transcript.flags] == [
        (3, 9, "you", None, "no_speech"),
        (30, 40, None, "Go on, go on", "loop"),
        (9, 30, None, None, "no_speech"),
    ]


def test_cues_can_be_read_and_keep_every_word():
    for seed in range(200):
        choose, cues, end = random.Random(seed), [], 0.0
        for _ in range(3):
            words = choose.choices(SPEECH.split(), k=choose.choice([1, 4, 12, 70]))
            text = " ".join(words) if seed % 4 else "今日はいい天気ですね、" * len(words)
            start = end + choose.choice([0, 0.3, 5])
            cues.append(Cue(start, end := start + choose.uniform(0.2, 29), text))
        found = list(readable(cues))
        assert "".join("".join(c.text.split()) for c in found) == "".join(
            "".join(cue.text.split()) for cue in cues
        )
        assert all(one.end <= other.start + 1e-9 for one, other in pairwise(found))
        for start, end, text in found:
            lines = text.split("\n")
            assert len(lines) <= 2 and max(map(len, lines)) <= (42 if seed % 4 else 21)
            assert 0 < end - start <= 7.001


def test_each_format_keeps_text_as_text():
    text = "a <b> & c --> d"
    transcript = Transcript("en", [Cue(3599.9996, 3602.5, text)])
    written = {name: write(transcript) for name, write in WRITERS.items()}
    assert written["text"] == text + "\n"
    assert written["srt"] == f"1\n01:00:00,000 --> 01:00:02,500\n{text}\n\n"
    [caption] = webvtt.from_buffer(io.StringIO(written["vtt"]))
    assert caption.raw_text == "a &lt;b&gt; &amp; c --&gt; d" and caption.end == "01:00:02.500"
    assert json.loads(written["jsonl"]) == {
        "start": 3600,
        "end": 3602.5,
        "text": text,
        "language": "en",
    }
