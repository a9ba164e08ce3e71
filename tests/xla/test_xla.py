"""`accelerator="xla"`, on the real TensorFlow."""

from pathlib import Path

import pytest
import transformers

from accel_pipelines import AccelerationWarning, pipeline, xla
from accel_pipelines.cli.main import main
from tests import tiny
from tests.answers import REAL_TEXTS, TEXTS, assert_same, assert_stock_answers, stock_pipeline

pytestmark = [pytest.mark.tensorflow, pytest.mark.usefixtures("tf")]
CLASSIFY, GENERATE = "text-classification", "text2text-generation"
XLA = {"accelerator": "xla", "fallback": False}
SOURCES = tiny.sentences(7, seed=3)


def generated(pipe, texts=SOURCES, **options):
    records = pipe(texts, return_tensors=True, return_scores=True, **options)
    return [
        [{**each, "generated_token_ids": each["generated_token_ids"].tolist()} for each in own]
        for own in (record if isinstance(record, list) else [record] for record in records)
    ]


@pytest.mark.parametrize(
    ("task", "model_type"),
    [
        (CLASSIFY, "distilbert"),
        ("token-classification", "bert"),
        ("fill-mask", "roberta"),
        ("question-answering", "bert"),
        ("image-classification", "vit"),
    ],
)
def test_encoder_tasks_give_torchs_answers(task, model_type, head_of):
    folder = head_of(task, model_type)
    assert_stock_answers(pipeline(task, folder, **XLA), stock_pipeline(task, folder), task)


@pytest.mark.parametrize(
    ("task", "name"),
    [
        ("translation_en_to_de", "google-t5/t5-small"),
        *(
            pytest.param(*each, marks=pytest.mark.full)
            for each in [
                (CLASSIFY, "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
                ("image-classification", "google/vit-base-patch16-224"),
                ("summarization", "google-t5/t5-small"),
                ("summarization", "facebook/bart-large-cnn"),
            ]
        ),
    ],
)
def test_real_checkpoints(task, name):
    assert_stock_answers(pipeline(task, name, **XLA), stock_pipeline(task, name), task, REAL_TEXTS)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("t5", {"num_beams": 1, "no_repeat_ngram_size": 2, "repetition_penalty": 1.2}),
        (
            "t5",
            {"num_beams": 3, "no_repeat_ngram_size": 3, "min_length": 14, "early_stopping": True},
        ),
        ("flan", {"num_beams": 2, "bad_words_ids": [[5], [6, 7]], "suppress_tokens": [8]}),
        ("bart", {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 2.0}),
        ("marian", {"num_beams": 2, "early_stopping": "never", "renormalize_logits": True}),
        ("mbart50", {"num_beams": 1, "forced_bos_token_id": 9, "max_new_tokens": 4}),
    ],
    ids=range(6),
)
def test_search_gives_generates_results(family, options, folder_of):
    options = {"max_new_tokens": 20, **options}
    expected = generated(pipeline(GENERATE, folder_of(family), accelerator="none"), **options)
    assert_same(generated(pipeline(GENERATE, folder_of(family), **XLA), **options), expected, 1e-3)


def test_an_output_that_outgrows_its_room_is_not_cut(folder_of):
    options = {"num_beams": 1, "max_new_tokens": 60, "suppress_tokens": [1]}
    pipe, slow = (pipeline(GENERATE, folder_of("t5"), accelerator=name) for name in ("xla", "none"))
    assert_same(generated(pipe, **options), generated(slow, **options), 1e-3)
    assert pipe.acceleration.compiled_shapes == ((16, 32), (1, 32))
    with pytest.warns(AccelerationWarning, match="do_sample"):
        assert pipe("far", do_sample=True)


def test_replicas_lose_no_partial_batch(folder_of, head_of):
    options = {"accelerator_options": {"strategy": xla.strategy("mirrored")}, **XLA}
    texts, folder = tiny.sentences(37), head_of(CLASSIFY, "bert")
    pipe = pipeline(CLASSIFY, folder, **options)
    assert_same(pipe(texts), stock_pipeline(CLASSIFY, folder)(texts))
    assert "CPU:1" in pipe.acceleration.notes[0]
    assert pipe.acceleration.compiled_shapes == ((16, 32),)
    pipe, slow = pipeline(GENERATE, folder_of("t5"), **options), pipeline(GENERATE, folder_of("t5"))
    assert pipe(texts, max_new_tokens=9) == slow(texts, max_new_tokens=9)


def test_tensorflow_models_and_checkpoints(head_of, tmp_path):
    folder = head_of(CLASSIFY, "bert")
    expected = stock_pipeline(CLASSIFY, folder)(TEXTS)
    eager = pipeline(CLASSIFY, folder, framework="tf")
    assert isinstance(eager.model, transformers.TFBertForSequenceClassification)
    assert_same(eager(TEXTS), expected)
    assert_same(pipeline(CLASSIFY, eager.model, tokenizer=eager.tokenizer, **XLA)(TEXTS), expected)
    eager.model.save_pretrained(tmp_path), eager.tokenizer.save_pretrained(tmp_path)
    assert not (tmp_path / "model.safetensors").exists()
    for options in XLA, {}:
        assert_same(pipeline(CLASSIFY, tmp_path, **options)(TEXTS), expected)


def test_a_file_job(folder_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.txt").write_text("\n".join(SOURCES))
    for name in "xla", "auto":
        command = ["translate", "in.txt", "-o", f"{name}.txt", "--model", folder_of("marian")]
        assert main([*command, "--accelerator", name]) == 0
    assert Path("xla.txt").read_text() == Path("auto.txt").read_text()
