"""The engine's parts that the pipelines' results do not show."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch

from accel_pipelines import UnsupportedError, pipeline
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.engine.audio import AudioWindow
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import GenerationRequest
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.reference.backend import ReferenceKernels
from accel_pipelines.models.builder import build_model, scripted
from tests.reference import assert_matches_generate
from tests.tiny import FAMILIES, sentences


def built(model, kernels=None):
    return build_model(bind_module(model), kernels or CpuKernels("float32"))


def job_for(model, tokenizer, **settings):
    start = model.config.decoder_start_token_id
    settings = {"decoder_start_token_id": start, "max_length": 12, "num_beams": 2, **settings}
    return GenerationRequest(tokenizer(sentences(8)).input_ids, settings, with_scores=True)


@pytest.mark.version_independent
@pytest.mark.parametrize("family", FAMILIES)
def test_the_reference_kernels_give_the_fused_ones_results(family, load):
    model, tokenizer = load(family)
    fused, reference = (
        Engine(scripted(built(model, kernels)), 1).generate(job_for(model, tokenizer))
        for kernels in (CpuKernels("float32"), ReferenceKernels(torch.float32, torch.device("cpu")))
    )
    for [ours], [theirs] in zip(fused, reference, strict=True):
        assert ours.tokens == theirs.tokens
        assert ours.score == pytest.approx(theirs.score, abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_gpu_precisions_on_a_cpu(dtype, load):
    model, tokenizer = load("flan")
    exact, lowered = (
        Engine(built(model, ReferenceKernels(kind, torch.device("cpu"))), 1).generate(
            job_for(model, tokenizer, max_length=3)
        )
        for kind in (torch.float32, dtype)
    )
    assert [h.score for [h] in lowered] == pytest.approx([h.score for [h] in exact], abs=0.05)


@pytest.mark.parametrize(
    ("settings", "scored", "pruned"),
    [
        ({"num_beams": 1, "no_repeat_ngram_size": 2}, False, True),
        ({"num_beams": 1}, True, False),
        ({"num_beams": 1, "repetition_penalty": 1.2}, False, False),
        ({"num_beams": 1, "do_sample": True}, False, False),
        ({"num_beams": 2}, False, False),
    ],
)
def test_only_greedy_search_without_scores_is_pruned(settings, scored, pruned, load):
    model, tokenizer = load("t5")
    job = replace(job_for(model, tokenizer, **settings), with_scores=scored)
    runner = Engine(built(model), 1)
    runner.model.output_layer.prepare_argmax()
    runner.model.output_layer.packed.pruned.spread[:] = np.nan
    with pytest.raises(FloatingPointError) if pruned else nullcontext():
        runner.generate(job)


@pytest.mark.parametrize("token", [1, 70])
def test_a_damaged_output_layer_is_an_error_when_pruned(token, load, monkeypatch):
    monkeypatch.setattr("accel_pipelines.kernels.cpu.logits.pruned_argmax._PANELS_AT_ONCE", 4)
    model, tokenizer = load("flan")
    model.resize_token_embeddings(1000, mean_resizing=False)
    model.lm_head.weight.data[token, 0] = torch.inf
    job = replace(job_for(model, tokenizer, num_beams=1), with_scores=False)
    with pytest.raises(FloatingPointError):
        Engine(built(model), 1).generate(job)


def test_the_pruned_argmax_is_made_whatever_the_default_device(load):
    model, tokenizer = load("t5")
    runner = Engine(built(model), 1)
    job = job_for(model, tokenizer, num_beams=1)
    with torch.device("meta"):
        found = runner.generate(replace(job, with_scores=False))
    assert [h.tokens for [h] in found] == [h.tokens for [h] in runner.generate(job)]


def test_missing_and_left_over_weights_are_refused(load):
    model, _ = load("bart")
    model.model.encoder.register_buffer("extra", torch.ones(3))
    with pytest.raises(UnsupportedError, match=r"no place for the weight model\.encoder\.extra"):
        built(model)
    model, _ = load("bart")
    del model.model.decoder.layers[1].fc2.weight
    with pytest.raises(UnsupportedError, match=r"no weight model\.decoder\.layers\.1\.fc2"):
        built(model)


def test_a_weight_of_another_shape_never_reaches_a_kernel(load):
    model, _ = load("bart")
    model.model.decoder.layers[1].fc2 = torch.nn.Linear(5000, 40)
    with pytest.raises(UnsupportedError, match="fc2 has a weight of another shape"):
        built(model)
    model, _ = load("m2m100")
    model.model.encoder.embed_positions.weights = torch.zeros(302, 39)
    with pytest.raises(UnsupportedError, match="weights has another shape"):
        built(model)


def test_a_bias_that_was_added_or_removed_is_followed(load):
    (marian, tokenizer), (t5, t5_tokenizer) = load("marian"), load("t5")
    marian.model.decoder.layers[0].self_attn.v_proj.bias = None
    t5.decoder.block[0].layer[2].DenseReluDense.wo.bias = torch.nn.Parameter(torch.randn(40))
    for model, own in (marian, tokenizer), (t5, t5_tokenizer):
        pipe = pipeline("text2text-generation", model, tokenizer=own, fallback=False)
        assert_matches_generate(pipe, model, sentences(3), num_beams=2, max_length=9)


@pytest.mark.version_independent
def test_running_on_arrays_calls_no_module_and_gives_the_modules_bits(load):
    module, tokenizer = load("bart")
    model, job = built(module), job_for(module, tokenizer)
    expected = Engine(scripted(model), 1).generate(job)
    with patch.object(torch.nn.Module, "__call__", side_effect=AssertionError):
        assert Engine(model, 1).generate(job) == expected


@pytest.mark.parametrize(
    ("version", "expected"),
    [("4.57.6", [0, 0]), ("5.9.0", [0, 0]), ("5.18.0", [1, 0]), ("5.24.0.dev0", [1, 1])],
)
def test_search_follows_the_installed_transformers(version, expected, monkeypatch):
    monkeypatch.setattr("accel_pipelines.common.imports.transformers_version", lambda: version)
    options = SearchOptions.from_settings({"decoder_start_token_id": 0, "max_length": 5}, 9)
    assert [options.phrases_see_start_token, options.sorts_sampled_beams] == expected


@pytest.mark.version_independent
def test_a_part_of_a_request_keeps_each_input_with_its_own_audio():
    windows = [AudioWindow(torch.zeros(1, 1)) for _ in range(3)]
    part = GenerationRequest([[1], [2], [3]], audio=windows).part([2, 0])
    assert (part.sources, part.audio) == ([[3], [1]], [windows[2], windows[0]])
