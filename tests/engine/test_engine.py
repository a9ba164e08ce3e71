"""The engine's parts that the pipelines' results do not show."""

import random
import time
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch

from accel_pipelines import UnsupportedError
from accel_pipelines.common.batching import BatchLimits, plan_batches
from accel_pipelines.engine import engine
from accel_pipelines.engine.model.builder import build_model
from accel_pipelines.engine.request import GenerationRequest
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.reference import ReferenceKernels
from accel_pipelines.parallel.cores import cpu_quotas
from accel_pipelines.parallel.pool import parallel_map
from accel_pipelines.parallel.team import lend_team_to_torch, team_size
from tests.tiny import FAMILIES, sentences


def job_for(model, tokenizer, **settings):
    start = model.config.decoder_start_token_id
    settings = {"decoder_start_token_id": start, "max_length": 12, "num_beams": 2, **settings}
    return GenerationRequest(tokenizer(sentences(8)).input_ids, settings, with_scores=True)


def test_batches_hold_every_input_once_within_the_limits():
    for seed in range(300):
        choose = random.Random(seed)
        lengths = [choose.randint(1, 90) for _ in range(choose.randint(0, 60))]
        limits = BatchLimits(choose.randint(1, 20), choose.randint(50, 900), choose.randint(0, 40))
        batches = plan_batches(lengths, limits, choose.randint(1, 5))
        order = [index for batch in batches for index in batch]
        assert sorted(order) == list(range(len(lengths)))
        assert [lengths[index] for index in order] == sorted(lengths, reverse=True)
        for batch in batches:
            assert 1 <= len(batch) <= limits.inputs
            tokens = sum(lengths[index] + limits.reserve for index in batch)
            assert tokens <= limits.tokens or len(batch) == 1


def test_every_worker_gets_an_equal_share():
    batches = plan_batches([10] * 100, BatchLimits(inputs=40, tokens=10**6), workers=4)
    assert [len(batch) for batch in batches] == [25] * 4


@pytest.mark.parametrize("family", FAMILIES)
def test_the_plain_kernels_give_the_fused_ones_results(family, load):
    model, tokenizer = load(family)
    fused, plain = (
        engine.Engine(build_model(model, kernels).scripted(), 1).generate(job_for(model, tokenizer))
        for kernels in (CpuKernels("float32"), ReferenceKernels(torch.float32, torch.device("cpu")))
    )
    for [ours], [twin] in zip(fused, plain, strict=True):
        assert ours.tokens == twin.tokens
        assert ours.score == pytest.approx(twin.score, abs=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_gpu_precisions_on_a_cpu(dtype, load):
    model, tokenizer = load("flan")
    exact, rough = (
        engine.Engine(build_model(model, ReferenceKernels(kind, torch.device("cpu"))), 1).generate(
            job_for(model, tokenizer, max_length=3)
        )
        for kind in (torch.float32, dtype)
    )
    assert [h.score for [h] in rough] == pytest.approx([h.score for [h] in exact], abs=0.05)


@pytest.mark.parametrize(
    ("settings", "scored", "screened"),
    [
        ({"num_beams": 1, "no_repeat_ngram_size": 2}, False, True),
        ({"num_beams": 1}, True, False),
        ({"num_beams": 1, "repetition_penalty": 1.2}, False, False),
        ({"num_beams": 1, "do_sample": True}, False, False),
        ({"num_beams": 2}, False, False),
    ],
)
def test_only_greedy_search_without_scores_is_screened(settings, scored, screened, load):
    model, tokenizer = load("t5")
    network = build_model(model, CpuKernels("float32"))
    screen = Mock(wraps=network.screen)
    job = replace(job_for(model, tokenizer, **settings), with_scores=scored)
    engine.Engine(replace(network, screen=screen), 1).generate(job)
    assert screen.best.called == screen.prepare.called == screened


@pytest.mark.parametrize("token", [1, 70])
def test_a_damaged_output_layer_is_an_error_under_the_screen(token, load, monkeypatch):
    monkeypatch.setattr("accel_pipelines.kernels.cpu.logits.pruned_argmax._PANELS_AT_ONCE", 4)
    model, tokenizer = load("flan")
    model.resize_token_embeddings(1000, mean_resizing=False)
    model.lm_head.weight.data[token, 0] = torch.inf
    job = replace(job_for(model, tokenizer, num_beams=1), with_scores=False)
    with pytest.raises(FloatingPointError):
        engine.Engine(build_model(model, CpuKernels("float32")), 1).generate(job)


def test_the_screen_is_made_whatever_the_default_device(load):
    model, tokenizer = load("t5")
    runner = engine.Engine(build_model(model, CpuKernels("float32")), 1)
    job = job_for(model, tokenizer, num_beams=1)
    with torch.device("meta"):
        found = runner.generate(replace(job, with_scores=False))
    assert [h.tokens for [h] in found] == [h.tokens for [h] in runner.generate(job)]


def test_a_cache_that_must_grow_changes_nothing(load, monkeypatch):
    model, tokenizer = load("t5")
    network, job = build_model(model, CpuKernels("float32")), job_for(model, tokenizer)
    roomy = engine.Engine(network, 1).generate(job)
    monkeypatch.setattr(engine, "_CACHE_BYTES", 3000)
    assert engine.Engine(network, 1).generate(job) == roomy


@pytest.mark.parametrize("beams", [1, 2, 4, 9])
def test_outputs_at_their_limit_fit_the_planned_cache(beams, load, monkeypatch):
    model, tokenizer = load("t5")
    kernels, asked = CpuKernels("float32"), []
    runner, empty = engine.Engine(build_model(model, kernels), 1), kernels.empty_cache
    monkeypatch.setattr(kernels, "empty_cache", lambda *args: asked.append(args[0]) or empty(*args))
    for length in range(2, 20):
        asked.clear()
        runner.generate(job_for(model, tokenizer, num_beams=beams, max_length=length))
        assert asked == ["memory", "cache"]


@pytest.mark.parametrize("cap", [1, 2])
def test_the_last_batch_lends_idle_cores_to_torch_up_to_its_cap(cap):
    def run(last):
        while last and team_size() < 2:
            time.sleep(0.01)
        lend_team_to_torch()
        return torch.get_num_threads()

    before = torch.get_num_threads()
    assert parallel_map(run, [False, True], 2, torch_threads=cap) == [1, cap]
    assert torch.get_num_threads() == before


def test_missing_and_left_over_weights_are_refused(load):
    model, _ = load("bart")
    model.model.encoder.register_buffer("extra", torch.ones(3))
    with pytest.raises(UnsupportedError, match=r"no place for the weight model\.encoder\.extra"):
        build_model(model, CpuKernels("float32"))
    model, _ = load("bart")
    del model.model.decoder.layers[1].fc2.weight
    with pytest.raises(UnsupportedError, match=r"no weight model\.decoder\.layers\.1\.fc2"):
        build_model(model, CpuKernels("float32"))


def test_a_weight_of_another_shape_never_reaches_a_kernel(load):
    model, _ = load("bart")
    model.model.decoder.layers[1].fc2 = torch.nn.Linear(5000, 40)
    with pytest.raises(UnsupportedError, match="fc2 has a weight of another shape"):
        build_model(model, CpuKernels("float32"))


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [1.5]),
        ("0::/a/b", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "300000 100000\n"}, [3.0]),
        ("3:cpu:/x", {"cpu/cpu.cfs_quota_us": "500", "cpu/cpu.cfs_period_us": "1000"}, [0.5]),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)  # fmt: skip
def test_container_quotas(membership, files, expected, tmp_path):
    for name, content in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(cpu_quotas(tmp_path / "membership", tmp_path)) == expected
