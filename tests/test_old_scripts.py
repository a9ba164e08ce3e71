"""Idioms of scripts that were written for transformers 4 or for optimum."""

import shutil

import numpy as np
import pytest
import torch
import transformers

from accel_pipelines import (
    AccelerationWarning,
    BetterTransformer,
    UnsupportedError,
    optimize,
    pipeline,
    xla,
)
from accel_pipelines.dropin.hf.compat import HAS_SLOW_TOKENIZERS
from tests.answers import TEXTS, assert_same, assert_stock_answers, images

CLASSIFY, GENERATE, ANSWER = "text-classification", "text-generation", "question-answering"


@pytest.mark.parametrize("accelerator", ["auto", "torchscript", "none"])
def test_a_model_that_returns_tuples(accelerator, head_of):
    task = "token-classification"
    stock = transformers.pipeline(task, head_of(task, "bert"))
    model = type(stock.model).from_pretrained(head_of(task, "bert"), return_dict=False)
    pipe = pipeline(task, model, tokenizer=stock.tokenizer, accelerator=accelerator, fallback=False)
    assert_stock_answers(pipe, stock, task)
    with torch.no_grad():
        assert isinstance(optimize(model, accelerator)(torch.tensor([[2, 7, 3]])), tuple)


def test_a_feature_extractor_beside_a_loaded_model(head_of):
    task = "image-classification"
    stock = transformers.pipeline(task, head_of(task, "vit"))
    stock.image_processor.image_mean = [0.1] * 3
    pipe = pipeline(task, stock.model, feature_extractor=stock.image_processor)
    assert_same(pipe(images(2)), stock(images(2)))


def test_a_padding_token_that_is_set_later(head_of):
    pipe = pipeline(CLASSIFY, head_of(CLASSIFY, "gpt2"), accelerator="bettertransformer")
    pipe.model.config.pad_token_id = None
    alone = pipe(TEXTS, batch_size=1)
    pipe.model.config.pad_token_id = pipe.tokenizer.eos_token_id
    assert_same(pipe(TEXTS), alone)


def test_max_length_alone_truncates(head_of):
    folder, text = head_of(CLASSIFY, "bert"), "river stone " * 2000
    expected = transformers.pipeline(CLASSIFY, folder)(text, max_length=20)
    assert_same(pipeline(CLASSIFY, folder)(text, max_length=20), expected)


def test_outputs_that_a_config_asks_for(head_of):
    model = optimize(
        transformers.pipeline(CLASSIFY, head_of(CLASSIFY, "bert")).model, "torchscript"
    )
    model.config.output_hidden_states = True
    with torch.no_grad(), pytest.warns(AccelerationWarning, match="output_hidden_states"):
        assert model(torch.tensor([[2, 7, 3]])).hidden_states
    assert "output_hidden_states" in model.acceleration.notes[-1]


def test_the_report_of_text_generation_follows_its_model(head_of):
    pipe = pipeline(GENERATE, head_of(GENERATE, "gpt2"), precision="int8")
    assert pipe.acceleration.precision == "int8"
    pipe.model.lm_head.register_forward_hook(lambda *_: None)
    with pytest.warns(AccelerationWarning):
        pipe("river", max_new_tokens=2)
    assert (pipe.acceleration.used, pipe.acceleration.precision) == ("none", "float32")
    with pytest.warns(AccelerationWarning):
        assert optimize(pipe.model).acceleration.used == "none"


def test_fused_attention_trains_and_keeps_to_the_usual_scaling(head_of):
    def load(**options):
        return transformers.GPT2LMHeadModel.from_pretrained(
            head_of(GENERATE, "gpt2"), attn_implementation="eager", **options
        )

    model = load()
    fast, _ = optimize(model, "bettertransformer", torch.optim.SGD(model.parameters()))
    assert fast.training and fast.config._attn_implementation == "sdpa"
    for options in {"scale_attn_weights": False}, {"scale_attn_by_inverse_layer_idx": True}:
        with pytest.raises(UnsupportedError, match="scaling"):
            BetterTransformer.transform(load(**options), max_memory=None)


def test_generate_keeps_an_end_token_that_also_pads(load):
    model, tokenizer = load("t5")
    tokens = tokenizer("far blue horse", return_tensors="pt").input_ids
    options = {"max_new_tokens": 8, "pad_token_id": tokenizer.eos_token_id}
    assert torch.equal(
        optimize(model).generate(tokens, **options), model.generate(tokens, **options)
    )


def test_question_answering_with_arguments_that_do_nothing(head_of):
    folder, question = head_of(ANSWER, "bert"), {"question": "who?", "context": "far blue horse"}
    expected = pipeline(ANSWER, folder)(**question)
    with pytest.warns(UserWarning, match="fast form" if HAS_SLOW_TOKENIZERS else "use_fast"):
        pipe = pipeline(ANSWER, folder, use_fast=False)
    with pytest.warns(UserWarning, match="truncation has no effect"):
        assert pipe(**question, truncation=True) == expected


@pytest.mark.transformers4
def test_optimums_model_kwargs(head_of, tmp_path):
    import onnxruntime

    session, folder = onnxruntime.SessionOptions(), head_of(CLASSIFY, "bert")
    session.optimized_model_filepath = str(tmp_path / "seen.onnx")
    pipe = pipeline(
        CLASSIFY,
        folder,
        accelerator="ort",
        accelerator_options={"cache_dir": tmp_path},
        model_kwargs={
            "provider": "CPUExecutionProvider",
            "session_options": session,
            "export": True,
        },
    )
    assert_stock_answers(pipe, transformers.pipeline(CLASSIFY, folder), CLASSIFY)
    assert (tmp_path / "seen.onnx").exists()


def test_tensorflow_says_what_to_install(head_of):
    folder, remedy = head_of(CLASSIFY, "bert"), r"pip install .accel-pipelines\[tensorflow\]"
    with pytest.raises(ValueError, match=remedy):
        pipeline(CLASSIFY, folder, framework="tf")
    with pytest.warns(AccelerationWarning, match=remedy):
        assert (
            pipeline(CLASSIFY, folder, accelerator="xla").acceleration.used == "bettertransformer"
        )
    with pytest.raises(UnsupportedError, match=remedy):
        xla.strategy()


@pytest.mark.parametrize("accelerator", ["auto", "none"])
def test_lengths_and_counts_that_were_computed(accelerator, folder_of):
    pipe = pipeline("text2text-generation", folder_of("t5"), accelerator=accelerator, num_beams=1.0)
    endless = {"suppress_tokens": [pipe.tokenizer.eos_token_id], "return_tensors": True}
    for nine in 9.0, 8.5, torch.tensor(9), torch.tensor([8.2]), np.float32(8.5), np.int64(9):
        for options, length in ({"max_length": nine}, 9), ({"max_new_tokens": nine}, 10):
            assert len(pipe("far", **options, **endless)[0]["generated_token_ids"]) == length
    computed = {
        "min_length": 5.5,
        "num_beams": torch.tensor(2),
        "length_penalty": torch.tensor(2.0),
    }
    assert pipe("far", **computed) == pipe("far", min_length=6, num_beams=2, length_penalty=2.0)
    assert pipe("far", max_length=float("inf")) == pipe("far")
    for name, value in ("max_length", float("nan")), ("num_beams", 1.5):
        with pytest.raises(ValueError, match=f"{name} must be a whole number"):
            pipe("far", **{name: value})


def test_a_computed_length_in_generate(load):
    model, tokenizer = load("t5")
    tokens = tokenizer("far blue horse river stone", return_tensors="pt").input_ids
    expected = model.generate(tokens, max_length=4)
    assert optimize(model).generate(tokens, max_length=3.5).equal(expected)


def test_huge_counts_are_refused_and_huge_limits_cost_nothing(folder_of, t5_small):
    pipe = pipeline("text2text-generation", folder_of("t5"))
    for name in "num_beams", "num_return_sequences":
        with pytest.raises(ValueError, match=f"{name} must be .* to 100,000"):
            pipe("far", do_sample=True, **{name: 10**9})
    with pytest.raises(ValueError, match="at most 33,420"):
        t5_small("far", num_beams=50_000)
    for name in "max_length", "max_new_tokens", "no_repeat_ngram_size", "batch_size", "top_k":
        assert pipe(["far"], **{name: 10**12}) == pipe(["far"])
    assert pipe("far", do_sample=True, top_k=10**12, max_length=5)


def test_question_answering_passes_over_unknown_keywords_aloud(head_of):
    pipe, question = (
        pipeline(ANSWER, head_of(ANSWER, "bert")),
        {"question": "who?", "context": "far"},
    )
    with pytest.warns(UserWarning, match="max_seq_length has no effect.*'max_seq_len'"):
        assert pipe(**question, max_seq_length=9) == pipe(**question)
    assert pipe(**question, max_answer_len=2.5, max_seq_len=torch.tensor(30)) == pipe(**question)


def test_generation_options_in_model_kwargs_count_as_they_did(folder_of, head_of, tmp_path):
    def build(task, folder):
        return pipeline(task, folder, model_kwargs={"max_length": 9})

    task, long, t5 = "text2text-generation", "far blue horse " * 6, folder_of("t5")
    with pytest.warns(UserWarning, match="max_length has no effect in model_kwargs"):
        assert build(task, t5)(long) == pipeline(task, t5)(long)
    older = shutil.copytree(t5, tmp_path / "t5", ignore=shutil.ignore_patterns("generation_*"))
    assert build(task, older)(long) == pipeline(task, t5)(long, max_length=9)
    for task, family in (GENERATE, "gpt2"), (CLASSIFY, "bert"):
        pipe = build(task, head_of(task, family))
        assert pipe.framework == "pt" and pipe(
            "far", **({"max_new_tokens": 2} if task == GENERATE else {})
        )


def test_bare_translation_guesses_as_transformers_did(folder_of):
    with pytest.warns(UserWarning, match="runs translation_en_to_de"):
        pipe = pipeline("translation", folder_of("t5"))
    assert pipe.task == "translation_en_to_de"
    assert pipe._preprocess_params == {"src_lang": "en", "tgt_lang": "de"}
    expected = pipeline(pipe.task, folder_of("t5"))(TEXTS, return_scores=True)
    assert pipe(TEXTS, return_scores=True) == expected
    assert pipe("far", tgt_lang="fr") and pipe.task == "translation"
    assert pipe("far", top_k=-1, top_p=1.5, min_length=-1) == pipe("far")
    with pytest.warns(UserWarning, match="Only the first argument"):
        assert pipe("far", "blue") == pipe("far")
