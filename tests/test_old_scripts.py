"""Idioms of scripts that were written for transformers 4 or for optimum."""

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
from accel_pipelines.common.compat import HAS_SLOW_TOKENIZERS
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
