"""Published decoders whose weights do not download, by their configs and their tensors' shapes.

The facts are from others' listings of these checkpoints, and not from transformers' classes. A
field that is left out has its class's default. Of the parts for images, sound and predicting
further tokens, a few tensors stand for all. Index-Translate-2B is a Qwen3.5-2B.
"""

import json
import math

import pytest
import torch
import transformers

from accel_pipelines.dropin.cold_start import unpacked_checkpoint

_FLOAT32 = ("A_log", "linear_attn.norm.weight", "expert_bias")


def matrices(prefix, **shapes):
    return {f"{prefix}{name}.weight": shape for name, shape in shapes.items()}


def norms(width, *names):
    return {f"{name}.weight": (width,) for name in names}


def gated(prefix, width, inner):
    wide = inner, width
    return matrices(prefix, gate_proj=wide, up_proj=wide, down_proj=wide[::-1])


def attention(width, queries, keys, normed_head=None):
    own = matrices("self_attn.", q_proj=(queries, width), o_proj=(width, queries))
    own |= matrices("self_attn.", k_proj=(keys, width), v_proj=(keys, width))
    own |= norms(width, "input_layernorm", "post_attention_layernorm")
    return own | (norms(normed_head, "self_attn.q_norm", "self_attn.k_norm") if normed_head else {})


def one_by_one(count, width, inner):
    experts = (gated(f"mlp.experts.{number}.", width, inner) for number in range(count))
    return {name: shape for each in experts for name, shape in each.items()}


def stacked(prefix, count, width, inner):
    return {
        f"{prefix}gate_up_proj": (count, 2 * inner, width),
        f"{prefix}down_proj": (count, width, inner),
    }


def decoder(prefix, tokens, width, layers, has_head=False):
    own = matrices(prefix, embed_tokens=(tokens, width), norm=(width,))
    for index, layer in enumerate(layers):
        own |= {f"{prefix}layers.{index}.{name}": shape for name, shape in layer.items()}
    return own | ({"lm_head.weight": (tokens, width)} if has_head else {})


def sizes(tokens, width, inner, layers, heads, key_heads, **others):
    return {
        "vocab_size": tokens, "hidden_size": width, "intermediate_size": inner,
        "num_hidden_layers": layers, "num_attention_heads": heads, "num_key_value_heads": key_heads,
        **others,
    }  # fmt: skip


def qwen3_30b():
    config = sizes(
        151936, 2048, 6144, 48, 32, 4, head_dim=128, norm_topk_prob=True, num_experts=128,
        moe_intermediate_size=768, rope_theta=1e6, rope_scaling=None, sliding_window=None,
        max_window_layers=48, torch_dtype="bfloat16",
    )  # fmt: skip
    layer = attention(2048, 4096, 512, 128) | one_by_one(128, 2048, 768)
    layer["mlp.gate.weight"] = 128, 2048
    return "Qwen3MoeForCausalLM", config, decoder("model.", 151936, 2048, [layer] * 48, True)


def hy_mt2_30b():
    config = sizes(
        120832, 2048, 6912, 48, 32, 4, num_experts=128, moe_intermediate_size=768,
        expert_hidden_dim=768, first_k_dense_replace=1, route_norm=True, qk_norm=True,
        moe_router_use_sigmoid=True, enable_lm_head_fp32=True, rope_theta=11158840.0,
        dtype="bfloat16",
    )  # fmt: skip
    mixer = attention(2048, 4096, 512, 128)
    sparse = mixer | one_by_one(128, 2048, 768) | gated("mlp.shared_mlp.", 2048, 768)
    sparse |= {"mlp.router.gate.weight": (128, 2048), "mlp.expert_bias": (128,)}
    layers = [mixer | gated("mlp.", 2048, 6912), *[sparse] * 47]
    return "HYV3ForCausalLM", config, decoder("model.", 120832, 2048, layers, True)


def qwen35(name, text, feed_forward, is_tied):
    heads, queries = text["linear_num_value_heads"], 256 * text["num_attention_heads"]
    inner, channels = 128 * heads, 4096 + 128 * heads
    delta_net = matrices(
        "linear_attn.", in_proj_qkv=(channels, 2048), in_proj_z=(inner, 2048), norm=(128,),
        in_proj_a=(heads, 2048), in_proj_b=(heads, 2048), conv1d=(channels, 1, 4),
        out_proj=(2048, inner),
    ) | {"linear_attn.A_log": (heads,), "linear_attn.dt_bias": (heads,)}  # fmt: skip
    delta_net |= norms(2048, "input_layernorm", "post_attention_layernorm")
    full = attention(2048, queries, 512, 256) | {"self_attn.q_proj.weight": (2 * queries, 2048)}
    layers = [own | feed_forward for own in [delta_net] * 3 + [full]]
    layers *= text["num_hidden_layers"] // 4
    tensors = decoder("model.language_model.", 248320, 2048, layers, not is_tied)
    tensors |= {"mtp.fc.weight": (2048, 4096), "model.visual.merger.linear_fc2.bias": (2048,)}
    rope = {
        "rope_type": "default", "rope_theta": 10**7, "partial_rotary_factor": 0.25,
        "mrope_interleaved": True, "mrope_section": [11, 11, 10],
    }  # fmt: skip
    text = text | {"tie_word_embeddings": True} if is_tied else text
    text |= {"dtype": "bfloat16", "rope_parameters": rope, "attn_output_gate": True}
    config = {"text_config": text | {"eos_token_id": 248044}, "tie_word_embeddings": is_tied}
    return f"{name}ForConditionalGeneration", config, tensors


def qwen35_2b():
    text = sizes(248320, 2048, 6144, 24, 8, 2, linear_num_value_heads=16)
    return qwen35("Qwen3_5", text, gated("mlp.", 2048, 6144), is_tied=True)


def qwen35_35b():
    text = {"num_hidden_layers": 40, "num_attention_heads": 16, "linear_num_value_heads": 32}
    experts = stacked("mlp.experts.", 256, 2048, 512) | gated("mlp.shared_expert.", 2048, 512)
    experts |= matrices("mlp.", gate=(256, 2048), shared_expert_gate=(1, 2048))
    return qwen35("Qwen3_5Moe", text, experts, is_tied=False)


def gemma4(text, period, full_key_heads, in_each_layer=(), others=(), name="Gemma4"):
    """The layers that share keys and values hold their own all the same."""
    width, count = text["hidden_size"], text["num_hidden_layers"]
    kinds = ["sliding_attention"] * (period - 1) + ["full_attention"]
    layers, shared = [], text.get("num_kv_shared_layers", 0)
    for index in range(count):
        is_full = index % period == period - 1
        size, keys = (512, full_key_heads) if is_full else (256, None)
        keys = size * (keys or text["num_key_value_heads"])
        own = attention(width, size * text["num_attention_heads"], keys, size)
        if is_full and full_key_heads:
            del own["self_attn.v_proj.weight"]
        own |= gated("mlp.", width, text["intermediate_size"] * (1 + (index >= count - shared)))
        own |= norms(width, "pre_feedforward_layernorm", "post_feedforward_layernorm")
        layers.append(own | {"layer_scalar": (1,)} | dict(in_each_layer))
    text = {"hidden_size_per_layer_input": 0, "sliding_window": 1024, **text} | {
        "layer_types": kinds * (count // period), "final_logit_softcapping": 30.0,
        "global_head_dim": 512, "num_global_key_value_heads": full_key_heads,
        "attention_k_eq_v": bool(full_key_heads),
        "use_bidirectional_attention": "vision" if full_key_heads else None,
    }  # fmt: skip
    tensors = decoder("model.language_model.", 262144, width, layers) | dict(others)
    tensors["model.embed_vision.embedding_projection.weight"] = width, 8
    return f"{name}ForConditionalGeneration", {"text_config": text, "dtype": "bfloat16"}, tensors


def gemma4_e2b():
    text = sizes(
        262144, 1536, 6144, 35, 8, 1, num_kv_shared_layers=20, use_double_wide_mlp=True,
        hidden_size_per_layer_input=256, sliding_window=512,
    )  # fmt: skip
    gate = matrices("per_layer_", input_gate=(256, 1536), projection=(1536, 256))
    others = matrices(
        "model.language_model.", embed_tokens_per_layer=(262144, 8960),
        per_layer_model_projection=(8960, 1536), per_layer_projection_norm=(256,),
    ) | {"model.audio_tower.layers.0.self_attn.q_proj.input_max": ()}  # fmt: skip
    return gemma4(text, 5, None, gate | norms(1536, "post_per_layer_input_norm"), others)


def gemma4_26b():
    text = sizes(
        262144, 2816, 2112, 30, 16, 8, enable_moe_block=True, num_experts=128, top_k_experts=8,
        moe_intermediate_size=704,
    )  # fmt: skip
    experts = stacked("experts.", 128, 2816, 704) | norms(2816, "pre_feedforward_layernorm_2")
    experts |= norms(2816, "post_feedforward_layernorm_1", "post_feedforward_layernorm_2")
    experts |= {"router.proj.weight": (128, 2816), "router.scale": (2816,)}
    return gemma4(text, 6, 2, experts | {"router.per_expert_scale": (128,)})


def gemma4_31b():
    others = {"model.vision_tower.std_scale": (1152,)}
    return gemma4(sizes(262144, 5376, 21504, 60, 32, 16), 6, 4, others=others)


def gemma4_12b():
    others = {"model.vision_embedder.pos_norm.weight": (3840,)}
    return gemma4(sizes(262144, 3840, 15360, 48, 16, 8), 6, 1, (), others, "Gemma4Unified")


def ministral3_3b():
    rope = {
        "rope_type": "yarn", "type": "yarn", "rope_theta": 1e6, "factor": 16.0, "mscale": 1.0,
        "mscale_all_dim": 1.0, "original_max_position_embeddings": 16384,
        "llama_4_scaling_beta": 0.1,
    }  # fmt: skip
    text = sizes(131072, 3072, 9216, 26, 32, 8, model_type="ministral3", rope_parameters=rope)
    layer = attention(3072, 4096, 1024) | gated("mlp.", 3072, 9216)
    tensors = decoder("language_model.model.", 131072, 3072, [layer] * 26)
    tensors |= norms(1024, "vision_tower.ln_pre", "multi_modal_projector.norm")
    config = {"text_config": text | {"tie_word_embeddings": True}, "dtype": "bfloat16"}
    return "Mistral3ForConditionalGeneration", config, tensors


def smollm3_3b():
    config = sizes(
        128256, 2048, 11008, 36, 16, 4, no_rope_layers=[1, 1, 1, 0] * 9, rope_theta=5e6,
        pretraining_tp=2, use_cache=False, torch_dtype="bfloat16",
    )  # fmt: skip
    layer = attention(2048, 2048, 512) | gated("mlp.", 2048, 11008)
    return "SmolLM3ForCausalLM", config, decoder("model.", 128256, 2048, [layer] * 36)


def write_hollow(file, tensors):
    """The values are a hole in the file, which takes no room and reads as zeros."""
    header, end = {}, 0
    for name, shape in tensors.items():
        dtype, size = ("F32", 4) if name.endswith(_FLOAT32) else ("BF16", 2)
        offsets = end, (end := end + size * math.prod(shape))
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with file.open("wb") as stream:
        stream.write(len(text).to_bytes(8, "little") + text)
        stream.truncate(stream.tell() + end)


# With the class that an older transformers lacks, and the billions of parameters in the text part.
PUBLISHED = [
    (qwen3_30b, "Qwen3Moe", 30.5), (smollm3_3b, "SmolLM3", 3.1), (hy_mt2_30b, "HYV3", 30.1),
    (qwen35_2b, "Qwen3_5", 1.9), (qwen35_35b, "Qwen3_5Moe", 34.7), (gemma4_e2b, "Gemma4", 4.6),
    (gemma4_26b, "Gemma4", 25.2), (gemma4_31b, "Gemma4", 30.7), (gemma4_12b, "Gemma4Unified", 11.9),
    (ministral3_3b, "Ministral3", 3.4),
]  # fmt: skip


@pytest.mark.parametrize(
    ("layout", "billions"),
    [(own, size) for own, kind, size in PUBLISHED if hasattr(transformers, f"{kind}Config")],
)
def test_it_binds_from_its_files(layout, billions, tmp_path):
    name, config, tensors = layout()
    model_type = getattr(transformers, name.rpartition("For")[0] + "Config").model_type
    config |= {"architectures": [name], "model_type": model_type}
    (tmp_path / "config.json").write_text(json.dumps(config))
    write_hollow(file := tmp_path / "model.safetensors", tensors)
    checkpoint = unpacked_checkpoint(str(tmp_path), {}, has_shortlist=False)
    file.unlink()
    bound = checkpoint.just_opened
    weights = {id(each): (name, each) for name, each in bound.weights.by_name.items()}.values()
    assert round(sum(math.prod(each.shape) for _, each in weights) / 1e9, 1) == billions
    assert bound.decoder.embedding.dtype == torch.bfloat16
    assert all(own.dtype.itemsize >= own.stored_dtype.itemsize for _, own in weights)
    assert (bound.output.weight is bound.decoder.embedding) == ("lm_head.weight" not in tensors)
