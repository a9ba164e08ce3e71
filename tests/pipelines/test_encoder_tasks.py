"""The tasks that take one forward pass: batching, precisions, limits and dropped arguments."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from accel_pipelines import AccelerationWarning, LengthLimitWarning, UnsupportedError, pipeline
from accel_pipelines.common.batching import BatchLimits, padded_batches
from accel_pipelines.models.registry import PADDED_TYPES
from tests.answers import TEXTS, assert_same, assert_stock_answers, inputs_for, stock_pipeline
from tests.tiny import sentences
from tests.tiny_heads import ENCODERS

CLASSIFY, FEATURES, TOKENS = "text-classification", "feature-extraction", "token-classification"
TEXT_TASKS = [
    CLASSIFY, TOKENS, FEATURES, "fill-mask", "zero-shot-classification", "question-answering",
]  # fmt: skip
LONG = "river stone " * 60


def scores_of(pipe):
    return np.array([sorted(each["score"] for each in found) for found in pipe(TEXTS, top_k=None)])


@pytest.mark.parametrize("task", [CLASSIFY, FEATURES])
@pytest.mark.parametrize("model_type", ENCODERS)
def test_the_fused_path_does_the_work_in_every_family(task, model_type, head_of, monkeypatch):
    folder = head_of(task, model_type)
    expected = transformers.pipeline(task, folder)(TEXTS)
    pipe = pipeline(task, folder, fallback=False)
    layers = [
        module
        for module in pipe.model.modules()
        if type(module).__name__.endswith(("Layer", "TransformerBlock"))
    ]
    monkeypatch.setattr(type(layers[0]), "forward", None)
    assert_same(pipe(TEXTS), expected)


@pytest.mark.parametrize("model_type", [*PADDED_TYPES, "convbert", "fnet"])
def test_padding_never_shows(model_type, head_of):
    folder = head_of(FEATURES, model_type)
    pipe = pipeline(FEATURES, folder, accelerator="none")
    pipe.model.config.pad_token_id = pipe.model.config.pad_token_id or 0
    assert_stock_answers(pipe, transformers.pipeline(FEATURES, folder), FEATURES)


def test_inputs_run_in_sorted_batches_within_the_cap(head_of):
    pipe, shapes = pipeline(CLASSIFY, head_of(CLASSIFY, "bert"), accelerator="none"), []
    pipe.model.bert.embeddings.register_forward_hook(lambda _, x, y: shapes.append(y.shape[:2]))
    pipe(sentences(40))
    assert len(shapes) <= 5
    shapes.clear()
    pipe(sentences(40), batch_size=4)
    assert max(rows for rows, _ in shapes) == 4
    assert [length for _, length in shapes] == sorted((n for _, n in shapes), reverse=True)


@pytest.mark.version_independent
def test_padded_batches_hold_each_input_once_within_the_limits():
    generator = random.Random(0)
    for _ in range(200):
        lengths = [generator.randint(1, 300) for _ in range(generator.randint(0, 60))]
        limits = BatchLimits(generator.randint(1, 20), generator.randint(1, 900))
        batches = padded_batches(lengths, limits)
        assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
        for batch in batches:
            assert 0 < len(batch) <= limits.inputs
            assert len(batch) == 1 or len(batch) * lengths[batch[0]] <= limits.tokens


@pytest.mark.parametrize("task", TEXT_TASKS)
def test_lazy_and_empty_inputs(task, head_of):
    pipe = pipeline(task, head_of(task, "bert"))
    inputs, keywords = inputs_for(task, pipe)
    source = iter(inputs)
    results = pipe((each for each in source), **keywords)
    first = next(results)
    assert len(list(source)) == len(inputs) - 1
    assert_same(first, pipe(inputs, **keywords)[0])
    dataset = torch.utils.data.Subset(inputs, range(len(inputs)))
    assert len(pipe(dataset, **keywords)) == len(inputs)
    assert_same(list(pipe(dataset, **keywords)), pipe(inputs, **keywords))
    assert pipe([], **keywords) == []


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
@pytest.mark.parametrize(
    ("model_type", "accelerator", "used"),
    [
        ("distilbert", "auto", "bettertransformer"),
        ("bart", "auto", "bettertransformer"),
        ("modernbert", "auto", "bettertransformer"),
        ("deberta-v2", "auto", "bettertransformer"),
        ("albert", "auto", "kernels"),
        ("distilbert", "torchscript", "torchscript"),
    ],
)
def test_lower_precisions_are_close_and_really_used(
    precision, model_type, accelerator, used, head_of
):
    folder = head_of(CLASSIFY, model_type)
    pipe = pipeline(CLASSIFY, folder, accelerator=accelerator, precision=precision, fallback=False)
    assert (pipe.acceleration.used, pipe.acceleration.precision) == (used, precision)
    assert 1e-5 < abs(scores_of(pipe) - scores_of(pipeline(CLASSIFY, folder))).max() < 0.05


@pytest.mark.parametrize(("family", "used"), [("gpt2", "engine"), ("opt", "kernels")])
def test_a_decoder_runs_in_int8(family, used, head_of):
    folder = head_of("text-generation", family)
    pipe = pipeline("text-generation", folder, precision="int8", fallback=False)
    assert (pipe.acceleration.used, pipe.acceleration.precision) == (used, "int8")
    inputs = pipe.tokenizer(TEXTS[0], return_tensors="pt")
    options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    found = pipe.model.generate(**inputs, **options).logits[0]
    exact = transformers.pipeline("text-generation", folder).model(**inputs).logits[:, -1]
    assert 1e-5 < (found - exact).norm() / exact.norm() < 0.05


def test_a_batch_that_the_fused_path_cannot_serve_falls_back_aloud(head_of):
    folder = head_of(CLASSIFY, "bert")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    options = {"tokenizer": tokenizer, "padding": "max_length"}
    with pytest.warns(AccelerationWarning, match="padding on the left"):
        found = pipeline(CLASSIFY, folder, **options)(TEXTS)
    assert_same(found, transformers.pipeline(CLASSIFY, folder, **options)(TEXTS))
    with pytest.raises(UnsupportedError, match="padding on the left"):
        pipeline(CLASSIFY, folder, fallback=False, **options)(TEXTS)


def test_features_at_padding_that_the_caller_asked_for_are_the_models(head_of):
    folder, options = head_of(FEATURES, "bert"), {"tokenize_kwargs": {"padding": "max_length"}}
    with pytest.warns(AccelerationWarning, match="padded positions"):
        found = pipeline(FEATURES, folder)(TEXTS, **options)
    assert_same(found, transformers.pipeline(FEATURES, folder)(TEXTS, **options))


def test_text_pairs(head_of):
    folder = head_of(CLASSIFY, "bert")
    pairs = [{"text": text, "text_pair": TEXTS[0]} for text in TEXTS]
    for accelerator in "auto", "torchscript":
        pipe = pipeline(CLASSIFY, folder, accelerator=accelerator)
        assert_same(pipe(pairs), transformers.pipeline(CLASSIFY, folder)(pairs))


def test_bad_inputs_are_named_by_index(head_of):
    pipe = pipeline(CLASSIFY, head_of(CLASSIFY, "roberta"))
    with pytest.raises(TypeError, match="index 1"):
        pipe(["far", None])
    for text in LONG, "far " * 2_500_000:
        with pytest.raises(ValueError, match=r"index 2 is too long.*truncation=True"):
            pipe(["far", "", text])
    assert pipe(LONG, truncation=True)


def test_a_cut_that_transformers_makes_in_silence_draws_a_warning(head_of):
    folder = head_of(TOKENS, "bert")
    pipe, options = pipeline(TOKENS, folder), {"stride": 8, "aggregation_strategy": "simple"}
    with pytest.warns(LengthLimitWarning, match="index 1.*stride"):
        pipe(["far", LONG])
    assert_same(pipe(LONG, **options), transformers.pipeline(TOKENS, folder)(LONG, **options))


DROPPED = [
    (CLASSIFY, {"return_all_scores": True}, {"top_k": None}),
    (TOKENS, {"grouped_entities": True}, {"aggregation_strategy": "simple"}),
    (
        TOKENS,
        {"grouped_entities": True, "ignore_subwords": True},
        {"aggregation_strategy": "first"},
    ),
    ("zero-shot-classification", {"multi_class": True}, {"multi_label": True}),
]


@pytest.mark.parametrize(("task", "old", "new"), DROPPED)
def test_arguments_that_version_5_dropped_are_honoured(task, old, new, head_of):
    folder = head_of(task, "bert")
    labels = {"candidate_labels": ["far", "blue"]} if "zero" in task else {}
    stock = transformers.pipeline(task, folder, **labels)
    expected = stock(TEXTS, **new)
    if "top_k" in new:  # The old argument leaves the labels in the model's order.
        expected = [sorted(each, key=lambda record: record["label"]) for each in expected]
        expected = [[each[0], each[2], each[1]] for each in expected]
    assert expected != stock(TEXTS)
    assert_same(pipeline(task, folder, **labels)(TEXTS, **old), expected)
    assert_same(pipeline(task, folder, **labels, **old)(TEXTS), expected)


@pytest.mark.transformers4
@pytest.mark.parametrize(
    ("task", "old"),
    [*((task, old) for task, old, _ in DROPPED), (CLASSIFY, {"return_all_scores": False})],
)
def test_those_arguments_give_4_57s_results(task, old, head_of):
    labels = {"candidate_labels": ["far", "blue"]} if "zero" in task else {}
    ours, stock = (
        make(task, head_of(task, "bert"), **labels) for make in (pipeline, transformers.pipeline)
    )
    for inputs in TEXTS, TEXTS[0]:
        assert_same(ours(inputs, **old), stock(inputs, **old))


@pytest.mark.version_independent
@pytest.mark.parametrize("task", ["image-to-text", "image-to-image", "visual-question-answering"])
def test_a_dropped_image_task_names_the_version_that_has_it(task):
    with pytest.raises(KeyError, match=r"4\.57"):
        pipeline(task, "any")


@pytest.mark.parametrize("accelerator", ["auto", "torchscript"])
def test_a_callers_model_is_unchanged_and_followed(accelerator, head_of):
    folder = head_of(CLASSIFY, "bert")
    stock = transformers.pipeline(CLASSIFY, folder)
    model, config = stock.model, stock.model.config.to_dict()
    pipe = pipeline(model=model, accelerator=accelerator)
    before = pipe(TEXTS)
    assert pipe.model is model
    assert model.config.to_dict() == config
    assert not any("forward" in vars(module) for module in model.modules())
    with torch.no_grad():
        model.bert.encoder.layer[0].output.dense.weight.mul_(-1)
    assert pipe(TEXTS) != before
    assert_same(pipe(TEXTS), stock(TEXTS))
    model.bert.encoder.layer[0].output.dense.register_forward_hook(lambda _, x, y: 3 * y)
    with pytest.warns(AccelerationWarning, match="hook"):
        assert_same(pipe(TEXTS), stock(TEXTS))


@pytest.mark.parametrize("task", [TOKENS, "question-answering"])
@pytest.mark.parametrize("accelerator", ["auto", "torchscript"])
def test_threads_pickles_and_saving(task, accelerator, head_of, tmp_path):
    pipe = pipeline(task, head_of(task, "bert"), accelerator=accelerator)
    inputs, keywords = inputs_for(task, pipe)
    expected = pipe(inputs, **keywords)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: pipe(inputs, **keywords), range(8))) == [expected] * 8
    assert pickle.loads(pickle.dumps(pipe))(inputs, **keywords) == expected
    pipe.save_pretrained(tmp_path)
    assert_stock_answers(pipe, stock_pipeline(task, str(tmp_path)), task)


def test_a_fork_after_use(head_of, run_python):
    code = """
        import os, signal, sys, torch
        from accel_pipelines import pipeline
        torch.set_num_threads(2)
        texts = ["far blue horse " * count for count in range(1, 9)] * 20
        for accelerator in "auto", "torchscript", "none":
            pipe = pipeline("text-classification", sys.argv[1], accelerator=accelerator)
            labels = [each["label"] for each in pipe(texts)]
            if not os.fork():
                signal.alarm(100)
                os._exit([each["label"] for each in pipe(texts)] != labels)
            print(os.wait()[1])
    """
    assert run_python(code, head_of(CLASSIFY, "bert")).split() == ["0"] * 3


def test_optimums_order_of_arguments(head_of):
    folder = head_of(CLASSIFY, "bert")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert pipeline("sentiment-analysis", folder, tokenizer).tokenizer is tokenizer
