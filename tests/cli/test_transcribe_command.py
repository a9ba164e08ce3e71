"""`transcribe`, with the real whisper-tiny on speech from espeak-ng."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import webvtt

from accel_pipelines import pipeline
from accel_pipelines.cli.main import main
from accel_pipelines.engine.engine import Engine
from accel_pipelines.jobs.speech.recognizer import Recognizer, Segment
from tests.speech import RATE, SENTENCES, WHISPER, encoded, sounds, spoken


@pytest.fixture
def transcribe(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def transcribe(arguments, code=0, model=WHISPER):
        common = ["--model", model, "--precision", "int8", "--beams", "2", "--threads", "1"]
        assert main(["transcribe", *common, *arguments.split()]) == code, capfd.readouterr()
        return capfd.readouterr()

    return transcribe


@pytest.fixture
def answers(monkeypatch):
    """Puts a function of (seconds, language) in Whisper's place. Returns what it was asked."""

    def answers(function):
        asked = []

        def recognize(self, windows):
            asked.extend(own := [(len(samples) / RATE, language) for samples, language in windows])
            return [[Segment(0, each[0], *function(*each), None)] for each in own]

        monkeypatch.setattr(Recognizer, "recognize", recognize)
        return asked

    return answers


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


def test_a_sentence_over_two_cues_is_translated_whole(transcribe, answers, answer_with):
    texts = iter(["R&D says that we", "need <5 more days."])
    answers(lambda *_: (next(texts), "en"))
    asked = answer_with(lambda text: "")
    Path("a.wav").write_bytes(encoded(*sounds(40)))
    transcribe("a.wav -o a.jsonl --to de --translator google-t5/t5-small")
    assert "says that we need" in asked[0]
    [flag, *_] = (each for each in rows_of("a.jsonl.flags.jsonl") if each["output"] is not None)
    assert (flag["start"], flag["end"]) == (0, 40)
    assert [row["language"] for row in rows_of("a.jsonl")] == ["de", "de"]


def test_whisper_itself_translates_to_english(transcribe, monkeypatch):
    starts, generate = [], Engine.generate
    monkeypatch.setattr(Engine, "generate", lambda e, r: starts.extend(r.sources) or generate(e, r))
    Path("a.wav").write_bytes(encoded(spoken("Merci beaucoup, et à demain.", "fr")))
    assert "Merci" in transcribe("a.wav -o - --from fra").out
    transcribe("a.wav -o - --from fra --to en")
    french, transcribing, translating = 50265, 50359, 50358
    assert (starts[0][1:], starts[-1][1:]) == ([french, transcribing], [french, translating])


def test_a_window_in_another_language_is_read_again_and_flagged(transcribe, answers):
    def answer(seconds, language):
        return ("Yn dda.", "cy") if seconds < 20 and not language else ("It is all well.", "en")

    asked = answers(answer)
    Path("a.wav").write_bytes(encoded(*sounds(62)))
    transcribe("a.wav -o a.txt")
    assert [language for _, language in asked] == [None] * 3 + ["en"]
    assert Path("a.txt").read_text() == "It is all well.\n" * 3
    [flag] = rows_of("a.txt.flags.jsonl")
    assert (flag["reason"], flag["source"]) == ("other_language", "Yn dda.")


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
    assert "num_beams has changed" in transcribe("a.wav -o a.txt --beams 1", 4).err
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
    report = json.loads(transcribe("a.wav -o a.srt --from en --json", 0, whisper_of("english")).out)
    assert report["languages"] == ["en"] and report["audio_seconds"] == pytest.approx(5, abs=0.1)
    assert "Choose from: en" in transcribe("a.wav -o b.srt --from de", 2, whisper_of("english")).err


def test_a_fine_tune_with_an_old_generation_config(transcribe, whisper_of):
    file = shutil.copytree(whisper_of("turbo"), Path("old")) / "generation_config.json"
    newer = "lang_to_id", "task_to_id", "is_multilingual", "no_timestamps_token_id"
    file.write_text(
        json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k not in newer})
    )
    Path("a.wav").write_bytes(encoded(*sounds(2)))
    old, new = (
        transcribe("a.wav -o - --from de --to en", 0, m) for m in ("old", whisper_of("turbo"))
    )
    assert old.out == new.out and old.err.splitlines()[:-2] == new.err.splitlines()[:-2]
    assert "hardly translate" in old.err


def test_a_cut_file_whose_name_is_not_unicode(transcribe, answers):
    answers(lambda *_: ("Hello.", "en"))
    Path("in").mkdir()
    Path("in/caf\udce9.wav").write_bytes(encoded(*sounds(2))[:-999])
    assert json.loads(transcribe("in -o out --json", 3).out)["flags"] == {"damaged": 1}
    assert "Hello." in Path("out/caf\udce9.srt").read_text()


def test_a_file_that_goes_before_its_second_reading(transcribe, answers):
    def answer(seconds, language):
        Path("a.wav").unlink(missing_ok=True)
        return ("Da.", "cy") if seconds < 20 else ("It is all well.", "en")

    answers(answer)
    Path("a.wav").write_bytes(encoded(*sounds(35)))
    assert "changed while the job ran" in transcribe("a.wav -o a.txt", 3).err
    assert Path("a.txt").read_text() == "It is all well.\nDa.\n"


def test_a_segment_that_fills_its_window_is_flagged(transcribe, monkeypatch):
    monkeypatch.setattr("accel_pipelines.jobs.speech.recognizer._MOST_TOKENS", 5)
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
        "accel_pipelines.pipelines.speech_recognition.installed_version", lambda _: None
    )
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ValueError, match=r"\[speech\]"):
        pipe(b"RIFF")
