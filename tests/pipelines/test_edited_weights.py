"""Writes that torch does not count, and who pays for finding them."""

import copy

import pytest
import torch
import transformers

from accel_pipelines import BetterTransformer, optimize, pipeline
from accel_pipelines.dropin.hf import checksums
from accel_pipelines.dropin.hf.checksums import Checksums, weighted_sums
from accel_pipelines.dropin.hf.watch import ModelWatch, one_call
from tests.speech import sounds

FEATURES, TEXT = "feature-extraction", "far blue river"
SHORT = {"max_new_tokens": 6, "do_sample": False}


@pytest.fixture
def passes(monkeypatch):
    """It grows by one for each pass over a model's values."""
    made, read = [], Checksums.read
    monkeypatch.setattr(Checksums, "read", lambda *own: made.append(1) or read(*own))
    return made


def swap(values):
    values[5, 1], values[5, 2] = float(values[5, 2]), float(values[5, 1])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64, torch.int8])
def test_each_single_value_is_watched(dtype, threads, monkeypatch):
    monkeypatch.setattr(checksums, "_PIECE", 16)
    module = torch.nn.Module()
    module.register_buffer("turned", torch.zeros(3, 9, dtype=dtype)[1:].t())
    module.register_buffer("one", torch.zeros((), dtype=dtype))
    module.register_buffer("none", torch.zeros(0, 2, dtype=dtype))
    watch = ModelWatch(module)
    watch.include_values(2)
    for value in module.one.data, *(each for row in module.turned.data for each in row):
        assert not watch.values_changed(threads)
        value += 1
        assert watch.values_changed(threads) and not watch.changed()
        value -= 1


@pytest.mark.parametrize(
    "write",
    [
        lambda weight, view: swap(view),
        lambda weight, view: weight.data[7, :4].neg_(),
        lambda weight, view: setattr(weight, "data", weight.data.t()),
    ],
    ids=["earlier NumPy view", "signs", "transposed"],
)
def test_writes_that_keep_the_address_and_the_sum(write):
    layer = torch.nn.Linear(8, 8)
    view, watch = layer.weight.detach().numpy(), ModelWatch(layer)
    watch.include_values(1)
    write(layer.weight, view)
    assert watch.values_changed(1)


def test_a_device_s_sums_see_places_and_signs():
    values = torch.arange(64.0).view(8, 8)
    seen = []
    for write in torch.clone, swap, lambda own: own[7, :4].neg_():
        write(values)
        seen += weighted_sums([values.view(-1).view(torch.int32)])
    assert len(set(seen)) == 3


@pytest.mark.parametrize("way", ["by name", "passed in"])
def test_one_embedding_row_reaches_the_engine(way, folder_of, load):
    model, tokenizer = load("bart")
    given = model if way == "passed in" else folder_of("bart")
    pipe = pipeline("text2text-generation", given, tokenizer=tokenizer, fallback=False, **SHORT)
    before, model = pipe("far"), model if way == "passed in" else pipe.model
    rows = model.get_input_embeddings().weight.data
    [far], [blue] = tokenizer(["far", "blue"], add_special_tokens=False).input_ids
    rows[far] = rows[blue] * 0.5
    expected = pipeline("text2text-generation", copy.deepcopy(model), tokenizer=tokenizer, **SHORT)
    assert pipe("far") == expected("far") != before


def test_a_shared_tensor_is_passed_over_only_for_who_shares_it():
    layer = torch.nn.Linear(8, 8)
    watch, shared = ModelWatch(layer), frozenset([id(layer.weight)])
    watch.include_values(1)
    layer.weight.data[0, 0] += 1
    with one_call():
        assert not watch.values_changed(1, shared) and watch.values_changed(1)
    layer.bias.data[0] += 1
    assert watch.values_changed(1, shared)


@pytest.mark.parametrize("way", ["by name", "optimize", "BetterTransformer"])
@pytest.mark.parametrize(
    "part", ["encoder.layer.0.attention.output.dense", "embeddings.word_embeddings"]
)
def test_one_value_reaches_an_encoder(part, way, head_of):
    folder = head_of(FEATURES, "bert")
    stock = transformers.pipeline(FEATURES, folder)
    inputs, before = stock.tokenizer(TEXT, return_tensors="pt"), torch.tensor(stock(TEXT))
    if way == "by name":
        pipe = pipeline(FEATURES, folder, fallback=False)
        run, _, model = lambda: torch.tensor(pipe(TEXT)), pipe(TEXT), pipe.model
    else:
        make = optimize if way == "optimize" else BetterTransformer.transform
        model = make(copy.deepcopy(stock.model))
        run = torch.no_grad()(lambda: model(**inputs)[0])
    for each in model, stock.model:
        each.get_submodule(part).weight.data.numpy()[inputs.input_ids[0, 0], 1] += 9
    torch.testing.assert_close(run(), torch.tensor(stock(TEXT)), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(run(), before, atol=1e-2)


@pytest.mark.parametrize(
    "task", ["text2text-generation", "text-generation", FEATURES, "automatic-speech-recognition"]
)
def test_only_a_model_in_the_caller_s_hands_costs_a_pass(
    task, folder_of, head_of, whisper_of, passes
):
    folder, inputs, options = {
        "text2text-generation": lambda: (folder_of("bart"), [TEXT, TEXT], SHORT),
        "text-generation": lambda: (folder_of("llama"), [TEXT, TEXT], SHORT),
        FEATURES: lambda: (head_of(FEATURES, "bert"), [TEXT, TEXT], {}),
    }.get(task, lambda: (whisper_of("english"), sounds(1, 1), {"generate_kwargs": SHORT}))()
    pipe = pipeline(task, folder)
    pipe(inputs, **options)
    assert not passes
    assert pipe.model is not None and len(passes) == 1
    pipe(inputs, **options)
    assert len(passes) == 2


def test_a_model_without_an_accelerator_costs_none(load, passes):
    model, tokenizer = load("bart")
    pipeline("text2text-generation", model, tokenizer=tokenizer, accelerator="none")(TEXT, **SHORT)
    assert not passes
