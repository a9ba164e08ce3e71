"""Prefill and scoring, the cache's slots, and prompts that join, leave and give way."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from accel_pipelines.engine import engine
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK, KVCache, slot_bytes
from accel_pipelines.engine.request import Prompt, with_limit
from accel_pipelines.kernels.cpu.backend import CpuKernels
from tests.engine.test_engine import built, job_for
from tests.engine.test_generate import random_options
from tests.steps import lengths_in, watch_slots, watch_steps
from tests.tiny import sentences


def state_for(model, sources):
    state = DecodeState(model, KVCache(model, 0), 1)
    state.add([Prompt(0, source, 0) for source in sources])
    return state


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("family", ["flan", "m2m100"])
def test_scoring_and_prefill_give_decodings_bits(family, precision, load):
    module, tokenizer = load(family)
    model, job = built(module, CpuKernels(precision)), job_for(module, tokenizer, max_length=25)
    job = replace(
        job, settings=job.settings | {"num_beams": 1, "eos_token_id": tokenizer.eos_token_id}
    )
    outputs = [best for [best] in engine.Engine(model, 1).generate(job)]
    counts = np.array([len(each.tokens) - 1 for each in outputs])
    inputs = np.concatenate([each.tokens[:-1] for each in outputs])
    assert len(set(counts)) > 2 and counts.max() > BLOCK

    logits = state_for(model, job.sources).forward(inputs, counts)
    last = logits.tensor()[counts.cumsum() - 1].clone()
    ends, scored = counts.cumsum(), logits.tensor().clone()
    for output, source, end in zip(outputs, job.sources, ends, strict=True):
        state, own = state_for(model, [source]), scored[end - len(output.tokens) + 1 : end]
        for token, expected in zip(output.tokens, own, strict=False):
            assert torch.equal(state.forward(np.array([token])).tensor()[0], expected)
        scores = own.log_softmax(1)[range(len(own)), output.tokens[1:]]
        assert float(scores.mean()) == pytest.approx(output.score, abs=1e-5)

    prefilled = state_for(model, job.sources).forward(inputs, counts, counts.cumsum() - 1)
    assert torch.equal(prefilled.tensor(), last)


@pytest.fixture
def steps(monkeypatch):
    """(cache, slots in use, sequences' lengths) before each step."""
    steps = []
    watch_steps(monkeypatch, lambda d: steps.append((d.cache, d.cache.slots_in_use, lengths_in(d))))
    return steps


def test_the_limit_reserves_nothing(load, steps):
    module, tokenizer = load("t5")
    runner, runs = engine.Engine(built(module), 1), []
    for limit in 500, 10**9:
        job = job_for(module, tokenizer, max_length=limit, eos_token_id=1, early_stopping=True)
        job = replace(job, settings=job.settings | {"no_repeat_ngram_size": 1})  # so that all end
        runs.append((runner.generate(job), [step[1:] for step in steps]))
        assert len(steps[0][2]) == len(job.sources)
        assert steps[-1][0].slots_in_use == 0 and steps[-1][0].values.shape[2] < 10**5
        steps.clear()
    assert runs[0] == runs[1]


def test_a_tight_budget_changes_no_result_and_is_kept(load, steps, monkeypatch):
    used = watch_slots(monkeypatch)
    module, tokenizer = load("bart")
    model, mixed, preempted = built(module), 0, 0
    sources = tokenizer(sentences(12, longest=6)).input_ids
    for seed in range(30):
        choose = random.Random(seed)
        settings = random_options(choose, (sources[seed % 12][1:-1] * 8)[:8], 2)
        settings = {"eos_token_id": 2, **settings, "min_length": choose.choice([0, 22])}
        if choose.random() < 0.3:
            settings |= {"do_sample": True, "num_return_sequences": 2}
        limits = [choose.choice([1, 3, 9, 30, 60]) for _ in sources]
        job = replace(job_for(module, tokenizer, **settings), sources=sources, new_tokens=limits)

        torch.manual_seed(seed)
        expected = [
            engine.Engine(model, 1).generate(
                replace(
                    job, sources=[source], settings=with_limit(job.settings, n), new_tokens=None
                )
            )[0]
            for source, n in zip(sources, limits, strict=True)
        ]
        steps.clear()
        used.clear()
        budget = 90 * max(settings["num_beams"], settings.get("num_return_sequences", 1))
        config = EngineConfig(cache_bytes=budget * slot_bytes(model))
        torch.manual_seed(seed)
        found = engine.Engine(model, choose.randint(1, 2), config=config).generate(job)
        assert found == expected, settings
        assert max(used) <= budget and all(cache.slots_in_use == 0 for cache, _, _ in steps)
        mixed += any(len(set(lengths)) > 1 for _, _, lengths in steps)
        copies = settings.get("num_return_sequences", 1) if settings["num_beams"] == 1 else 1
        preempted += sum(lengths.count(1) for _, _, lengths in steps) > len(sources) * copies
    assert mixed > 10 and preempted > 2


def test_one_prompt_may_outgrow_the_budget(load, steps):
    module, tokenizer = load("t5")
    runner, job = engine.Engine(built(module), 2), job_for(module, tokenizer, max_length=40)
    roomy = runner.generate(job)
    runner = engine.Engine(runner.model, 2, config=EngineConfig(cache_bytes=1))
    steps.clear()
    assert runner.generate(job) == roomy
    assert max(len(lengths) for _, _, lengths in steps) == 2


def test_workers_share_a_small_request_and_keep_to_the_batch_size(load, steps):
    module, tokenizer = load("t5")
    job = replace(job_for(module, tokenizer, num_beams=1, max_length=2), sources=[[5, 6, 1]] * 100)
    for batch_size, expected in (None, [25] * 4), (10, [10] * 10):
        steps.clear()
        engine.Engine(built(module), 4).generate(replace(job, batch_size=batch_size))
        assert [len(lengths) for _, _, lengths in steps] == expected


@pytest.mark.parametrize(("threads", "most_batches"), [(1, 24), (2, 1)])
def test_a_batch_stops_at_enough_slots_for_its_cores(
    threads, most_batches, load, steps, monkeypatch
):
    module, tokenizer = load("t5")
    model = built(module, CpuKernels("int8"))
    job = replace(job_for(module, tokenizer, num_beams=1, max_length=5), sources=[[5, 6, 1]] * 100)
    expected = engine.Engine(model, 1).generate(job)
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)
    for rows, prompts in (3, 10), (15, 15):
        steps.clear()
        # A prompt expects 22 slots.
        config = EngineConfig(most_batches=most_batches, enough_slots=220, enough_rows=rows)
        assert engine.Engine(model, threads, config=config).generate(job) == expected
        assert max(len(lengths) for _, _, lengths in steps) == threads * prompts
