"""The rules for text, with a real model's answers and tokens."""

import threading

import pytest
from transformers import LogitsProcessorList

from accel_pipelines import translate_texts
from accel_pipelines.languages import defaults
from accel_pipelines.languages.defaults import Candidate
from accel_pipelines.translate.batching import executors
from accel_pipelines.translate.on_engine import sentence_model
from tests.cipher import enciphered
from tests.translate.test_markup import reasons, translated
from tests.translate.test_overlapping import TEXTS

pytestmark = pytest.mark.version_independent


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We need a plan B\u00a0. It is late.", "Wir brauchen einen Plan B . Es ist spät."),
        ("<v First Speaker>Good morning.", "<v First Speaker>Guten Morgen."),
        (
            "<button disabled autofocus>Save</button>",
            "<button disabled autofocus>Speichern</button>",
        ),
        (
            "See [the website][site] for more.",
            "Weitere Informationen finden Sie auf der [Website][site].",
        ),
        ("The answer is $42$.", "Die Antwort lautet $42$."),
        ("C. Chair", "C. Vorsitz"),
        ("We drove from Austria to Italy.", "Wir fuhren von Österreich nach Italien."),
    ],
    ids=range(7),
)
def test_with_the_real_model(t5_small, text, expected):
    assert translated(t5_small, text) == expected


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("It&apos;s late and we don&#39;t have a key.", "It's late and we don't have a key."),
        ("I don\\'t know.", "I don't know."),
        (
            "The train to the\ncoast was late, and\nwe ran.",
            "The train to the coast was late, and we ran.",
        ),
    ],
    ids=range(3),
)
def test_the_real_model_gives_what_the_plain_sentence_gives(t5_small, text, plain):
    assert translated(t5_small, text) == t5_small(plain)[0]["translation_text"]


@pytest.mark.parametrize(
    "text", ["Доставка опоздала.", "привет", "Thank you for it all. Да, очень.", "Muchas gracias."]
)
def test_a_text_in_another_language_is_flagged(t5_small, text):
    assert reasons(t5_small, text).count("copy") == 1


def test_a_sentence_in_a_phrases_place_is_flagged(t5_small):
    assert reasons(t5_small, "Terrible hotel") == reasons(t5_small, "Perfect stay") != []
    fine = "Speed limit", "Log out", "Thank you very much", "Hotel Adlon", "e-mail", "Use `да` now"
    for text in fine:
        assert reasons(t5_small, text) == []


@pytest.mark.parametrize("unit", ["and so on, ", "river ", "abc", "{a} b "])
def test_a_long_sentence_is_split_and_never_cut(t5_small, answer_with, unit):
    asked = answer_with(str)
    output = translated(t5_small, unit * 2000, split=False)
    assert (output if " " in unit else output.replace(" ", "")) == unit * 2000
    assert max(map(len, t5_small.tokenizer(asked).input_ids)) <= 512
    assert unit != "and so on, " or all(each.endswith(",") for each in asked)


@pytest.mark.filterwarnings("ignore:Some translations are doubtful")
def test_a_translation_into_traditional_chinese_is_converted(monkeypatch, folder_of):
    models = {("en", "zh"): [Candidate(folder_of("m2m100"), 50)]}
    monkeypatch.setattr(defaults, "candidates", lambda: models)
    monkeypatch.setattr(sentence_model, "text_of", lambda *_: "48 个房间")
    monkeypatch.setattr(sentence_model, "is_cut", lambda *_: False)
    found = translate_texts(None, ["far"], src_lang="en", tgt_lang="zh,zh-TW")
    assert list(found) == [{"zh": "48 个房间", "zh-TW": "48 個房間"}]


def test_a_callers_processor_meets_one_batch_at_a_time(t5_small, answer_with, monkeypatch):
    monkeypatch.setattr(executors, "_FIRST_CHARACTERS", 100)
    threads = set()
    answer_with(lambda text: threads.add(threading.current_thread()) or enciphered(text))
    processors = LogitsProcessorList([lambda tokens, scores: scores])
    assert len(list(translate_texts(t5_small, TEXTS, logits_processor=processors))) == len(TEXTS)
    assert threads == {threading.current_thread()}
