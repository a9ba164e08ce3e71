"""Sentences, spans and flags, with functions in the model's place."""

import random
import re

import pytest

from accel_pipelines import translate_texts
from accel_pipelines.translate.model import Output
from tests.cipher import enciphered
from tests.fake import FakeModel, FakePair

pytestmark = pytest.mark.version_independent
SPANS = [
    "https://example.com/A.B?c=d", "a.b@example.org", "{name}", "{{n}}", "%s", "%1$s", "%(x)d",
    "$VAR", "`a. B`", "[1]", "X1X", "🎉", "👨‍👩‍👧", "Łukasz", "</s>", '<img alt="A. B">', "田中",
    "\x1b[32m", "C:\\new\\table", "bit.ly/abc", "$(VAR)", "{user:{width}}",
    f'<img src="data:image/png;base64,{"A" * 3000}">',
]  # fmt: skip
WORDS = ["river", "Stone", "light,", "far.", "why?", '"Blue', 'sky."', "(so)", "7", "3.26", "-"]
GAPS = [" ", " ", " ", "  ", "\n\n", "\r\n\r\n", "\t", "\u2028", "\x85", " \x0c "]


def translated(pipe, text, **options):
    flags = []
    [output] = translate_texts(pipe, [text], on_flag=flags.append, **options)
    return output, [flag["reason"] for flag in flags]


def random_pieces(generator):
    count = generator.randint(1, 14)
    return [each for _ in range(count) for each in map(generator.choice, (WORDS * 3 + SPANS, GAPS))]


@pytest.mark.parametrize("split", [True, False])
def test_only_the_words_change(cipher, split):
    generator = random.Random(0)
    for _ in range(300):
        pieces = random_pieces(generator)
        expected = "".join(each if each in SPANS else enciphered(each) for each in pieces)
        assert translated(cipher, "".join(pieces), split=split)[0] == expected


def test_spans_survive_a_model_that_mangles_them(fake, answer_with):
    generator = random.Random(1)

    def mangled(sentence):
        words = sentence.split() * generator.choice([1, 1, 2])
        return " ".join(generator.sample(words, max(len(words) - generator.randint(0, 1), 1)))

    answer_with(mangled)
    for _ in range(200):
        pieces = [*random_pieces(generator), "%d <b>so <i>far %f</i> off</b> now"]
        output, _ = translated(fake, "".join(pieces))
        assert all(output.count(span) == pieces.count(span) for span in SPANS), output
        assert re.findall("</?[bi]>", output) == ["<b>", "<i>", "</i>", "</b>"]
        assert re.findall("%[sdf]", output) == ["%s"] * pieces.count("%s") + ["%d", "%f"]


def test_a_lost_placeholder_is_tried_in_another_way_and_then_gone_around(fake, answer_with):
    answer_with(lambda text: "Hallo." if "[" in text else text.replace("Hello", "Hallo"))
    assert translated(fake, "Hello {name}.") == ("Hallo {name}.", [])
    answer_with(lambda text: "Hallo")
    assert translated(fake, "Hello {name}.") == ("Hallo {name}.", ["last_resort"])


def test_a_copy_is_tried_in_another_way(fake, answer_with):
    answer_with(lambda text: text if "[" in text else text.replace("is not here", "fehlt hier"))
    assert translated(fake, "{name} is not here") == ("{name} fehlt hier", [])


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        (
            'He said, "Go home. It is late." We went.',
            ['He said, "Go home.', "It is late.", "We went."],
        ),
        ('"Why?" she asked. Mr. Li knew.', ['"Why?" she asked.', "Mr. Li knew."]),
        ("It`s so, that`s all", ["It's so, that's all"]),
        ("<Press any key>", ["[1] Press any key>"]),
        ("Note: DO NOT OPEN it at the BBC", ["Note: do not open it at the BBC"]),
        ("PLEASE CALL US TODAY, Jo", ["Please call us today, jo"]),
        ("No stop\nhere", ["No stop", "here"]),
        ("Type `a. B` now. Then wait.", ["Type [1] now.", "Then wait."]),
        ("- One thing\n2. Another", ["One thing", "Another"]),
        ("Go on. Go on. GO ON.", ["Go on."]),
        ("It\u2019s \u2018so\u2019\u00a0far", ["It\u2019s \u2018so\u2019\u00a0far"]),
        ("From 1\u20102 caf\u00e9 na\u00efve", ["From 1\u20132 caf\u00e9 naive"]),
        ("Add `%s' to group `%s' now", ["Add '[1]' to group '[2]' now"]),
        ("Say ``far'' and not ``near'' to `ls`", ["Say ''far'' and not ''near'' to [1]"]),
        ("Use `f(' ')` or `x'`, as in the users' `ls`", ["Use [1] or [2], as in the users' [3]"]),
    ],
    ids=range(15),
)
def test_what_the_model_is_asked(fake, answer_with, text, sentences):
    asked = answer_with(enciphered)
    translated(fake, text)
    assert asked == sentences


@pytest.mark.parametrize("text", ["", " \t", "007", "-3.5 %", "https://example.com", "?!…", "{a}"])
def test_text_without_words_passes_through(fake, answer_with, text):
    asked = answer_with(enciphered)
    assert translated(fake, text) == (text, []) and not asked


def test_the_target_script_decides_the_spacing(answer_with, monkeypatch):
    pipe = FakeModel(sources=("en", "zh"), targets=("zh", "en"))
    monkeypatch.setattr(FakePair, "can_read", lambda *_: True)
    answer_with(lambda text: "好。" if text.isascii() else "Good.")
    assert translated(pipe, "Go. Now.\nSo.", src_lang="en", tgt_lang="zh")[0] == "好。好。\n好。"
    assert translated(pipe, "走吧。现在。", src_lang="zh", tgt_lang="en")[0] == "Good. Good."


def test_the_glossary(cipher):
    terms = {"cart": "Korb", "Apple": None, "cart page": "Korbseite", "C++": None}
    text = "Cart, carts, the cart page, Apple, apple, C++"
    assert (
        translated(cipher, text, glossary=terms)[0]
        == "Korb, pnegf, gur Korbseite, Apple, nccyr, C++"
    )
    assert translated(cipher, "MY CART", glossary=terms)[0] == "ZL KORB"
    assert translated(cipher, "cart", glossary=terms)[0] == "Korb"
    sites = {"Amazon.com": "Amazon.de", "it's": "es ist", "to": "zu"}
    assert translated(cipher, "it\u2019s to Amazon.com", glossary=sites)[0] == "es ist zu Amazon.de"
    for term, text in ("cafe\u0301 bar", "café\xa0bar"), ("café\xa0bar", "cafe\u0301 bar"):
        assert translated(cipher, text, glossary={term: "Kneipe"})[0] == "Kneipe"


def test_a_script_that_the_model_cannot_read_is_flagged(cipher):
    for text in "今天天气很好。", "Καλημέρα σε όλους":
        assert translated(cipher, text) == (text, ["copy", "other_language"])
    assert translated(cipher, "Our customer 田中 asked for it")[1] == []


SOURCE = "The price rose by 3.26 percent to 1,250 euros at 3 pm on Monday."
GOOD = "Der Preis stieg am Montag um 15 Uhr um 3,26 Prozent auf 1.250 Euro."


@pytest.mark.parametrize(
    ("output", "reasons"),
    [
        (GOOD, []),
        (Output(GOOD, cut=True), ["length_limit"]),
        (Output(GOOD, has_unknown=True), ["unknown_token"]),
        (GOOD + " und so" * 4, ["loop"]),
        (GOOD + " wie die Bank sagte" * 3, ["loop"]),
        (" .", ["empty"]),
        (SOURCE.replace("The", "Der"), ["copy"]),
        ("3,26 auf 1250 um 3.", ["strange_length"]),
        (GOOD + re.sub(r"\d", "", f" {enciphered(SOURCE)} {SOURCE[::-1]}"), ["strange_length"]),
        (GOOD.replace("3,26", "3,62"), ["changed_number"]),
        (GOOD.replace("3,26", "26,3"), ["changed_number"]),
        (GOOD.replace("3,26", "3,026"), ["changed_number"]),
        (GOOD.replace("1.250 ", ""), ["changed_number"]),
    ],
    ids=range(13),
)
def test_planted_faults_are_flagged(fake, answer_with, output, reasons):
    answer_with(lambda _: output)
    assert translated(fake, SOURCE)[1] == reasons


def test_a_lost_sign_is_flagged(fake, answer_with):
    answer_with(lambda text: "Es sind 5 Grad" if "-5" in text else "Es sind minus 6 Grad")
    assert translated(fake, "It is -5 degrees")[1] == ["changed_number"]
    assert translated(fake, "It is -6 degrees")[1] == []
