"""Random texts. `FUZZED_TEXTS` in the environment asks for a longer run."""

import os
import random
import re

import pytest

from accel_pipelines import translate_texts
from accel_pipelines.translate.checks import faults, replies
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.protect import acronyms, bare_code, formulas, identifiers, spans
from accel_pipelines.translate.segment import sentences
from accel_pipelines.translate.sentence_translator import SentenceTranslator
from tests.fake import FakeModel

pytestmark = pytest.mark.version_independent
COUNT = int(os.environ.get("FUZZED_TEXTS", 1800))
PIECES = (
    """the to and river Stone We I B Dr. U.S. a) (iv) C. 1. 1.2 3,000 -5 10:30 pm STOP IT NOW cart
    99999999999999999999 İ ß ǅ ﬁ é e\u0301 я Да 田中 。 ไทย عربي ؟ । ٣ ² ½ Ⅷ 🎉 👨‍👩‍👧 🇩🇪 ♪ …""",
    r""". . . , ? ! : ; - -- --> > >> ' " « » „ ( ) [ ] ][ ]( { } {a} {{ }} %s % $ $$ \ \' \" \n
    \( \) \u00e9 \ud83d ` ``` ~~~ * ** _ # | & &amp; &#39; &#10; &#0; &#x110000; &nbsp; &lt; &nvlt;
    &x; < <b> </b> <br> <v A B> <c> </c> <00:00:01.500> {\k20} <!-- <pre> </pre> </s> <unk> >>de<<
    [1] X1X [a]: a.com http:// C:\ @a""",
)
WORDS, SIGNS = map(str.split, PIECES)
GAPS = [*" " * 12, *[""] * 6, "\n\n", "\r\n", "\n    ", "  ", *"\n\n\r\t\0\x1c\x85\xa0\xad"]
GAPS += "\u2003\u3000\u202f\u200b\u200f\ufeff\u2028"


def random_text(generator, last_code=0x10FFFF):
    pieces = []
    for _ in range(generator.choice([1, 2, 3, 5, 8, 13, 30])):
        anything = chr(generator.randint(0, generator.choice([0x7F, 0x3100, last_code])))
        kind = generator.choice([WORDS, WORDS, WORDS, SIGNS, SIGNS, [anything]])
        pieces += [generator.choice(kind), generator.choice(GAPS)]
    return "".join(pieces) * (40 if generator.random() < 0.003 else 1)


def test_the_shortcuts_in_the_search_for_spans_lose_none():
    generator, found = random.Random(0), 0
    plain = spans.finder(spans.RULES)
    for _ in range(COUNT):
        text = random_text(generator)
        text = generator.choice([text, text.encode("ascii", "ignore").decode(), text[:12]])
        ours = [span[:2] for span in spans._all_spans(text, 0, len(text))]
        assert ours == [span[:2] for span in plain(text, 0, len(text))], text
        found += len(ours)
    assert found > COUNT / 10


NEVER, ALWAYS = re.compile("(?!)"), re.compile("")
SHORTCUTS = [
    (acronyms, "_STARTS_WITH_A_WORD", NEVER),
    (bare_code, "_MAY_START_SOME", re.compile(r"\s*[a-z>]|(?s:.)*?(?:[A-Z]{4} |: [a-z])")),
    (formulas, "_MAY_HAVE_ONE", ALWAYS),
    (identifiers, "_MAY_HAVE_ONE", ALWAYS),
    (sentences, "_NO_LABEL", NEVER),
    (sentences, "_INNER_STOP", ALWAYS),
    (sentences, "_ENCLOSES", ALWAYS),
    (faults, "_BEYOND_LATIN", ALWAYS),
    (faults, "_MAY_BE_A_SYMBOL", ALWAYS),
    (faults, "_lacks_many_words", lambda *_: False),
    (replies, "_MAY_BE_DENSE", ALWAYS),
    (SentenceTranslator, "_surely_fits", lambda *_: False),
]


def test_the_shortcuts_for_plain_sentences_change_nothing(monkeypatch):
    generator = random.Random(0)
    texts = [random_text(generator, 0xD7FF) for _ in range(COUNT)]
    texts = [generator.choice([each, each.encode("ascii", "ignore").decode()]) for each in texts]

    def near(text):
        words = [each if generator.random() < 0.85 else "zz" for each in text.split()]
        return " ".join(words + words[-3:] * generator.choice([0, 0, 3]))

    def results():
        flags = []
        reasons = [[*faults.flag_reasons(source, own, "en")] for source, own in outputs]
        return [*translate_texts(FakeModel(), texts, on_flag=flags.append)], flags, reasons

    outputs = [(each, Output(near(each))) for each in texts]
    quick = results()
    for shortcut in SHORTCUTS:
        monkeypatch.setattr(*shortcut)
    assert results() == quick
    assert {"copy", "loop", "changed_symbol"} <= {each for own in quick[2] for each in own}


def test_the_shortcuts_in_the_search_for_loops_lose_none():
    generator, found = random.Random(0), 0
    for _ in range(COUNT):
        before, unit, after = (
            "".join(generator.choices("abcdefgя田", k=generator.randint(1, most)))
            for most in (30, generator.choice([12, 125]), 30)
        )
        text = before + unit * generator.randint(2, 4) + generator.choice(["", after])
        repeats = (
            each.search(f"{text} ") for each in (faults._SHORT_REPEATS, faults._LONG_REPEATS)
        )
        loops = any(repeats)
        assert faults._loops(text) == loops, text
        found += loops
    assert COUNT / 10 < found < COUNT * 0.9
