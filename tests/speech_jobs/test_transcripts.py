"""The parts of a transcription job that need no model: windows, verdicts and subtitles."""

import io
import json
import random
import struct
from collections import Counter
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import webvtt

from accel_pipelines.common.recordings import samples_of
from accel_pipelines.engine.audio import SpeechSigns
from accel_pipelines.engine.request import GenerationRequest, Hypothesis
from accel_pipelines.speech.audio import voice_activity, voicing
from accel_pipelines.speech.audio.silero import FRAME, speech_probabilities
from accel_pipelines.speech.audio.windows import RATE, Stretch, Window, all_sound, packed
from accel_pipelines.speech.cues import cues_of
from accel_pipelines.speech.hallucinations import verdict
from accel_pipelines.speech.job import SpeechJob
from accel_pipelines.speech.listener import Heard, _batches
from accel_pipelines.speech.recognizer import _Tries
from accel_pipelines.speech.second_hearing import Hearing, SecondHearing
from accel_pipelines.speech.segments import (
    Segment,
    Token,
    Word,
    in_recording,
    shared_by_length,
    words_of,
)
from accel_pipelines.speech.transcript import Transcript, Utterance
from accel_pipelines.speech.writers import WRITERS
from tests.speech import SENTENCES, encoded, spoken

pytestmark = pytest.mark.version_independent
SPEECH = " ".join(SENTENCES) + " Quick zebras jump over 1,234 waxy vines, Joe's folks remark."


def test_windows_lose_nothing_and_end_in_pauses():
    for seed in range(10):
        choose = np.random.default_rng(seed)
        sound = choose.normal(0, 0.1, choose.integers(1, 100 * RATE)).astype(np.float32)
        for start in range(0, len(sound), 7 * RATE):
            sound[start + 6 * RATE : start + 7 * RATE] *= 0.01
        pieces = np.split(sound, np.sort(choose.integers(len(sound), size=seed * 9)))
        found = list(all_sound(pieces, 30 * RATE))
        assert np.array_equal(np.concatenate([each.samples for each in found]), sound)
        for one, other in pairwise(found):
            assert 20 <= one.end - one.start <= 30 and other.start % 7 > 6
            assert one.end == pytest.approx(other.start)


def test_the_detector_is_sileros_own():
    own = torch.jit.load(Path(find_spec("silero_vad").origin).parent / "data/silero_vad.jit")
    frames = np.pad(spoken(SENTENCES[1]), RATE // 2)[: 100 * FRAME].reshape(-1, FRAME)
    expected = [own(torch.from_numpy(each), RATE).item() for each in frames]
    assert min(expected) < 0.1 and max(expected) > 0.9
    np.testing.assert_allclose(speech_probabilities(frames.ravel()), expected, atol=1e-4)


def test_windows_hold_all_speech_once_and_know_its_times(monkeypatch):
    def is_loud(sound):
        return (sound.reshape(-1, FRAME).std(1) > 0).astype(np.float32)

    monkeypatch.setattr(voicing, "speech_probabilities", is_loud)
    for seed in range(8):
        choose = np.random.default_rng(seed)
        lengths = (choose.choice([0.2, 0.45, 1, 4, 40], 12) * RATE).astype(int)
        is_speech = np.repeat(np.arange(12) % 2 == seed % 2, lengths)
        sound = (choose.uniform(0.1, 0.2, len(is_speech)) * is_speech).astype(np.float32)
        times_heard = np.zeros(len(sound), int)
        for window in packed(
            voice_activity.speech_in(voicing.blocks_of(sound), 29 * RATE), 29 * RATE
        ):
            assert window.seconds <= 29
            place = 0
            for first, samples, lead, tail, *_ in window.stretches:
                assert np.array_equal(samples, sound[first : first + len(samples)])
                times_heard[first : first + len(samples)] += 1
                middle = (lead + len(samples) - tail) // 2
                own = (place + middle) / RATE
                assert window.placed(own, own)[1] == pytest.approx((first + middle) / RATE)
                place += len(samples)
        assert (times_heard[is_speech] == 1).all() and times_heard.max() == 1
        assert times_heard.sum() < is_speech.sum() + 7 * RATE // 2


def _stretches(*parts):
    """Each part is a stretch's seconds of sound, of a breath, of sound and so on, and a pause."""
    choose, first = np.random.default_rng(0), 0
    for *seconds, pause in parts:
        own = [choose.normal(0, 0.1 * (1 - at % 2), int(x * RATE)) for at, x in enumerate(seconds)]
        yield Stretch(first, samples := np.concatenate(own).astype(np.float32))
        first += len(samples) + int(pause * RATE)


@pytest.mark.parametrize(
    "parts, seconds",
    [
        ([(18, 2), (8, 0.4, 8, 2), (17, 2)], [26.2, 25.2]),  # A cut saves a window.
        ([(18, 2), (8, 0.4, 8, 2), (5, 2)], [18, 21.4]),  # It would save none.
        ([(18, 2), (8, 0.1, 8, 2), (17, 2)], [18, 16.1, 17]),  # That may be within a word.
        ([(10, 2), (10, 0.4), (8, 0.4), (10, 2)], [10, 28]),
        ([(26, 2), (2, 0.4), (14, 2), (14, 2)], [28, 28]),
    ],
)
def test_windows_are_few_and_end_at_the_longest_pauses(parts, seconds):
    found = packed(_stretches(*parts), 29 * RATE)
    assert [each.seconds for each in found] == pytest.approx(seconds, abs=0.03)


def test_packing_keeps_each_sample_in_its_place():
    for seed in range(4):
        choose = random.Random(seed)
        parts = [
            (*choose.choices([0.3, 0.5, 1.2], k=choose.choice([1, 3])), 0.7) for _ in range(40)
        ]
        given = list(_stretches(*parts))
        windows = list(packed(given, 4 * RATE))
        found = [each for window in windows for each in window.stretches]
        assert max(each.seconds for each in windows) <= 4
        for values in (lambda x: x.samples), (lambda x: x.first + np.arange(len(x.samples))):
            assert np.array_equal(*(np.concatenate(list(map(values, x))) for x in (given, found)))


@pytest.mark.parametrize("files, sizes", [(12, [12]), (13, [13]), (27, [12, 12, 3])])
def test_no_batch_leaves_a_core_without_a_window(files, sizes):
    steps = [each for at in range(files) for each in ((None, at), Heard(Path(str(at))))]
    found = list(_batches(steps, 2))
    assert [sum(isinstance(x, tuple) for x in each) for each in found] == sizes
    assert [x for each in found for x in each] == steps


def test_only_a_clear_voice_without_words_is_missed():
    def heard(clear_seconds, *segments):
        voiced = np.arange(0, clear_seconds, FRAME / RATE).tolist()
        return Hearing(Window([Stretch(0, np.zeros(3 * RATE), voiced=voiced)]), segments)

    made_up = Segment(0, 3, "Bye!", "en", "no_speech")
    assert heard(0.4).missed == [] and heard(1).missed == [(0, 3)]
    assert heard(0.1, made_up).is_a_false_alarm and not heard(0.4, made_up).is_a_false_alarm
    assert not heard(0.1, made_up._replace(verdict=None)).is_a_false_alarm


@pytest.mark.parametrize("gap_has_words", [False, True])
def test_a_window_is_heard_in_halves_only_if_its_gap_has_words(gap_has_words):
    def stretch(start):
        voiced = np.arange(start, start + 4, FRAME / RATE).tolist()
        return Stretch(start * RATE, np.zeros(4 * RATE), voiced=voiced)

    def said(start, end, verdict=None):
        return Segment(start, end, "Far", "en", verdict, [Word(start, end, " Far")])

    def hear(windows):
        own = [(window, window.stretches[0].start, window.end) for window, _ in windows]
        asked.extend(each[1:] for each in own)
        return [Hearing(w, [said(*at, None if gap_has_words else "no_speech")]) for w, *at in own]

    asked, first = [], Hearing(Window([stretch(0), stretch(6)]), [said(0, 4), said(6, 7)])
    parts = SecondHearing(hear, "en").of(first, None, None, Counter())
    assert asked == [(7, 10), *[(0, 4), (6, 10)] * gap_has_words]
    assert [gap for part in parts for gap in part.missed] == [(7, 10)] * (not gap_has_words)


def test_a_stretch_is_halved_at_its_longest_breath():
    long, short = (Window([own]) for own in _stretches((4, 0.6, 1.5, 0.3, 4, 0), (3, 0.4, 2, 0)))
    assert long.halves()[0].seconds == pytest.approx(4.3, abs=0.05)
    assert short.halves() is None
    assert short.halves(at_any_breath=True)[0].seconds == pytest.approx(3.2, abs=0.05)


@pytest.mark.parametrize("probability, missed", [(0.9, []), (0.1, [(0, pytest.approx(2))])])
def test_an_unlikely_word_hides_no_missed_speech(probability, missed):
    window = Window([Stretch(0, np.zeros(3 * RATE), voiced=np.arange(0, 3, 0.032).tolist())])
    words = [Word(1, 2.4, " Vous", probability), Word(2.4, 3, " êtes", 0.9)]
    assert Hearing(window, [Segment(1, 3, "Vous êtes", "fr", None, words)]).missed == missed


@pytest.mark.parametrize("rival, reasons", [(0.5, []), (0.95, ["other_language"])])
def test_two_languages_that_no_cut_parts_are_flagged(rival, reasons):
    [stretch] = _stretches((6, 0))
    first = Hearing(Window([stretch]), [Segment(0, 6, "Far", "en", None, (), 0.9, rival)])
    [part] = SecondHearing(None, None).of(first, None, None, Counter())
    assert [each["reason"] for each in part.flags] == reasons


def test_the_detector_does_not_depend_on_the_threads():
    sound = np.tile(np.pad(spoken(SENTENCES[1]), RATE), 24)
    one, three = (
        np.concatenate([each for _, each in voicing.judged(voicing.blocks_of(sound), 0, threads)])
        for threads in (1, 3)
    )
    assert one.max() > 0.9 and np.array_equal(one, three)


@pytest.mark.parametrize(
    "pieces, words",
    [
        (
            [b" Hel", b"lo", b",", b' "', b"Ann", b'"', b" !"],
            [(0, 2, " Hello,"), (4, 5, ' "Ann" !')],
        ),
        ([b"\xe4\xbb", b"\x8a", "日".encode(), "。".encode()], [(0, 2, "今"), (2, 3, "日。")]),
    ],
)
def test_tokens_make_words_whose_punctuation_takes_no_time(pieces, words):
    def decode(numbers):
        return b"".join(pieces[at] for at in numbers).decode(errors="replace")

    tokens = [Token(at, at, at + 1, 0.5) for at in range(len(pieces))]
    assert words_of(tokens, decode) == [Word(*each, 0.5) for each in words]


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
    assert last.tokens == [chosen] and [each[1:] for each in tries.results] == [(SPEECH, reason)]


def test_what_is_left_out_or_doubtful_is_flagged():
    def segment(start, end, text, reason):
        return Segment(start, end, text, "en", reason, shared_by_length(text, start, end))

    transcript = Transcript()
    transcript.add(
        [segment(1, 3, "Hello.", None), segment(3, 9, "you", "no_speech")], missed=[(4, 8)]
    )
    transcript.add([segment(30, 40, "Go on, go on", "loop")], missed=[(41, 44)])
    transcript.finish(45, None)
    assert [each.text for each in transcript.utterances] == ["Hello.", "Go on, go on"]
    assert [tuple(each.values()) for each in transcript.flags] == [
        (3, 9, "you", None, "no_speech"),
        (30, 40, None, "Go on, go on", "loop"),
        (41, 44, None, None, "no_speech"),
        (9, 30, None, None, "no_speech"),
    ]


def test_what_two_channels_both_hold_is_written_once():
    def said(text, start, probability):
        words = [
            w._replace(probability=probability) for w in shared_by_length(text, start, start + 2)
        ]
        return [Segment(start, start + 2, text, "en", None, words)]

    transcript = Transcript()
    transcript.add(said("He was not a bad man.", 0, 0.9) + said("Yes, I know.", 5, 0.9), 1)
    transcript.add(said("He was not a mad man", 0.1, 0.6) + said("No, you do not.", 5, 0.9), 2)
    transcript.finish(8, None)
    assert [each.text for each in transcript.utterances] == [
        "He was not a bad man.", "Yes, I know.", "No, you do not.",
    ]  # fmt: skip


def test_a_first_word_that_took_the_music_before_it_joins_its_sentence():
    sound = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    window = Window([Stretch(2 * RATE, sound), Stretch(9 * RATE, sound)])
    words = [Word(0, 0.9, " He"), Word(1.1, 1.8, " left.")]
    [found] = in_recording([Segment(0, 2, "He left.", "en", None, words)], window)
    assert (found.start, found.end) == pytest.approx((9, 9.8), abs=0.05)


def test_cues_can_be_read_and_keep_every_word():
    for seed in range(30):
        choose, utterances, end = random.Random(seed), [], 0.0
        for _ in range(3):
            words = choose.choices(SPEECH.split(), k=choose.choice([1, 4, 12, 70]))
            text = " ".join(words) if seed % 4 else "今日はいい天気ですね、" * len(words)
            start = end + choose.choice([0, 0.3, 5])
            end = start + len(text) / choose.uniform(4, 25)
            utterances.append(Utterance(shared_by_length(text, start, end), "en"))
        found, words = (
            cues_of(Transcript("en", utterances)),
            [w for u in utterances for w in u.words],
        )
        assert "".join("".join(c.text.split()) for c in found) == "".join(
            w.text.strip() for w in words
        )
        assert all(one.end <= other.start + 1e-9 for one, other in pairwise(found))
        for start, end, text in found:
            lines = text.split("\n")
            assert len(lines) <= 2 and max(map(len, lines)) <= (42 if seed % 4 else 21)
            assert 0 < end - start <= 7.001
            assert any(abs(word.start - start) <= 0.1 for word in words)
            assert any(own.start <= start and end <= own.end + 1.3 for own in _runs(utterances))


def _runs(utterances):
    """Without a long pause."""
    runs = []
    for each in utterances:
        joins = runs and each.start - runs[-1].end < 1
        runs.append(each._replace(words=[*(runs.pop().words if joins else ()), *each.words]))
    return runs


def test_cues_break_at_sentences_and_clauses():
    text = (
        "When the storm had passed over the little town, we walked down to the harbour and counted "
        "the boats that were left. Dr. Smith was there before us. He waved."
    )
    transcript = Transcript("en", [Utterance(shared_by_length(text, 0, 10), "en")])
    assert [cue.text.replace("\n", " ") for cue in cues_of(transcript)] == [
        "When the storm had passed over the little town,",
        "we walked down to the harbour and counted the boats that were left.",
        "Dr. Smith was there before us.",
        "He waved.",
    ]


def test_each_format_keeps_text_as_text():
    text = "a <b> & c --> d"
    transcript = Transcript("en", [Utterance([Word(3599.9996, 3602.5, text, 0.5)], "en")])
    written = {name: write(transcript) for name, write in WRITERS.items()}
    assert written["text"] == text + "\n"
    assert written["srt"] == f"1\n01:00:00,000 --> 01:00:02,500\n{text}\n\n"
    [caption] = webvtt.from_buffer(io.StringIO(written["vtt"]))
    assert caption.raw_text == "a &lt;b&gt; &amp; c --&gt; d" and caption.end == "01:00:02.500"
    timed = {"start": 3600, "end": 3602.5, "text": text}
    words = [timed | {"probability": 0.5}]
    assert json.loads(written["jsonl"]) == timed | {"language": "en", "words": words}


@pytest.mark.parametrize(
    ("heard", "target", "written"),
    [
        ("头发很长。", "zh-TW", "頭髮很長。"),
        ("頭髮很長。", "zh", "头发很长。"),
        ("头发。", "zh", "头发。"),
    ],
)
def test_speech_in_the_target_language_gets_its_script(heard, target, written):
    words = [Word(at, at + 1, sign) for at, sign in enumerate(heard)]
    spoken = Transcript("zh", [Utterance(words, "zh")], [])
    job = object.__new__(SpeechJob)
    job._options = SimpleNamespace(target=target)
    assert [each.text for each in job._in_target(spoken, pytest.fail, None).utterances] == [written]


def test_a_title_that_is_not_utf_8_does_no_harm():
    wav, title = encoded(np.zeros(RATE, np.float32)), b"INAM\4\0\0\0f\xfcr\0"
    chunks = wav[8:36] + b"LIST" + struct.pack("<I", 4 + len(title)) + b"INFO" + title + wav[36:]
    assert len(samples_of(b"RIFF" + struct.pack("<I", len(chunks)) + chunks, RATE)) == RATE
