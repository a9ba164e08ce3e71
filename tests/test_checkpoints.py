"""Real weights, and real sizes."""

import runpy
from pathlib import Path

import pytest
import torch
import transformers

from accel_pipelines import pipeline
from accel_pipelines.kernels.cpu.logits.best_tokens import NO_FIRST_PASS
from accel_pipelines.kernels.cpu.output_layer import CpuOutputLayer
from tests.reference import generated_text, texts_of

T5_SMALL = "google-t5/t5-small"
TEXTS = [
    "Good morning.",
    "How are you?",
    "The ferry to the island leaves at 7:45, but only when the wind allows it.",
    "She said that the report, which nobody had read, would be published anyway.",
    "Please keep your receipt: we cannot refund the 29.99 euros without it!",
]
ARTICLE = (
    "The town library will stay open until midnight from next month, the council said on Monday. "
    "The change follows a petition signed by more than 3,000 students, who said that they had "
    "nowhere quiet to work in the evening. Two more staff will be hired, and the cost will be met "
    "by closing the building on Sunday mornings, when few people visit. Some older readers have "
    "objected, and the council has promised to review the new hours after one year."
)


def check_against_generate(name, task, prefix, texts, **options):
    pipe = pipeline(task, name, fallback=False)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    expected = [generated_text(model, pipe.tokenizer, prefix + text, **options) for text in texts]
    assert texts_of(pipe(texts, **options)) == expected


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    "name", [T5_SMALL, pytest.param("google/flan-t5-small", marks=pytest.mark.full)]
)
def test_translation(name, beams):
    options = {"num_beams": beams, "max_length": 60, "early_stopping": beams > 1}
    prefix = "translate English to German: "
    check_against_generate(name, "translation_en_to_de", prefix, TEXTS, **options)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_lower_precisions_translate(precision):
    pipe = pipeline("translation_en_to_de", T5_SMALL, precision=precision, fallback=False)
    assert texts_of(pipe(["Good morning.", "The house is wonderful."])) == [
        "Guten Morgen.",
        "Das Haus ist wunderbar.",
    ]


def test_int4_translates():
    """So small a model keeps only the words that it is sure of, on every CPU."""
    pipe = pipeline("translation_en_to_de", T5_SMALL, precision="int4", fallback=False)
    assert texts_of(pipe("The house is wonderful.")) == ["Das Haus ist wunderbar."]


def test_the_task_of_a_hub_model_is_inferred():
    with pytest.warns(UserWarning, match="translation_en_to_de"):
        assert pipeline(model=T5_SMALL)("Good morning.") == [{"translation_text": "Guten Morgen."}]


def test_the_example_translates(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/translate.py"), run_name="__main__")
    assert "Guten Morgen." in capsys.readouterr().out


@pytest.mark.full
def test_the_default_model():
    with pytest.warns(UserWarning, match="t5-base"):
        pipe = pipeline("translation_en_to_fr", fallback=False)
    assert "Bonjour" in texts_of(pipe("Good morning."))[0]


@pytest.mark.full
def test_bart_large_cnn():
    check_against_generate("facebook/bart-large-cnn", "summarization", " ", [ARTICLE])


@pytest.mark.full
def test_a_model_of_mbart_50s_size(load, tmp_path, monkeypatch):
    _, tokenizer = load("mbart50")
    config = transformers.MBartConfig(
        vocab_size=250054, scale_embedding=True, activation_function="relu", init_std=0.05,
        decoder_start_token_id=2,
    )  # fmt: skip
    transformers.set_seed(0)
    model = transformers.MBartForConditionalGeneration(config).eval()
    assert round(model.num_parameters() / 1e6) == 611
    model.save_pretrained(tmp_path)
    german = tokenizer.convert_tokens_to_ids("de_DE")
    inputs = tokenizer("far blue horse", return_tensors="pt")
    [expected] = model.generate(**inputs, forced_bos_token_id=german, num_beams=4, max_length=10)

    def scores_in(precision):
        """Random weights tie too often for int8 to choose alike, so the model scores its choice."""
        pipe = pipeline(
            "translation", tmp_path, tokenizer=tokenizer, src_lang="en", tgt_lang="de",
            precision=precision, fallback=False,
        )  # fmt: skip
        [record] = pipe("far blue horse", max_length=10, return_tensors=True, return_scores=True)
        tokens = record["translation_token_ids"]
        assert tokens[1] == german
        assert precision != "float32" or tokens.equal(expected)
        with torch.no_grad():
            logits = model(**inputs, decoder_input_ids=tokens[None, :-1]).logits[0]
        free = logits.log_softmax(1)[range(1, 8), tokens[2:-1]]  # The others are forced.
        return record["score"], float(free.sum()) / 9

    found, exact = scores_in("float32")
    assert found == pytest.approx(exact, rel=1e-4)
    estimated, exact = scores_in("int8")
    monkeypatch.setattr(
        CpuOutputLayer, "packed_for", lambda own, *_: own.packed._replace(first_pass=NO_FIRST_PASS)
    )
    whole, its_exact = scores_in("int8")
    assert whole == pytest.approx(its_exact, rel=0.03)
    # The first pass estimates the mass of the tokens that it leaves, which here is most of it.
    assert estimated - exact == pytest.approx(whole - its_exact, abs=0.1)
