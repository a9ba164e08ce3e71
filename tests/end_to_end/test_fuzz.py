"""No text ends a job, or troubles a real tokenizer."""

import json
import random
import re

import pytest

from accel_pipelines import translate_file, translate_texts
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from tests.cipher import enciphered
from tests.translate.test_fuzz import COUNT, random_text

pytestmark = pytest.mark.version_independent


@pytest.fixture
def erratic(t5_small, monkeypatch):
    """Its tokenizer must take each sentence, and its answers are often nonsense."""

    def answer(sentence):
        generator = random.Random(sentence)
        if generator.random() < 0.7:
            return enciphered(sentence)
        return generator.choice(["", sentence * 2, random_text(generator, 0xD7FF)])

    def translate(model, queries):
        model._encode(sentences := [each.text for each in queries])
        return [Output(answer(each)) for each in sentences]

    monkeypatch.setattr(SentenceModel, "translate", translate)
    return t5_small


@pytest.mark.parametrize("language", ["en", "de", "fr", "ru", "ja", "ar"])
def test_any_text_is_translated(erratic, monkeypatch, language):
    start = SentenceModel.__init__

    def start_in_language(model, *arguments):
        start(model, *arguments)
        model.source = language

    monkeypatch.setattr(SentenceModel, "__init__", start_in_language)
    generator, flags = random.Random(language), []
    texts = [random_text(generator) for _ in range(COUNT // 6)]
    options = {"glossary": {"cart": "Korb"}, "split": language != "ar", "on_flag": flags.append}
    outputs = list(translate_texts(erratic, texts, **options))
    flagged = {flag["index"] for flag in flags}
    for index, (text, output) in enumerate(zip(texts, outputs, strict=True)):
        assert output or index in flagged or not text, ascii(text)


def test_a_text_file_keeps_its_count_of_lines(erratic, tmp_path):
    generator = random.Random(0)
    text = "Go\n" * 5 + "\n".join(random_text(generator, 0xD7FF) for _ in range(COUNT // 10))
    (tmp_path / "a.txt").write_bytes(text.encode())
    translate_file(erratic, tmp_path / "a.txt", tmp_path / "b.txt")
    assert (tmp_path / "b.txt").read_bytes().count(b"\n") == text.count("\n")


def test_any_string_in_json_is_translated(erratic, tmp_path):
    generator = random.Random(1)
    texts = [random_text(generator, 0xDFFF) for _ in range(COUNT // 10)]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"a": text}) + "\n" for text in texts))
    translate_file(erratic, tmp_path / "a.jsonl", tmp_path / "b.jsonl", columns="a", skip_bad=True)
    rows = list(map(json.loads, (tmp_path / "b.jsonl").read_bytes().splitlines()))
    assert [row["a"] for row in rows] == json.loads(json.dumps(texts))


@pytest.mark.parametrize(("suffix", "comma"), [("srt", ","), ("vtt", ".")])
def test_any_cues_keep_their_times_and_have_text(erratic, tmp_path, suffix, comma):
    generator, heads, cues, lines = random.Random(suffix), [], [], ["Go"]
    for number in range(1, COUNT // 5 + 1):
        start, end = (
            f"{n // 3600:02}:{n // 60 % 60:02}:{n % 60:02}{comma}000" for n in (number, number + 1)
        )
        new = [re.sub("[\r\n]", " ", random_text(generator, 0xD7FF)) for _ in range(2)]
        new = [
            line if line.strip() and number > 5 and not line[0].isdigit() else "Go" for line in new
        ]
        lines = generator.choice([new, new[:1], [lines[-1], new[0]], [f"{lines[-1]} {new[0]}"]])
        heads.append(f"{number}\n{start} --> {end}\n")
        cues.append(heads[-1] + "".join(f"{line}\n" for line in lines))
    source, target = tmp_path / f"a.{suffix}", tmp_path / f"b.{suffix}"
    source.write_bytes(("WEBVTT\n\n" * (suffix == "vtt") + "\n".join(cues)).encode())
    assert translate_file(erratic, source, target).rows == len(cues)
    written = target.read_bytes().decode().split("\n\n")[suffix == "vtt" :]
    for head, cue in zip(heads, written, strict=True):
        assert cue.startswith(head) and cue[len(head) :].strip("\n")
        assert suffix == "srt" or "-->" not in cue[len(head) :]
