"""The compiled decoding loop has the bits of the search that Python steps."""

import random
from dataclasses import replace

import numpy as np
import pytest

from accel_pipelines.engine.compiled_decoding import CompiledDecoding
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.decoding import Pause
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.kv_cache import KVCache, slot_bytes
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import GenerationRequest, Prompt
from accel_pipelines.kernels.cpu.backend import CpuKernels
from tests.engine.test_engine import built
from tests.engine.test_generate import random_options
from tests.steps import watch_slots
from tests.tiny import sentences
from tests.tiny_decoders import those_installed

pytestmark = pytest.mark.version_independent
IN_PYTHON = EngineConfig(most_steps=0)


@pytest.fixture
def calls(monkeypatch):
    calls, advance = [], CompiledDecoding.advance
    monkeypatch.setattr(
        CompiledDecoding, "advance", lambda *call: calls.append(1) or advance(*call)
    )
    return calls


@pytest.mark.parametrize(
    ("family", "precision"),
    [
        ("t5", "int8"), ("t5", "float32"), ("bart", "bfloat16"), ("m2m100", "int8"),
        ("marian", "float32"), ("gpt2", "float32"), ("mistral", "int4"),
        *((family, "int8") for family in those_installed("granite_moe", "gemma4")),
    ],
)  # fmt: skip
def test_random_options_batches_and_limits(family, precision, load, calls, monkeypatch):
    module, tokenizer = load(family)
    model, end, used = (
        built(module, CpuKernels(precision)),
        tokenizer.eos_token_id,
        watch_slots(monkeypatch),
    )
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)
    for seed in range(40):
        choose = random.Random(f"{family}{precision}{seed}")
        sources = tokenizer(sentences(choose.choice([1, 5, 14]), seed)).input_ids
        common = choose.choices([token for own in sources for token in own], k=8)
        settings = {"eos_token_id": end, "decoder_start_token_id": 0}
        settings |= random_options(choose, common, end)
        if choose.random() < 0.15:
            settings["forced_eos_token_id"] = [end, common[4], common[0]]
        if choose.random() < 0.1:  # It leaves fewer ways to go on than there are beams.
            settings["suppress_tokens"] = list(range(2, model.spec.decoder.vocabulary))
        if choose.random() < 0.2 and not model.is_decoder_only:
            settings["decoder_input_ids"] = [own[: choose.randint(1, 4)] for own in sources]
        limits = [choose.choice([1, 2, 9, 30]) for _ in sources]
        job = GenerationRequest(sources, settings, choose.random() < 0.6, new_tokens=limits)
        options = Engine(model, 1).options_for(settings)
        options = replace(options, phrases_see_start_token=choose.random() < 0.5)
        calls.clear()
        expected = Engine(model, 1, config=IN_PYTHON).generate(job, options)
        assert not calls

        slots = choose.choice([150, 10_000]) * options.rows
        config = EngineConfig(
            most_steps=choose.choice([1, 3, 64]), most_rows=choose.choice([6, 256]),
            most_batches=choose.choice([1, 24]), prefill_tokens=choose.choice([5, 384]),
            cache_bytes=slots * slot_bytes(model), fewest_decoder_slots=slots,
            decoder_cache_bytes=0, first_guess=1,
        )  # fmt: skip
        used.clear()
        found = Engine(model, choose.randint(1, 3), config=config).generate(job, options)
        assert found == expected, settings
        assert calls and max(used) <= slots


def test_a_step_that_takes_long_runs_in_parts(load, monkeypatch, calls):
    module, tokenizer = load("t5")
    settings = {"decoder_start_token_id": 0, "max_length": 9, "num_beams": 3}
    model, job = built(module), GenerationRequest(tokenizer(sentences(5)).input_ids, settings)
    expected = Engine(model, 1).generate(job)
    assert len(calls) == 1
    monkeypatch.setattr("accel_pipelines.engine.compiled_decoding.WORK_AT_ONCE", 1)
    monkeypatch.setattr("accel_pipelines.engine.compiled_decoding._WORK_IN_A_CALL", 1)
    assert Engine(model, 1).generate(job) == expected
    assert len(calls) == 1 + 8


@pytest.mark.parametrize(
    ("changes", "steps"),
    [
        ({}, 29),
        ({"ended": 2}, 9),
        ({"rings": 1}, 1),
        ({"rings": 1, "fewest_steps": 5}, 5),
        ({"slots": 60}, 1),
    ],
)
def test_it_returns_when_the_scheduler_has_work(changes, steps, load):
    model = built(load("t5")[0])
    cache, options = KVCache(model, 1000), SearchOptions(start_token=0, max_length=0)
    decoding = CompiledDecoding(model, cache, options, EngineConfig())
    decoding.add([Prompt(index, [5, 6, 1], limit) for index, limit in enumerate([4, 10, 30])])
    finished = decoding.advance(Pause(1000, 1, 3, np.zeros(1, np.int64), 0)._replace(**changes))
    assert decoding._tables.places["length"].max() == 1 + steps
    assert len(finished) == sum(limit <= 1 + steps for limit in (4, 10, 30))
    decoding.keep(np.zeros(len(decoding.running), bool))
    assert cache.slots_in_use == 0 and not cache.holders.any()
