"""Small decoder-only checkpoints of the real classes, trained until outputs depend on prompts."""

import copy
import functools
import sys
from unittest import mock

import tokenizers
import torch
import transformers

from accel_pipelines.common.imports import is_transformers_4
from tests.tiny import sentences

START, TURN, END, PAD = SPECIAL = "<s>", "<|im_start|>", "<|im_end|>", "<pad>"
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_COMMON = {
    "hidden_size": 48, "intermediate_size": 70, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 20, "max_position_embeddings": 300,
    "initializer_range": 0.1,
}  # fmt: skip
_WINDOWS = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention"]}
_GEMMA = _WINDOWS | {"query_pre_attn_scalar": 11, "final_logit_softcapping": 9.0}
_LLAMA3 = {
    "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}  # fmt: skip
_GRANITE = {
    "embedding_multiplier": 3.0, "residual_multiplier": 0.6, "attention_multiplier": 0.3,
    "logits_scaling": 0.8, "attention_bias": True, "tie_word_embeddings": True,
}  # fmt: skip
_EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
_DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "num_hidden_layers": 3, "partial_rotary_factor": 0.4, "linear_key_head_dim": 10,
    "linear_num_key_heads": 2, "linear_value_head_dim": 12, "linear_num_value_heads": 4,
}  # fmt: skip
_GEMMA4 = _WINDOWS | {"global_head_dim": 72, "final_logit_softcapping": 9.0}
_GROWING = {
    "rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0, "llama_4_scaling_beta": 0.4,
    "original_max_position_embeddings": 75, "mscale": 1.0, "mscale_all_dim": 0.5,
}  # fmt: skip
# Each differs from the plain Llama in all that its family can.
CONFIGS = {
    "llama": ("Llama", {"rope_scaling": _LLAMA3, "attention_bias": True, "mlp_bias": True}),
    "mistral": ("Mistral", {"sliding_window": 9, "num_key_value_heads": 1}),
    "qwen2": ("Qwen2", _WINDOWS | {"use_sliding_window": True, "tie_word_embeddings": True}),
    "qwen3": ("Qwen3", {"rope_scaling": {"rope_type": "yarn", "factor": 4.0}}),
    "hunyuan": (
        "HunYuanDenseV1",
        {"rope_scaling": {"type": "dynamic", "alpha": 50.0, "factor": 1.0}},
    ),
    "gemma2": ("Gemma2", _GEMMA | {"attn_logit_softcapping": 2.0}),
    "gemma3": ("Gemma3Text", _GEMMA | {"rope_scaling": {"rope_type": "linear", "factor": 3.0}}),
    "smollm3": ("SmolLM3", _WINDOWS | {"no_rope_layers": [1, 0], "use_sliding_window": True}),
    "granite": ("Granite", _GRANITE | {"mlp_bias": True}),
    "granite_moe": (
        "GraniteMoe",  # In 4.57 its heads divide its width.
        _GRANITE | _EXPERTS | {"intermediate_size": 24, "num_local_experts": 5, "head_dim": 12},
    ),
    "qwen3_moe": ("Qwen3Moe", _EXPERTS | {"mlp_only_layers": [0]}),
}  # fmt: skip
_ONLY_IN_5 = {
    "ministral3": ("Ministral3", {"rope_parameters": _GROWING}),
    "hy3": ("HYV3", _EXPERTS | {"num_shared_experts": 2, "mlp_bias": True}),
    "qwen35": ("Qwen3_5Text", _DELTA_NET | {"attention_bias": True}),
    "qwen35_moe": (
        "Qwen3_5MoeText", _DELTA_NET | _EXPERTS | {"shared_expert_intermediate_size": 30}
    ),
    "gemma4": (
        "Gemma4Text",
        _GEMMA4 | {
            "num_hidden_layers": 4, "layer_types": _WINDOWS["layer_types"] * 2,
            "num_kv_shared_layers": 2, "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 10, "vocab_size_per_layer_input": 360,
        },
    ),
    "gemma4_moe": (
        "Gemma4Text",
        _GEMMA4 | {
            "hidden_size_per_layer_input": 0, "attention_k_eq_v": True,
            "num_global_key_value_heads": 1, "enable_moe_block": True, "num_experts": 5,
            "top_k_experts": 2, "moe_intermediate_size": 24,
        },
    ),
}  # fmt: skip
CONFIGS |= {} if is_transformers_4() else _ONLY_IN_5
_TOWER = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
_PATCHES = _TOWER | {"image_size": 8, "patch_size": 4}
_QWEN_VISION = {
    "vision_config": {
        "hidden_size": 8, "intermediate_size": 8, "depth": 1, "num_heads": 1, "patch_size": 2,
        "out_hidden_size": 48, "num_position_embeddings": 4,
    }
}  # fmt: skip
_GEMMA4_TOWERS = {
    "vision_config": _TOWER
    | {"num_key_value_heads": 1, "head_dim": 8, "position_embedding_size": 4},
    "audio_config": _TOWER | {"subsampling_conv_channels": [8, 4], "output_proj_dims": 8},
}
# Each is also there as "..._multimodal", which takes no further training.
MULTIMODAL = {
    "gemma3": ("Gemma3", {"vision_config": _PATCHES, "mm_tokens_per_image": 4}),
    "ministral3": ("Mistral3", {"vision_config": _PATCHES | {"image_size": 16}}),
    "qwen35": ("Qwen3_5", _QWEN_VISION),
    "qwen35_moe": ("Qwen3_5Moe", _QWEN_VISION),
    "gemma4": ("Gemma4", _GEMMA4_TOWERS),
}
FAMILIES = [*CONFIGS, "gemma3_multimodal", "gpt2"]
# For what differs little between the versions of transformers.
EACH_ONCE = ["granite_moe", "gemma3_multimodal", "gpt2"] if is_transformers_4() else FAMILIES
NAMES = {*FAMILIES, *(f"{each}_multimodal" for each in MULTIMODAL)}


def those_installed(*families):
    """transformers 4.57 lacks the newest."""
    lacking = _ONLY_IN_5 if is_transformers_4() else ()
    return [each for each in families if each.removesuffix("_multimodal") not in lacking]


def prompts(count, seed=0, longest=9):
    return [f"{sentence}:" for sentence in sentences(count, seed, longest)]


def _tokenizer():
    pairs = tokenizers.ByteLevelBPETokenizer()
    pairs.train_from_iterator(sentences(300), 360, show_progress=False, special_tokens=[*SPECIAL])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=pairs._tokenizer, bos_token=START, eos_token=END, pad_token=PAD,
        additional_special_tokens=[TURN], chat_template=CHAT_TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],
    )  # fmt: skip


def _config(family, tokenizer):
    tokens = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos")}
    tokens |= {"pad_token_id": tokenizer.pad_token_id}
    if family == "gpt2":
        return transformers.GPT2Config(
            vocab_size=len(tokenizer), n_embd=48, n_head=3, n_layer=2, n_positions=300,
            resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, initializer_range=0.1, **tokens,
        )  # fmt: skip
    name, own = CONFIGS[family]
    options = copy.deepcopy(_COMMON | own) | tokens
    return getattr(transformers, f"{name}Config")(vocab_size=len(tokenizer), **options)


def _train(model, tokenizer):
    """To repeat the prompt and end. It learns that only in part, so beams and options matter."""
    with torch.no_grad():  # So that a forgotten gain or bias shows.
        for name, tensor in model.state_dict().items():
            if any(part in name for part in ("norm", "ln_", "bias", "scal")):
                tensor.add_(0.2 * torch.randn_like(tensor))
            elif name.endswith("A_log"):  # So that a state lasts for many tokens.
                tensor.sub_(5)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for step in range(120):
        texts = [f"{each}: {each}{END}" for each in sentences(16, step + 100, longest=6)]
        batch = tokenizer(texts, padding=True, return_tensors="pt")
        labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        optimizer.zero_grad()
        model(**batch, labels=labels).loss.backward()
        optimizer.step()


@functools.cache
def _trained(family):
    torch.manual_seed(0)
    tokenizer = _tokenizer()
    model = transformers.AutoModelForCausalLM.from_config(_config(family, tokenizer))
    source = vars(sys.modules[type(model).__module__])
    # A delta net pads each short text to a whole chunk, which would be most of the work.
    rules = source.keys() & {"torch_chunk_gated_delta_rule"}
    with mock.patch.dict(source, {n: functools.partial(source[n], chunk_size=8) for n in rules}):
        _train(model, tokenizer)
    return model, tokenizer


def _with_other_parts(family, text, tokenizer):
    """The trained model as a multimodal one's text part. Common tokens are its placeholders."""
    name, parts = MULTIMODAL[family]
    ids = tokenizer.convert_tokens_to_ids([TURN, "Ġfar", "Ġblue"])
    kinds = ["image", "video", "audio"][: 3 if family == "gemma4" else 1]
    own = {f"{kind}_token_id": token for kind, token in zip(kinds, ids, strict=False)}
    for shared in "bos_token_id", "eos_token_id", "pad_token_id", "tie_word_embeddings":
        own[shared] = getattr(text.config, shared)
    config = getattr(transformers, f"{name}Config")(
        text_config=text.config.to_dict(), **copy.deepcopy(parts), **own
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{name}ForConditionalGeneration")(config)
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.lm_head.load_state_dict(text.lm_head.state_dict())
    return model


def build(name, folder):
    model, tokenizer = _trained(family := name.removesuffix("_multimodal"))
    if family != name:
        model = _with_other_parts(family, model, tokenizer)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def load(folder, **options):
    """In the class that it was saved from, and with the attention that has soft caps."""
    [name] = transformers.AutoConfig.from_pretrained(folder).architectures
    options = {"attn_implementation": "eager", **options}
    model = getattr(transformers, name).from_pretrained(folder, **options)
    return model, transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
