"""Which models get a first pass when they are packed, and what it leaves of their answers."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import transformers

from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.first_pass_fitting import (
    fitted_output_layer,
    own_states,
    with_first_pass,
    would_pay,
)
from accel_pipelines.engine.request import GenerationRequest
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.logits.best_tokens import NO_FIRST_PASS
from accel_pipelines.standalone import load_engine
from tests.engine.test_engine import built

pytestmark = pytest.mark.version_independent
NAME = "google-t5/t5-small"
TEXTS = [
    "translate English to German: The committee met on Tuesday, and put off its vote until spring.",
    "translate English to French: Please keep the receipt, in case the kettle stops working.",
    "translate English to Romanian: The last train leaves at a quarter past eleven.",
    "summarize: qzx 7 ## ζω ;; 0x1F http://a.b/c",
]


@pytest.fixture(scope="module")
def plain():
    return built(transformers.AutoModelForSeq2SeqLM.from_pretrained(NAME), CpuKernels("int8"))


@pytest.fixture(scope="module")
def checked(plain):
    return fitted_output_layer(plain, 1, partial(own_states, plain))


@pytest.fixture(scope="module")
def fitted(plain, checked):
    return replace(plain, output_layer=checked[0])


def test_packing_gives_the_same_one_on_any_threads_if_it_holds(checked):
    (layer, holds), packed = checked, load_engine(NAME, "int8", 2).engine.model.output_layer.packed
    np.testing.assert_equal(packed.first_pass, layer.packed.first_pass if holds else NO_FIRST_PASS)


def test_a_real_model_passes_the_check(plain, checked):
    """One sample of its states in six fails, and each kind of CPU draws its own."""
    others = (lambda seed, n=n: own_states(plain, 4 * n + seed) for n in range(1, 5))
    assert checked[1] or any(fitted_output_layer(plain, 2, each)[1] for each in others)


@pytest.mark.parametrize("options", [{}, {"num_beams": 4}, {"repetition_penalty": 1.3}])
def test_it_keeps_the_answers_in_any_batch_and_either_loop(options, plain, fitted):
    settings = {"decoder_start_token_id": 0, "eos_token_id": 1, "max_length": 30, **options}
    sources = transformers.AutoTokenizer.from_pretrained(NAME)(TEXTS).input_ids
    found = Engine(fitted, 2).generate(job := GenerationRequest(sources, settings, True))
    stepwise = Engine(fitted, 1, config=EngineConfig(most_steps=0))
    assert found == [stepwise.generate(job.part([n]))[0] for n in range(len(sources))]
    pairs = zip(found, Engine(plain, 2).generate(job), strict=True)
    same = [abs(a.score - b.score) for [a], [b] in pairs if a.tokens == b.tokens]
    assert len(same) >= 2 and 0 < max(same) < 0.1  # A near tie may tip, by the CPU's rounding.


@pytest.mark.parametrize("always_ends", [False, True])
def test_random_weights_fail_the_check(always_ends):
    torch.manual_seed(0)
    config = transformers.MarianConfig(
        vocab_size=11_000, d_model=384, encoder_layers=1, decoder_layers=1, encoder_ffn_dim=8,
        decoder_ffn_dim=8, scale_embedding=True, init_std=0.2, pad_token_id=0,
        decoder_start_token_id=0,
    )  # fmt: skip
    module = transformers.MarianMTModel(config).eval()
    module.final_logits_bias[0, 1] = 500.0 * always_ends
    model = built(module, CpuKernels("int8"))
    assert would_pay(model) and with_first_pass(model, 2) is model


@pytest.mark.parametrize(("width", "in_int4"), [(1024, True), (1152, False)])
def test_a_wide_model_in_int4_is_spared_the_memory_of_fitting(width, in_int4):
    config = transformers.LlamaConfig(
        vocab_size=8000, hidden_size=width, num_hidden_layers=1, intermediate_size=8,
        num_attention_heads=1, head_dim=32,
    )  # fmt: skip
    module = transformers.LlamaForCausalLM(config).eval()
    assert [would_pay(built(module, CpuKernels(x))) for x in ("int8", "int4")] == [True, in_int4]
