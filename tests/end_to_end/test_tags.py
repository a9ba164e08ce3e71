"""A real model's attention puts tags on the right words."""

import re

import docx
import pytest

from accel_pipelines import pipeline, translate_file, translate_texts
from accel_pipelines.dropin.pipelines.translation import sentence_model
from accel_pipelines.translate.model import Query
from tests.formats.archives import run, word_document

MANY = (
    "<p>If the <b>children</b> have <i>not</i> eaten the <u>green <s>apples</s></u> by "
    "<em>Monday</em>, we will <a>sell</a> them."
)


def held(text):
    return {
        name: re.sub("<.*?>", "", own) for name, own in re.findall(r"<(\w+)>(?=(.*)</\1>)", text)
    }


def test_many_pairs_cost_the_sentence_nothing(translate, t5_small):
    output = translate("a.html", MANY).read_text()
    [plain] = translate_texts(t5_small, [re.sub("<.*?>", "", MANY)])
    assert re.sub("<.*?>", "", output) == plain
    assert held(output) == {
        "b": "Kinder", "i": "nicht", "u": "grünen Äpfel", "s": "Äpfel", "em": "Montag",
        "a": "verkaufen",
    }  # fmt: skip


def test_a_pair_at_a_sentences_start_moves_with_its_words(translate):
    text = "*Exports* have tripled since the trade agreement was signed."
    output = translate("a.md", f"{text} {text}").read_text()
    assert output.startswith("Seit") and output.count("*Export") == 2


def test_a_pair_over_two_sentences(translate):
    output = translate("a.md", "The house is **very old. The garden** is new.")
    assert output.read_text() == "Das Haus ist **sehr alt. Der Garten** ist neu."


@pytest.mark.version_independent
def test_guessed_tags_are_aligned_where_their_placeholders_fail(t5_small, answer_with):
    plain = "The old house is small."
    answer_with(lambda text: "Das alte Haus ist klein." if text == plain else "Nichts")
    [output] = translate_texts(
        t5_small, ["The <b>old</b> house is **small**."], on_flag=pytest.fail
    )
    assert output == "Das <b>alte</b> Haus ist **klein**."


@pytest.mark.version_independent
def test_a_model_that_tells_no_attention_gets_placeholders(tmp_path):
    pipe = pipeline("translation_en_to_de", "google-t5/t5-small", accelerator="none")
    assert sentence_model(pipe, {}).align([(Query("The house"), "Das Haus")]) == [[]]
    (tmp_path / "a.md").write_text("The house is **very old**.")
    translate_file(pipe, tmp_path / "a.md", tmp_path / "b.md", num_beams=1)
    assert (tmp_path / "b.md").read_text() == "Das Haus ist **sehr alt**."


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('<span class="dropcap">W</span>inter is cold.', '<span class="dropcap">D</span>er Winter'),
        ("<span>I</span> am at home.", "<span>I</span>ch bin"),
        ("<em>I</em> am at home.", "<em>Ich</em> bin"),
        ("<span>T</span><small>he house</small> is old.", "<span>D</span><small>as Haus</small> i"),
        ("<span>H</span><small>ouses</small> are old.", "<span>D</span><small>ie Häuser</small>"),
    ],
)
def test_a_drop_cap_stays_one_letter(source, expected, translate):
    assert translate("a.html", f"<p>{source}").read_text().startswith(f"<p>{expected}")


def test_a_drop_cap_in_word(translate, tmp_path):
    word_document(tmp_path / "a.docx", [run("W", '<w:sz w:val="90"/>') + run("inter is cold.")])
    runs = docx.Document(translate("a.docx", num_beams=1)).paragraphs[1].runs
    assert [(each.text, bool(each.font.size)) for each in runs] == [
        ("D", True), ("er Winter ist kalt.", False),
    ]  # fmt: skip
