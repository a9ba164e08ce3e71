"""Decoder-only models on the engine, against live `generate`."""

import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from accel_pipelines import (
    AccelerationWarning,
    LengthLimitWarning,
    UnsupportedError,
    optimize,
    pipeline,
)
from accel_pipelines.engine import engine
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.prompt_reader import PromptReader
from accel_pipelines.engine.request import GenerationRequest
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.reference.backend import ReferenceKernels
from tests import tiny_decoders
from tests.engine.test_engine import built
from tests.engine.test_generate import random_options
from tests.steps import watch_slots, watch_steps
from tests.tiny_decoders import EACH_ONCE, FAMILIES, prompts, those_installed

TASK, GREEDY = "text-generation", {"do_sample": False, "max_new_tokens": 24}
TEXTS = [*prompts(7), prompts(1, 5, longest=60)[0] * 3, "far"]


def tokens_from(pipe, texts, **options):
    found = pipe(texts, return_tensors=True, **options)
    return [[record["generated_token_ids"] for record in own] for own in found]


def generated(model, tokenizer, texts, /, **options):
    inputs = (tokenizer(text, return_tensors="pt") for text in texts)
    return [model.generate(**each, **options).tolist() for each in inputs]


def edited(folder, target, **changes):
    config = shutil.copytree(folder, target) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return str(target)


def rope(folder, **parameters):
    """A change to the config, as the installed transformers saves it."""
    stored = transformers.AutoConfig.from_pretrained(folder).to_dict()
    if "rope_parameters" in stored:
        return {"rope_parameters": {"rope_theta": 1e4, **parameters}}
    return {"rope_scaling": parameters}


@pytest.mark.parametrize("family", FAMILIES)
def test_family(family, folder_of, load):
    pipe, (model, tokenizer) = pipeline(TASK, folder_of(family), fallback=False), load(family)
    assert pipe.acceleration.used == "engine" and not pipe.acceleration.notes
    assert pipe._runner.checkpoint._model is None
    outputs = [
        own[0]["generated_text"] for own in pipe(prompts(20), return_full_text=False, **GREEDY)
    ]
    assert len(set(outputs)) >= 8, "the model is too dull to prove anything"
    for beams in 1, 3:
        expected = generated(model, tokenizer, TEXTS, num_beams=beams, **GREEDY)
        assert tokens_from(pipe, TEXTS, num_beams=beams, **GREEDY) == expected
    assert pipe._runner.checkpoint._model is None and not pipe.acceleration.notes


@pytest.mark.parametrize("family", EACH_ONCE)
def test_each_steps_logits_on_both_back_ends(family, load, monkeypatch):
    model, tokenizer = load(family)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    options = {"max_new_tokens": 5, "return_dict_in_generate": True, "output_logits": True}
    expected = torch.stack(model.generate(**inputs, **options).logits)
    for is_reference in False, True:
        if is_reference:
            monkeypatch.setattr(
                "accel_pipelines.dropin.accelerators.engine.kernels_for",
                lambda _, device, *__: (ReferenceKernels(torch.float32, device), ()),
            )
        fast = optimize(model, "torchscript", fallback=False)
        found = torch.stack(fast.generate(**inputs, **options).logits)
        torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)
        assert not fast.acceleration.notes


@pytest.mark.parametrize("family", those_installed("llama", "gemma2", "qwen35", "gpt2"))
def test_random_mixes_of_options(family, folder_of, load):
    pipe, (model, tokenizer) = pipeline(TASK, folder_of(family)), load(family)
    choose = random.Random(family)
    for round_ in range(25):
        texts = [*prompts(2, round_), "far"]
        common = list(dict.fromkeys(tokenizer(" ".join(texts + prompts(9))).input_ids))[:8]
        options = random_options(choose, common, tokenizer.eos_token_id)
        if "max_length" in options:
            options = {"max_new_tokens": None, **options, "max_length": 30}
        expected = generated(
            model, tokenizer, texts, do_sample=False, **options, **stops(tokenizer)
        )
        found = tokens_from(pipe, texts, do_sample=False, **options, **stops(tokenizer))
        assert found == expected, options
    assert not pipe.acceleration.notes


def stops(tokenizer):
    return {"stop_strings": ["ll", "e b"], "tokenizer": tokenizer}


@pytest.mark.parametrize(
    "family", those_installed("granite_moe", "gemma3_multimodal", "gemma4", "gpt2")
)
def test_bfloat16_weights_give_float32s_very_bits(family, load, tmp_path):
    model, tokenizer = load(family)
    model.to(torch.bfloat16).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    kept, widened = (pipeline(TASK, str(tmp_path), **own) for own in ({}, {"dtype": "float32"}))
    assert kept.acceleration.precision == widened.acceleration.precision == "float32"
    options = {"return_dict_in_generate": True, "output_logits": True, **GREEDY}
    assert kept(TEXTS[:3], **options) == widened(TEXTS[:3], **options)
    exact = tiny_decoders.load(tmp_path, dtype=torch.float32)
    assert tokens_from(kept, TEXTS, **GREEDY) == generated(*exact, TEXTS, **GREEDY)
    halved, whole = (
        pipe._runner.serving({}).engine.model.decoder.stack for pipe in (kept, widened)
    )
    assert 2 * halved.weights.nbytes == whole.vectors.nbytes - halved.vectors.nbytes > 0
    assert optimize(model).acceleration.precision == "float32"


@pytest.mark.filterwarnings("ignore:bfloat16 is slow")
@pytest.mark.parametrize("named", [{"dtype": torch.bfloat16}, {"precision": "bfloat16"}])
def test_a_named_bfloat16_keeps_its_meaning(named, folder_of):
    pipe, exact = (pipeline(TASK, folder_of("llama"), **own) for own in (named, {}))
    assert (pipe.acceleration.used, pipe.acceleration.precision) == ("engine", "bfloat16")
    options = {"return_dict_in_generate": True, "output_logits": True, "max_new_tokens": 1}
    found, expected = (np.array(each("far blue", **options)[0]["logits"]) for each in (pipe, exact))
    assert 1e-4 < abs(found - expected).max() < 0.3


@pytest.fixture
def entries(monkeypatch):
    """The tokens that each prefill reads, with those of a step that it shares."""
    calls, decode = [], PromptReader._decode
    monkeypatch.setattr(
        PromptReader, "_decode", lambda *call: calls.append(call[1].shape[1]) or decode(*call)
    )
    return calls


@pytest.fixture
def rows(monkeypatch):
    """Of each step."""
    rows = []
    watch_steps(monkeypatch, lambda decoding: rows.append(decoding.rows))
    return rows


def job_of(sources, **settings):
    settings = {"max_new_tokens": 12, "eos_token_id": 2, **settings}
    return GenerationRequest(sources, settings, with_scores=True, seeds=range(len(sources)))


@pytest.mark.parametrize("precision", ["float32", "int8", "int4"])
@pytest.mark.parametrize("family", those_installed("mistral", "gemma4", "qwen35_moe", "gpt2"))
def test_no_bit_depends_on_the_batch_the_chunks_a_prefix_or_the_budget(
    family, precision, load, rows, monkeypatch
):
    model, tokenizer = load(family)
    model, preempted, used = built(model, CpuKernels(precision)), 0, watch_slots(monkeypatch)
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)
    for seed in range(8):
        choose = random.Random(seed)
        prefixes = [tokenizer(text).input_ids for text in prompts(3, seed, longest=40)]
        sources = [
            choose.choice(prefixes)[: choose.choice([1, 9, 99])] + tokenizer(text).input_ids[:cut]
            for text, cut in zip(prompts(12, seed), [0, 0, *[99] * 10], strict=True)
        ]
        options = choose.choice(
            [{}, {"num_beams": 2}, {"do_sample": True, "num_return_sequences": 2}]
        )
        job = job_of(
            sources, max_new_tokens=choose.choice([3, 50]), min_new_tokens=seed * 7, **options
        )
        alone = [engine.Engine(model, 1).generate(job.part([n]))[0] for n in range(len(sources))]
        rows.clear()
        used.clear()
        config = EngineConfig(
            decoder_cache_bytes=0,
            fewest_decoder_slots=(budget := choose.choice([260, 10_000])),
            decoder_team=choose.choice([1, 8]),
            first_guess=1,
            prefill_tokens=choose.choice([5, 384]),
        )
        assert engine.Engine(model, choose.randint(1, 3), config=config).generate(job) == alone
        assert max(used) <= budget
        preempted += budget == 260 and max(rows) > 2
    assert preempted


@pytest.mark.parametrize("family", those_installed("llama", "qwen35"))
@pytest.mark.parametrize("batch_size", [None, 1, 4])
def test_a_shared_prefix_is_read_once_and_a_long_prompt_in_chunks(
    batch_size, family, load, entries
):
    model = built(load(family)[0])
    prefix = [5 + n % 300 for n in range(1001)]
    sources = [[*prefix, 10 + n, 7, 8] for n in range(10)]
    job = replace(job_of(sources, max_new_tokens=1), batch_size=batch_size)
    engine.Engine(model, 2).generate(job)
    times = 1 + (family == "qwen35" and batch_size == 1)  # Only the second shows where it ends.
    assert sum(entries) == times * len(prefix) + 3 * len(sources)
    assert max(entries) <= 384 + len(sources)


def test_a_finished_rows_place_goes_to_the_next_prompt(load, rows):
    job = replace(job_of([[5 + n] for n in range(9)], eos_token_id=None), batch_size=2)
    engine.Engine(built(load("llama")[0]), 1).generate(replace(job, new_tokens=[16, *[2] * 8]))
    assert rows == [2] * 16


@pytest.mark.parametrize(
    ("family", "changes", "reason"),
    [
        ("llama", {"hidden_act": "relu2"}, "relu2"),
        ("llama", {"sliding_window": 4}, "sliding_window"),
        ("gemma3", {"use_bidirectional_attention": True}, "bidirectional"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn"),
        ("gpt2", {"scale_attn_weights": False}, "scale_attn"),
    ],
)
def test_a_config_field_that_the_engine_lacks(family, changes, reason, folder_of, tmp_path):
    folder = edited(folder_of(family), tmp_path / "edited", **changes)
    with pytest.warns(AccelerationWarning, match=reason):
        pipe = pipeline(TASK, folder, fallback=False)
    assert pipe.acceleration.used == "none" and reason in pipe.acceleration.notes[0]
    assert pipe(TEXTS[:2], **GREEDY) == transformers.pipeline(TASK, folder)(TEXTS[:2], **GREEDY)
    with pytest.raises(UnsupportedError, match=reason):
        pipeline(TASK, folder, accelerator="torchscript", fallback=False)


@pytest.mark.parametrize("kind", ["dynamic", "longrope"])
def test_a_scaling_that_follows_the_length_runs_while_it_is_fixed(kind, folder_of, tmp_path):
    own, changes = {"factor": 4.0}, {"max_position_embeddings": 40}
    if kind == "longrope":
        own |= {"short_factor": [1.5] * 10, "long_factor": [9.0] * 10}
        own |= {"original_max_position_embeddings": 40}
    changes |= rope(folder_of("llama"), rope_type=kind, **own)
    folder = edited(folder_of("llama"), tmp_path / "edited", **changes)
    pipe, stock = pipeline(TASK, folder), transformers.pipeline(TASK, folder)
    assert pipe(TEXTS[:3], **GREEDY) == stock(TEXTS[:3], **GREEDY) and not pipe.acceleration.notes
    with pytest.warns(AccelerationWarning, match="only up to 40 positions"):
        assert pipe(TEXTS[7:], **GREEDY) == stock(TEXTS[7:], **GREEDY)
    with pytest.warns(AccelerationWarning, match="only up to 40 positions"):
        options = {"stopping_criteria": [lambda tokens, _: tokens[:, -1] < 0], **GREEDY}
        assert pipe(TEXTS[7], **options) == stock(TEXTS[7], **options)


def test_the_end_of_learned_positions(folder_of):
    pipe = pipeline(TASK, folder_of("gpt2"), **GREEDY)
    with pytest.warns(LengthLimitWarning, match="300 positions"):
        [[tokens]] = tokens_from(pipe, [" far" * 290], min_new_tokens=24)
    assert len(tokens) == 301
    with pytest.raises(ValueError, match="301 tokens: it reads 1 to 300"):
        pipe(" far" * 301)
    with pytest.raises(ValueError, match="past the model's 300 positions"):
        pipe(" far" * 290, min_new_tokens=24, return_dict_in_generate=True)


def test_a_lora_adapter_is_merged(load):
    import peft

    model, tokenizer = load("qwen2")
    plain = generated(model, tokenizer, TEXTS, **GREEDY)
    torch.manual_seed(0)
    config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, lora_alpha=32)
    model = peft.get_peft_model(model, config).eval()
    fast = optimize(model)
    assert generated(fast, tokenizer, TEXTS, **GREEDY) == generated(
        model, tokenizer, TEXTS, **GREEDY
    )
    assert generated(fast, tokenizer, TEXTS, **GREEDY) != plain
    assert fast.acceleration.used == "engine"


def test_a_small_adapter_on_bfloat16_weights_is_not_rounded_away(load):
    import peft

    model, tokenizer = load("qwen2")
    model = peft.get_peft_model(model.bfloat16(), peft.LoraConfig(task_type="CAUSAL_LM")).eval()
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=1e-3)
    options = {"return_dict_in_generate": True, "output_logits": True, "max_new_tokens": 1}
    inputs = tokenizer(TEXTS[0], return_tensors="pt")
    found = optimize(model).generate(**inputs, **options).logits
    torch.testing.assert_close(
        found, model.float().generate(**inputs, **options).logits, atol=1e-4, rtol=0
    )


def test_float32_files_are_not_rounded_for_their_config(folder_of, tmp_path):
    mislabelled = edited(folder_of("llama"), tmp_path / "edited", dtype="bfloat16")
    options = {"return_dict_in_generate": True, "output_logits": True, "max_new_tokens": 1}
    found, expected = (pipeline(TASK, each, **GREEDY) for each in (mislabelled, folder_of("llama")))
    assert found(TEXTS[0], **options) == expected(TEXTS[0], **options)


def test_text_generation_with_an_encoder_is_stocks(load):
    model, tokenizer = load("t5")
    with pytest.warns(AccelerationWarning, match="without an encoder"):
        pipe = pipeline(TASK, model, tokenizer=tokenizer, fallback=False)
    stock = transformers.pipeline(TASK, model, tokenizer=tokenizer)
    assert tokens_from(pipe, TEXTS[:2], **GREEDY) == tokens_from(stock, TEXTS[:2], **GREEDY)
