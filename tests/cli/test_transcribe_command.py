"""`transcribe`, with the real whisper-tiny on speech from espeak-ng."""

import json
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import torch
import webvtt

from accel_pipelines import import_memory, pipeline, transcribe_file
from accel_pipelines.cli.main import main
from accel_pipelines.engine.engine import Engine
from accel_pipelines.languages import defaults
from accel_pipelines.speech.recognizer import Recognizer
from accel_pipelines.speech.segments import Segment
from tests.fake import FakeModel
from tests.speech import RATE, SENTENCES, WHISPER, encoded, sounds, spoken


@pytest.fixture
def transcribe(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def transcribe(arguments, code=0, model=WHISPER):
        common = ["--model", model, "--precision", "int8", "--beams", "2", "--threads", "1"]
        common += ["--no-vad"] * transcribe.is_without_speech
        assert main(["transcribe", *common, *arguments.split()]) == code, capfd.readouterr()
        return capfd.readouterr()

    transcribe.is_without_speech = False
    return transcribe


@pytest.fixture
def answers(monkeypatch, transcribe):
    """Puts a function of (seconds, language) in Whisper's place. Returns what it was asked."""

    def answers(function):
        asked, transcribe.is_without_speech = [], True

        def recognize(self, windows):
            asked.extend(own := [(len(samples) / RATE, language) for samples, language in windows])
            return [[segment(each[0], *function(*each))] for each in own]

        monkeypatch.setattr(Recognizer, "recognize", recognize)
        return asked

    return answers


def segment(seconds, text, language, language_probability=1.0):
    return Segment(0, seconds, text, language, None, (), language_probability)


def silence(seconds):
    return np.zeros(seconds * RATE, np.float32)


def rows_of(name):
    return list(map(json.loads, Path(name).read_text().splitlines()))


def test_a_video_becomes_subtitles_at_the_right_times(transcribe):
    first, second = spoken(SENTENCES[1]), spoken(SENTENCES[3])
    sound = np.concatenate([first, silence(40), second, silence(1)])
    Path("talk.mkv").write_bytes(encoded(sound, "matroska", "flac", delay=2, video=True))
    assert "to talk.srt" in transcribe("talk.mkv -o talk.srt").out
    one, other = webvtt.from_srt("talk.srt")
    assert "tomorrow morning" in one.text and "the river" in other.text.replace("\n", " ")
    assert (one.start_in_seconds, other.start_in_seconds) == (2, int(42 + len(first) / RATE))
    [flag] = rows_of("talk.srt.flags.jsonl")
    assert flag["reason"] == "no_speech" and flag["end"] - flag["start"] > 39
    assert "--overwrite" in transcribe("talk.mkv -o talk.srt", 2).err


def test_silence_noise_and_tones_give_no_text(transcribe):
    Path("in").mkdir()
    noise = np.random.default_rng(0).normal(0, 0.05, 12 * RATE).astype(np.float32)
    notes = np.repeat([262, 330, 392, 523, 440, 349, 294, 392] * 3, RATE // 2)
    tune = np.sin(np.cumsum(notes) * 2 * np.pi / RATE).astype(np.float32) / 4
    for name, sound in {"a": silence(9), "b": noise, "c": tune, "d": noise / 30}.items():
        Path(f"in/{name}.wav").write_bytes(encoded(sound))
    report = json.loads(transcribe("in -o out --format text --json").out)
    assert [Path(name).read_text() for name in report["outputs"]] == [""] * 4
    assert list(report["flags"]) == ["no_speech"] and len(report["flag_files"]) == 4


def test_bad_files_do_not_end_a_folders_job(transcribe):
    Path("in/deep").mkdir(parents=True)
    good = encoded(np.concatenate([spoken(SENTENCES[1]), silence(3)]))
    files = {
        "a.wav": b"", "b.mp4": encoded(None, "mp4", video=True), "c.wav": good[:-200_000],
        "deep/d.WAV": good, "deep/d.flac": encoded(spoken(SENTENCES[3]), "flac", "flac"),
        "notes.txt": b"Hello",
    }  # fmt: skip
    for name, content in files.items():
        Path("in", name).write_bytes(content)
    printed = transcribe("in -o in --format jsonl --json", 3)
    report = json.loads(printed.out)
    assert report["outputs"] == ["in/c.jsonl", "in/deep/d.WAV.jsonl", "in/deep/d.flac.jsonl"]
    assert report["languages"] == ["en"] * 3 and report["passed_over"] == ["in/notes.txt"]
    assert "tomorrow morning" in rows_of("in/c.jsonl")[0]["text"]
    assert rows_of("in/c.jsonl.flags.jsonl")[0]["reason"] == "damaged"
    for cause in "a.wav is empty", "b.mp4 has no audio track", "c.wav is cut short":
        assert cause in printed.err
    assert len(report["problems"]) == 3 and not Path("in.partial").exists()


def test_the_cues_are_translated(transcribe):
    Path("a.wav").write_bytes(encoded(spoken(SENTENCES[3])))
    printed = transcribe("a.wav -o - --format vtt --to de --translator google-t5/t5-small")
    assert printed.out.startswith("WEBVTT") and "Haus" in printed.out


def test_a_sentence_over_two_windows_is_translated_whole(transcribe, answers, answer_with):
    texts = iter(["R&D says that we need", "5 more days."])
    answers(lambda *_: (next(texts), "en"))
    asked = answer_with(lambda text: "")
    Path("a.wav").write_bytes(encoded(*sounds(40)))
    transcribe("a.wav -o a.jsonl --to de --translator google-t5/t5-small")
    assert asked == ["R&D says that we need 5 more days."]
    [flag] = rows_of("a.jsonl.flags.jsonl")
    assert (flag["start"], flag["end"], flag["reason"]) == (0, 40, "empty")
    assert [(row["language"], row["text"]) for row in rows_of("a.jsonl")] == [("de", asked[0])]


def test_peoples_entries_serve_a_transcripts_sentences(transcribe, answers, fake, monkeypatch):
    answers(lambda *_: ("We go. It is late.", "en"))
    Path("a.wav").write_bytes(encoded(*sounds(8)))
    Path("a.csv").write_text("en,de\nWe go.,Wir gehen.\n")
    import_memory("m.tm", "a.csv")
    expected = ["Wir", "gehen.", "Vg", "vf", "yngr."]

    monkeypatch.setattr("accel_pipelines.providers.opening.NamedModel", lambda *_: fake)
    printed = transcribe("a.wav -o - --from en --to de --translator fake --memory m.tm")
    assert printed.out.split() == expected
    assert "--translator" in transcribe("a.wav -o - --memory m.tm", code=2).err

    pipe = pipeline("automatic-speech-recognition", WHISPER)
    options = {"memory": "m.tm", "vad": False}
    transcribe_file(pipe, "a.wav", "a.txt", tgt_lang="de", translator=fake, **options)
    assert Path("a.txt").read_text().split() == expected
    with pytest.raises(ValueError, match="translator"):
        transcribe_file(pipe, "a.wav", "b.txt", **options)


@pytest.mark.usefixtures("new_transformers")
def test_a_quality_chooses_the_translator_and_the_job_keeps_it(transcribe, answers, monkeypatch):
    def model_named(name, keywords):
        opened.append(name)
        return FakeModel(settings={"name": name})

    opened, index = [], "IndexTeam/Index-Translate-2B"
    monkeypatch.setattr("accel_pipelines.providers.defaults.NamedModel", model_named)
    answers(lambda *_: ("We go.", "en"))
    Path("a.wav").write_bytes(encoded(*sounds(8)))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("accel_pipelines.speech.job._write", lambda *_: 1 / 0)
        transcribe("a.wav -o a.txt --to de --quality best")
    refusal = transcribe("a.wav -o a.txt --to de --quality standard", 4).err
    assert "--quality has changed from 'best' to 'standard'" in refusal
    reordered = dict(reversed(defaults._best_translators().items()))
    monkeypatch.setattr(defaults, "_best_translators", lambda: reordered)
    assert index in transcribe("a.wav -o a.txt --to de --quality best").err
    assert Path("a.txt").read_text() == "Jr tb.\n" and opened == [index, index]

    pipe = pipeline("automatic-speech-recognition", WHISPER)
    transcribe_file(pipe, "a.wav", "b.txt", tgt_lang="de", quality="standard", vad=False)
    assert Path("b.txt").read_text() == "Jr tb.\n" and opened[2:] == ["Helsinki-NLP/opus-mt-en-de"]


def test_a_translation_too_long_to_read_is_flagged(transcribe, answers, answer_with):
    answers(lambda *_: ("We met at the bridge last night, and talked.", "en"))
    answer_with(
        lambda text: "Wir trafen uns gestern Abend an der Brücke und unterhielten uns. " * 2
    )
    Path("a.wav").write_bytes(encoded(*sounds(2)))
    transcribe("a.wav -o a.srt --to de --translator google-t5/t5-small")
    assert max(len(line) for cue in webvtt.from_srt("a.srt") for line in cue.lines) <= 42
    assert "too_fast" in [each["reason"] for each in rows_of("a.srt.flags.jsonl")]


def test_whisper_itself_translates_to_english(transcribe, monkeypatch):
    starts, generate = [], Engine.generate
    monkeypatch.setattr(Engine, "generate", lambda e, r: starts.extend(r.sources) or generate(e, r))
    Path("a.wav").write_bytes(encoded(spoken("Merci beaucoup, et à demain.", "fr")))
    assert "Merci" in transcribe("a.wav -o - --from fra").out
    transcribe("a.wav -o - --from fra --to en")
    french, transcribing, translating = 50265, 50359, 50358
    assert (starts[0][1:], starts[-1][1:]) == ([french, transcribing], [french, translating])


def test_a_window_of_an_unclear_language_is_read_again_and_flagged(transcribe, answers):
    def answer(seconds, language):
        return ("Yn dda.", "cy", 0.5) if seconds < 8 and not language else ("All is well.", "en")

    asked = answers(answer)
    Path("a.wav").write_bytes(encoded(np.concatenate([*sounds(28), silence(1), *sounds(4)])))
    transcribe("a.wav -o a.txt")
    assert [language for _, language in asked] == [None, None, "en"]
    assert Path("a.txt").read_text() == "All is well.\n" * 2
    [flag] = rows_of("a.txt.flags.jsonl")
    assert (flag["reason"], flag["source"]) == ("other_language", "Yn dda.")


def test_each_stretch_is_written_in_its_own_language(transcribe):
    french = "Bonjour à tous, je suis très content de vous voir aujourd'hui dans notre maison."
    phrases = [*map(spoken, SENTENCES * 2), *[spoken(french, "fr")] * 3]
    Path("a.wav").write_bytes(
        encoded(np.concatenate([x for p in phrases for x in (p, silence(1))]))
    )
    transcribe("a.wav -o a.jsonl")
    turn = sum(len(each) / RATE + 1 for each in phrases[:8])
    rows = rows_of("a.jsonl")
    assert {(row["start"] > turn - 0.5, row["language"]) for row in rows} == {(0, "en"), (1, "fr")}
    text = " ".join(row["text"] for row in rows)
    assert text.count("Bonjour") == 3 and text.count("river") == 2


def test_another_language_within_one_window(transcribe):
    french = spoken("Bonjour à tous, je suis très content de vous voir dans notre maison.", "fr")
    phrases = [spoken(SENTENCES[1]), spoken(SENTENCES[2]), french, spoken(SENTENCES[1])]
    Path("a.wav").write_bytes(encoded(np.concatenate([np.r_[x, silence(1)] for x in phrases])))
    transcribe("a.wav -o a.jsonl")
    assert [row["language"] for row in rows_of("a.jsonl")][-3:] == ["en", "fr", "en"]


def test_surround_sound_is_heard_from_its_centre(transcribe):
    import av

    voice = spoken(SENTENCES[1])
    sound = np.random.default_rng(0).normal(0, 0.1, (len(voice), 6))
    sound[:, 2] = voice
    with av.open("a.flac", "w") as file:
        stream = file.add_stream("flac", RATE, layout="5.1")
        frame = av.AudioFrame.from_ndarray(sound.reshape(1, -1).astype(np.float32), "flt", "5.1")
        frame.sample_rate = RATE
        file.mux(stream.encode(frame) + stream.encode())
    assert "tomorrow morning" in transcribe("a.flac -o - --from en").out


def test_cues_start_with_their_words_and_span_no_pause_or_tone(transcribe):
    tone = np.sin(np.arange(12 * RATE) * 0.17).astype(np.float32) / 4
    parts = [tone, spoken(SENTENCES[1]), silence(6), spoken(SENTENCES[2]) / 60, silence(8)]
    parts += [spoken(SENTENCES[3]), tone]
    edges = np.cumsum(list(map(len, parts))) / RATE
    Path("a.wav").write_bytes(encoded(np.concatenate(parts)))
    transcribe("a.wav -o a.jsonl")
    rows = rows_of("a.jsonl")
    assert [row["start"] for row in rows] == pytest.approx(edges[0:6:2], abs=0.3)
    assert [row["end"] for row in rows] == pytest.approx(edges[1:6:2] - 0.3, abs=0.4)
    assert "computer" in rows[1]["text"]
    for row in rows:
        assert [word["text"] for word in row["words"]] == row["text"].split()
        assert 0.4 < np.mean([word["probability"] for word in row["words"]]) <= 1


def music(seconds, level):
    """Chords with overtones, which change twice a second."""
    notes = np.random.default_rng(0).choice([262, 330, 392, 440, 523], (3, 2 * seconds))
    phases = np.cumsum(notes.repeat(RATE // 2, 1), 1) * 2 * np.pi / RATE
    sound = sum(np.sin(n * phases).sum(0) / n for n in range(1, 9))
    return (sound * level / sound.std()).astype(np.float32)


def test_speech_under_louder_music_is_not_lost(transcribe):
    voice = spoken(SENTENCES[1]) / 4
    for name, times in ("a", 3.2), ("b", 5.6):  # 10 and 15 dB louder
        sound = music(9, times * voice.std())
        sound[3 * RATE :][: len(voice)] += voice
        Path(f"{name}.wav").write_bytes(encoded(np.r_[sound, spoken(SENTENCES[3])]))
    transcribe("a.wav b.wav -o out/ --format jsonl --from en")
    first = rows_of("out/a.jsonl")[0]
    assert "call me back" in first["text"] and first["start"] == pytest.approx(3, abs=0.3)
    known = (row for file in Path("out").glob("b.*") for row in rows_of(file))
    assert min(row["start"] for row in known) == pytest.approx(3, abs=0.5)  # words, or a flag


def test_without_the_detector_a_cue_does_not_start_in_the_music(transcribe):
    voice = spoken(SENTENCES[1])
    Path("a.wav").write_bytes(encoded(np.r_[music(4, voice.std()), voice]))
    transcribe("a.wav -o a.jsonl --from en --no-vad")
    assert rows_of("a.jsonl")[0]["start"] == pytest.approx(4, abs=0.2)


def write_stereo(name, left, right):
    sound = np.zeros((max(len(left), len(right)), 2))
    sound[: len(left), 0], sound[: len(right), 1] = left, right
    with wave.open(name, "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes((sound * 30000).astype("<i2").tobytes())


def test_channels_that_cancel_or_differ(transcribe):
    one, other = spoken(SENTENCES[1]), spoken(SENTENCES[3], "en-gb")
    write_stereo("opposite.wav", one, -one)
    write_stereo("both.wav", one, other)
    write_stereo("wide.wav", one, np.roll(one, 60) * 0.7)
    write_stereo("late.wav", one, np.r_[np.zeros(RATE // 5), one * 0.7])
    write_stereo("partly.wav", np.r_[one, other], np.r_[-one, other])
    transcribe("opposite.wav both.wav wide.wav late.wav partly.wav -o out --format jsonl")
    text = " ".join(row["text"] for row in rows_of("out/partly.jsonl"))
    assert "tomorrow morning" in text and "river" in text
    for name in "opposite", "wide", "late":
        [row] = rows_of(f"out/{name}.jsonl")
        assert "tomorrow morning" in row["text"] and "channel" not in row
    texts = {row["channel"]: row["text"] for row in rows_of("out/both.jsonl")}
    assert "tomorrow morning" in texts[1] and "river" in texts[2]
    assert transcribe("both.wav -o - --channels 2").out == texts[2] + "\n"
    assert "has no channel 3" in transcribe("both.wav -o - --channels 3", 2).err


def test_a_voice_that_leaks_into_the_other_channel_is_written_once(transcribe):
    one, other = spoken(SENTENCES[1]), spoken(SENTENCES[3])
    left, right = np.r_[one, silence(1), 0 * other], np.r_[0 * one, silence(1), other]
    write_stereo("a.wav", left + np.roll(right, 960) / 12, right + np.roll(left, 960) / 12)
    transcribe("a.wav -o a.jsonl")
    assert [row["channel"] for row in rows_of("a.jsonl")] == [1, 2]


def test_from_python_with_names_to_spell(transcribe, monkeypatch):
    pipe, threads = pipeline("automatic-speech-recognition", WHISPER), torch.get_num_threads()
    Path("a.wav").write_bytes(encoded(spoken("Please call Katherine tomorrow morning.")))
    for options in {"glossary": {"Kathryn": None}}, {"prompt": "Thanks, Kathryn."}:
        transcribe_file(pipe, "a.wav", "a.txt", overwrite=True, progress=False, **options)
        assert "Kathryn" in Path("a.txt").read_text()
    assert torch.get_num_threads() == threads and "silero_vad" not in sys.modules
    with pytest.raises(ValueError, match=r"prompt has 3.. tokens, and Whisper takes 220"):
        transcribe_file(pipe, "a.wav", "b.txt", prompt="a b c " * 100)
    with pytest.raises(TypeError, match="needs a Whisper"):
        transcribe_file(WHISPER, "a.wav", "b.txt")


def test_a_stopped_job_carries_on(transcribe, answers):
    def answer(seconds, language):
        if len(asked) > 6 and is_first_run:
            raise KeyboardInterrupt
        return f"It took {seconds} seconds.", "en"

    asked, is_first_run = answers(answer), True
    Path("a.wav").write_bytes(encoded(*sounds(200)))
    transcribe("a.wav -o a.txt", 130)
    done, is_first_run = asked[:6], False
    assert not Path("a.txt").exists()
    assert "--beams has changed" in transcribe("a.wav -o a.txt --beams 1", 4).err
    asked.clear()
    report = json.loads(transcribe("a.wav -o a.txt --json").out)
    assert report["resumed_seconds"] == pytest.approx(sum(seconds for seconds, _ in done))
    assert Path("a.txt").read_text() == "".join(f"It took {s} seconds.\n" for s, _ in done + asked)
    assert not Path("a.txt.partial").exists()


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("empty.wav -o a.srt", "empty.wav is empty"),
        ("a.wav -o a.docx", "must end in one of"),
        ("a.wav -o a.wav --format srt --overwrite", "never overwritten"),
        ("- -o a.srt", "must be a file"),
        ("a.wav -o a.srt --to de", "needs --translator"),
        ("a.wav -o a.srt --translator google-t5/t5-small", "needs --to"),
        ("a.wav -o a.srt --quality best", "--quality needs --to"),
        ("a.wav -o a.srt --to de --quality best --translator any", "none may be named"),
        ("a.wav -o a.srt --to qu --quality best", "no model for en to qu"),
        ("a.wav empty.wav -o a.srt", "must be a folder"),
        ("a.wav -o a.srt --channels left", "auto, mix, each or a number"),
        ("a.wav -o a.srt --from xx", "Choose from"),
        ("a.wav -o a.srt --model google-t5/t5-small", "needs a Whisper"),
    ],
)
def test_a_wrong_call_says_why(transcribe, arguments, message):
    Path("a.wav").write_bytes(encoded(silence(1)))
    Path("empty.wav").touch()
    assert message in transcribe(arguments, 2).err
    assert sorted(each.name for each in Path().iterdir()) == ["a.wav", "empty.wav"]


def test_an_english_only_model(transcribe, whisper_of):
    Path("a.wav").write_bytes(encoded(*sounds(5)))
    report = json.loads(
        transcribe("a.wav -o a.srt --from en --no-vad --json", 0, whisper_of("english")).out
    )
    assert report["languages"] == ["en"] and report["audio_seconds"] == pytest.approx(5, abs=0.1)
    assert "Choose from: en" in transcribe("a.wav -o b.srt --from de", 2, whisper_of("english")).err


def test_a_fine_tune_with_an_old_generation_config(transcribe, whisper_of):
    file = shutil.copytree(whisper_of("turbo"), Path("old")) / "generation_config.json"
    newer = (
        "lang_to_id",
        "task_to_id",
        "is_multilingual",
        "no_timestamps_token_id",
        "alignment_heads",
    )
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k not in newer})
    )
    Path("a.wav").write_bytes(encoded(*sounds(2)))
    old, new = (
        transcribe("a.wav -o - --from de --no-vad", 0, m) for m in ("old", whisper_of("turbo"))
    )
    assert old.out == new.out and old.err.splitlines()[:-2] == new.err.splitlines()[:-2]
    assert "with --translator" in transcribe("a.wav -o - --to en", 2, "old").err


def test_a_cut_file_whose_name_is_not_unicode(transcribe, answers):
    answers(lambda *_: ("Hello.", "en"))
    Path("in").mkdir()
    Path("in/caf\udce9.wav").write_bytes(encoded(*sounds(2))[:-999])
    assert json.loads(transcribe("in -o out --json", 3).out)["flags"] == {"damaged": 1}
    assert "Hello." in Path("out/caf\udce9.srt").read_text()


def test_a_segment_that_fills_its_window_is_flagged(transcribe, monkeypatch):
    monkeypatch.setattr("accel_pipelines.speech.recognizer._MOST_TOKENS", 5)
    Path("a.wav").write_bytes(encoded(spoken(SENTENCES[1])))
    assert json.loads(transcribe("a.wav -o a.txt --json").out)["flags"] == {"length_limit": 1}


def test_it_passes_on_no_advice_from_transformers(tmp_path):
    (file := tmp_path / "a.wav").write_bytes(encoded(spoken(SENTENCES[0]), "wav"))
    command = ["transcribe", file, "-o", "-", "--model", WHISPER, "--precision", "int8"]
    done = subprocess.run(
        [sys.executable, "-m", "accel_pipelines", *command], capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout and "[transformers]" not in done.stderr


def test_without_a_way_to_read_audio_the_pipeline_names_the_extra(monkeypatch):
    pipe = pipeline("automatic-speech-recognition", WHISPER, precision="int8")
    monkeypatch.setitem(sys.modules, "av", None)
    monkeypatch.setattr(
        "accel_pipelines.dropin.pipelines.speech_recognition.installed_version", lambda _: None
    )
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ValueError, match=r"\[speech\]"):
        pipe(b"RIFF")
