"""`translate_texts` on a real model."""

import re
from pathlib import Path

import datasets
import pandas
import pytest

from accel_pipelines import build_shortlist, pipeline, translate_texts
from accel_pipelines.dropin.pipelines.translation import sentence_model
from accel_pipelines.translate.model import Output, Query
from tests import shipped, tiny

STRINGS = Path(__file__).parents[2] / "benchmarks" / "interface_strings.txt"


def translated(pipe, *texts, **options):
    flags = []
    return list(translate_texts(pipe, texts, on_flag=flags.append, **options)), flags


def test_a_paragraph_is_its_sentences(t5_small):
    sentences = ["The train left at noon.", "Dr. Smith was late.", "Will he come tomorrow?"]
    one, two, three = (each["translation_text"] for each in t5_small(sentences))
    outputs, flags = translated(t5_small, " {}  {}\r\n\n{} ".format(*sentences))
    assert (outputs, flags) == ([f" {one}  {two}\r\n\n{three} "], [])


def test_capitals_quotes_and_the_glossary(t5_small):
    texts = [
        "GOOD MORNING, {name}",
        "It\u2019s a “good” day",
        "I like the Garden app and my basket.",
    ]
    outputs, flags = translated(t5_small, *texts, glossary={"Garden": None, "basket": "Warenkorb"})
    assert outputs[0] == "GUTEN MORGEN, {name}"
    assert "ist ein" in outputs[1] and "Garden" in outputs[2] and "Warenkorb" in outputs[2]
    assert not flags


@pytest.mark.version_independent
def test_every_span_of_the_interface_strings_survives(t5_small):
    marked = STRINGS.read_text(encoding="utf-8").splitlines()
    outputs, flags = translated(t5_small, *(re.sub("[⟦⟧]", "", each) for each in marked))
    for source, output in zip(marked, outputs, strict=True):
        for span in (spans := re.findall("⟦(.*?)⟧", source)):
            assert output.count(span) >= spans.count(span), output
    assert len({flag["index"] for flag in flags if flag["reason"] == "last_resort"}) <= 10


def test_a_capital_that_the_model_cannot_write_is_restored(t5_small):
    pairs = {
        "The public knows.": "Die Öffentlichkeit weiß das.",
        "The doctors need oil.": "Die Ärzte brauchen Öl.",
        "Open the door.": "Öffnen Sie die Tür.",
        "I like apples.": "Ich mag Äpfel.",
    }
    assert translated(t5_small, *pairs) == (list(pairs.values()), [])
    assert t5_small("I like apples.")[0]["translation_text"] == "Ich mag pfel."


def test_capitals_are_restored_in_a_pickled_model_outside_the_engine():
    stock = pipeline("translation_en_to_de", "google-t5/t5-small", accelerator="none")
    model = shipped.sent(sentence_model(stock, {}))()
    assert model.translate([Query("We need more oil.")]) == [Output("Wir brauchen mehr Öl.")]


def test_with_a_shortlist_only_the_vocabulary_restores_a_capital(t5_small):
    listed = build_shortlist(t5_small.tokenizer, ["Ich mag Äpfel.", "Die Öffentlichkeit weiß das."])
    pipe = pipeline("translation_en_to_de", "google-t5/t5-small", shortlist=listed, fallback=False)
    outputs, [flag] = translated(pipe, "I like apples.", "The public knows.")
    assert "Öffentlichkeit" in outputs[1] and (flag["index"], flag["reason"]) == (
        0,
        "unknown_token",
    )


def test_a_letter_with_no_clear_choice_is_flagged(t5_small):
    [_, output], [flag] = translated(t5_small, "Good morning.", "Hello. Egypt is hot.")
    assert " gypten" in output and output.endswith(flag.pop("output"))
    assert flag == {"index": 1, "reason": "unknown_token", "source": "Egypt is hot."}
    with pytest.warns(UserWarning, match="1 unknown_token"):
        list(translate_texts(t5_small, ["Egypt is hot."]))


def test_a_small_letter_that_the_model_lacks_gets_no_capital():
    french = pipeline("translation_en_to_fr", "google-t5/t5-small")
    [output], [flag] = translated(french, "The implementation of the plan is late.")
    assert "mise en uvre" in output and flag["reason"] == "unknown_token"


def test_an_output_has_room_whatever_the_pipelines_limit(t5_small):
    text = "The children played in the garden until their mother called them in for dinner."
    assert translated(t5_small, text, max_new_tokens=3) == translated(t5_small, text)


def test_pandas_and_datasets(t5_small):
    column = pandas.Series(["Good morning.", None, "", "42"], index=[9, 3, 5, 1])
    first, missing, *rest = translate_texts(t5_small, column)
    assert (first, pandas.isna(missing), rest) == ("Guten Morgen.", True, ["", "42"])
    mapped = datasets.Dataset.from_dict({"text": ["Good morning.", None]}).map(
        lambda batch: {"de": list(translate_texts(t5_small, batch["text"]))},
        batched=True,
        new_fingerprint="test",
    )
    assert list(mapped["de"]) == ["Guten Morgen.", None]


@pytest.mark.parametrize("family", ["marian", "mbart50", "m2m100", "nllb"])
def test_other_families_give_the_pipelines_text(family, folder_of):
    pipe = pipeline("translation", folder_of(family), src_lang="en", tgt_lang="de", num_beams=2)
    texts = tiny.sentences(6)
    assert translated(pipe, *texts)[0] == [each["translation_text"].strip() for each in pipe(texts)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_beam": 2}, "num_beams"),
        ({"num_return_sequences": 2}, "no use here"),
        ({"tgt_lang": "ja"}, "ja"),
    ],
)
def test_bad_keywords(t5_small, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        translated(t5_small, "a", **options)
