"""Small decoders as their real kin are stored: multimodal, with experts, or in several dtypes."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from accel_pipelines import (
    AccelerationWarning,
    UnsupportedError,
    optimize,
    pipeline,
)
from accel_pipelines.dropin.hf.customization import bind_module
from accel_pipelines.vocabulary import reduce_train_vocab_and_context
from accel_pipelines.weights.digests import weights_digest
from tests import tiny_decoders
from tests.engine.test_decoders import GREEDY, TASK, edited, generated, tokens_from
from tests.tiny_decoders import MULTIMODAL, TURN, prompts, those_installed

TEXTS = [*prompts(3), f"{TURN} stone far blue far:"]  # The last has the placeholders.
LOGITS = {"return_dict_in_generate": True, "output_logits": True, "max_new_tokens": 3}
WEIGHTS = "model.safetensors"
each_multimodal = pytest.mark.parametrize(
    "family", [f"{each}_multimodal" for each in those_installed(*MULTIMODAL)]
)


def stays_in_its_files(pipe):
    report = pipe.acceleration
    return report.used == "engine" and not report.notes and pipe._checkpoint._model is None


def assert_same_logits(pipe, model, tokenizer):
    expected = model.generate(**tokenizer(TEXTS[-1], return_tensors="pt"), **LOGITS).logits
    [found] = pipe(TEXTS[-1], do_sample=False, **LOGITS)
    torch.testing.assert_close(
        torch.tensor(found["logits"]), torch.cat(expected), atol=1e-4, rtol=0
    )


def rewritten(source, folder, edit, **changes):
    edited(source, folder, **changes)
    save_file(edit(load_file(folder / WEIGHTS)), folder / WEIGHTS, {"format": "pt"})
    return str(folder)


@each_multimodal
def test_the_text_part_by_name(family, folder_of, load):
    pipe, (model, tokenizer) = pipeline(TASK, folder_of(family), **GREEDY), load(family)
    assert tokens_from(pipe, TEXTS) == generated(model, tokenizer, TEXTS, **GREEDY)
    assert_same_logits(pipe, model, tokenizer)
    assert stays_in_its_files(pipe)

    options = {"tgt_lang": "de", "src_lang": "en", "max_new_tokens": 6}
    translator = pipeline(model=folder_of(family), **options)
    slow = pipeline("translation", folder_of(family), accelerator="none", **options)
    assert translator(TEXTS[:2]) == slow(TEXTS[:2]) and stays_in_its_files(translator)

    answers, digest = pipe(TEXTS), pipe._checkpoint.digest()
    stock = transformers.pipeline(TASK, folder_of(family)).model
    assert type(pipe.model) is type(slow.model) is type(stock) and pipe(TEXTS) == answers
    assert digest == weights_digest(stock)


def an_image(family, config):
    """What `generate` takes beside the placeholders, and their number."""
    if family.startswith("qwen35"):
        return {"pixel_values": torch.rand(4, 24), "image_grid_thw": torch.tensor([[1, 2, 2]])}, 1
    if family.startswith("gemma4"):
        places = torch.cartesian_prod(torch.arange(3), torch.arange(3))[None]
        return {"pixel_values": torch.rand(1, 9, 768), "image_position_ids": places}, 1
    if family.startswith("ministral3"):
        return {"pixel_values": torch.rand(1, 3, 16, 8), "image_sizes": torch.tensor([[16, 8]])}, 2
    return {"pixel_values": torch.rand(1, 3, 8, 8)}, config.mm_tokens_per_image


@each_multimodal
def test_a_loaded_model_leaves_only_images_to_transformers(family, load):
    model, tokenizer = load(family)
    fast, inputs = optimize(model), tokenizer(TEXTS, padding=True, return_tensors="pt")
    types = {"gemma3": "token_type_ids", "ministral3": None}
    name = types.get(family.removesuffix("_multimodal"), "mm_token_type_ids")
    inputs |= {name: 0 * inputs.input_ids} if name else {}
    assert fast.generate(**inputs, **GREEDY).equal(model.generate(**inputs, **GREEDY))
    assert fast.acceleration.used == "engine" and not fast.acceleration.notes

    image, count = an_image(family, model.config)
    inputs = tokenizer(TURN * count + TEXTS[0], return_tensors="pt")
    inputs |= image | ({name: (inputs.input_ids == 1).long()} if name else {})
    with pytest.warns(AccelerationWarning, match="pixel_values"):
        found = fast.generate(**inputs, **LOGITS).logits
    torch.testing.assert_close(found, model.generate(**inputs, **LOGITS).logits, atol=0, rtol=0)


@pytest.mark.parametrize(
    "family",
    those_installed(
        "qwen3_moe", "granite_moe", "hy3", "qwen35_moe_multimodal", "gemma4_multimodal"
    ),
)
def test_float32_tensors_among_bfloat16_ones_are_not_rounded(family, folder_of, tmp_path):
    def halved(tensors):
        small = ("A_log", "norm.weight", "gate.weight", "router.layer.weight", "expert_bias")
        is_small = {n: n.endswith(small) and "input_gate" not in n for n in tensors}
        return {n: x if is_small[n] else x.bfloat16() for n, x in tensors.items()}

    config = json.loads(Path(folder_of(family), "config.json").read_text())
    changes = {"dtype": "bfloat16"}
    if family.startswith("qwen35"):  # Only its text part says so.
        changes = {"dtype": None, "text_config": config["text_config"] | changes}
    folder = rewritten(folder_of(family), tmp_path / "mixed", halved, **changes)
    (tmp_path / "mixed/generation_config.json").unlink()
    pipe = pipeline(TASK, folder)
    assert pipe._checkpoint.stored.is_bfloat16
    exact, tokenizer = tiny_decoders.load(folder, dtype=torch.float32)
    assert_same_logits(pipe, exact, tokenizer)
    assert stays_in_its_files(pipe)

    loaded = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto")
    for name, weight in loaded.named_parameters():
        if family == "hy3" and name.endswith("mlp.gate.weight"):  # transformers 5.15 rounds it.
            weight.data = exact.get_parameter(name).data
    assert pipe._checkpoint.digest() == weights_digest(loaded)
    assert pipe._checkpoint.generation_options["eos_token_id"] == 2
    assert optimize(loaded).generate.runner.serving({}).engine.model.runtime.bfloat16_weights


@pytest.mark.parametrize("family", those_installed("ministral3_multimodal", "qwen35_multimodal"))
def test_the_config_that_transformers_reads_decides_on_tying(family, folder_of, tmp_path):
    folder = edited(folder_of(family), tmp_path / "edited", tie_word_embeddings=True)
    pipe = pipeline(TASK, folder)
    assert_same_logits(pipe, *tiny_decoders.load(folder))
    assert stays_in_its_files(pipe)


@pytest.mark.parametrize("family", those_installed("ministral3_multimodal"))
def test_transformers_widens_float8_for_the_engine(family, folder_of, tmp_path):
    def quantised(tensors):
        for name in [n for n in tensors if n.endswith("proj.weight") and "language_model" in n]:
            scale, module = (
                (tensors[name].abs().max() / 448).bfloat16(),
                name.removesuffix("weight"),
            )
            tensors[name] = (tensors[name] / scale).to(torch.float8_e4m3fn)
            tensors |= {f"{module}weight_scale_inv": scale, f"{module}activation_scale": scale + 0}
        return tensors

    settings = {
        "quant_method": "fp8", "activation_scheme": "static", "weight_block_size": None,
        "modules_to_not_convert": ["model.vision_tower", "model.multi_modal_projector", "lm_head"],
    }  # fmt: skip
    folder = rewritten(folder_of(family), tmp_path / "fp8", quantised, quantization_config=settings)
    pipe = pipeline(TASK, folder)
    assert_same_logits(pipe, *tiny_decoders.load(folder))
    assert pipe.acceleration.used == "engine"


def test_a_text_part_that_transformers_lacks_is_no_damage(folder_of, tmp_path):
    """As Ministral 3 is in 4.57."""
    changes = {"model_type": "mistral3", "text_config": {"model_type": "ministral9"}}
    with pytest.raises(ValueError, match=r"built on ministral9.* Upgrade transformers"):
        pipeline(TASK, edited(folder_of("gemma3"), tmp_path / "edited", **changes))


@pytest.mark.parametrize(
    ("family", "module", "setting", "value"),
    [
        case
        for case in [
            ("granite", "model", "embedding_multiplier", 2.0),
            ("granite", "model.layers.1", "residual_multiplier", 1.0),
            ("smollm3", "model.layers.1.self_attn", "use_rope", 1),
            ("hy3", "model.layers.1.mlp.gate", "top_k", 3),
            ("hy3", "model.layers.1.mlp.gate", "router_scaling_factor", 1.0),
            ("gemma4", "model", "per_layer_input_scale", 1.0),
        ]
        if those_installed(case[0])
    ],
)
def test_a_modules_own_setting_is_not_lost(family, module, setting, value, load):
    model, tokenizer = load(family)
    fast, inputs = optimize(model), tokenizer(TEXTS[0], return_tensors="pt")
    for each in model, fast:
        setattr(each.get_submodule(module), setting, value)
    with pytest.warns(AccelerationWarning, match=f"changed {setting}"):
        found = fast.generate(**inputs, **LOGITS).logits
    torch.testing.assert_close(found, model.generate(**inputs, **LOGITS).logits)


@pytest.mark.parametrize("family", those_installed("gemma4_multimodal"))
def test_the_text_parts_config_is_followed_and_checked(family, load):
    model, tokenizer = load(family)
    fast, inputs = optimize(model), tokenizer(TEXTS[0], return_tensors="pt")
    for each in model, fast:
        each.config.text_config.final_logit_softcapping = 2.0
    found, expected = (each.generate(**inputs, **LOGITS).logits for each in (fast, model))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert fast.acceleration.used == "engine"

    with pytest.raises(UnsupportedError, match="further table of tokens"):
        reduce_train_vocab_and_context(model, tokenizer, TEXTS)
    model.config.is_causal = False
    with pytest.raises(UnsupportedError, match="bidirectional"):
        bind_module(model)
    model.config.is_causal = True
    if hasattr(model.config, "per_layer_config"):
        model.config.text_config.per_layer_config = {0: {"intermediate_size": 8}}
        with pytest.raises(UnsupportedError, match="intermediate_size by layer"):
            bind_module(model)


@pytest.mark.parametrize("family", those_installed("qwen35_moe_multimodal"))
def test_lora_on_a_delta_net_is_merged_and_on_stacked_experts_falls_back(family, load):
    import peft

    def adapted(**targets):
        config = peft.LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False, **targets)
        return peft.get_peft_model(load(family)[0], config).eval()

    def assert_as_it_is(fast, model, used):
        found, expected = (each.generate(**inputs, **LOGITS).logits for each in (fast, model))
        torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)
        assert fast.acceleration.used == used

    torch.manual_seed(0)
    inputs = load(family)[1](TEXTS[0], return_tensors="pt")
    model = adapted(target_modules="all-linear")
    assert_as_it_is(optimize(model), model, "engine")
    model = adapted(target_modules=["q_proj"], target_parameters=["experts.down_proj"])
    with pytest.warns(AccelerationWarning):
        assert_as_it_is(optimize(model), model, "none")
