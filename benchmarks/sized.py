"""Models of well-known sizes, with random weights and a real tokenizer that fits into them."""

import json
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

# Random weights know no end. So the end token always wins, and `min_length` bans it until then.
OUTPUT_TOKENS = 32
_END_BIAS = 50.0
MAX_LENGTHS = {"opus-mt-size": 512, "mbart-50-size": 200}  # as the real checkpoints set them
SIZES = tuple(MAX_LENGTHS)

# The text part of each. What is not stated is the default of transformers' class.
DECODER_SIZES: dict[str, dict[str, Any]] = {
    "qwen3.5-2b-size": {
        "model_type": "qwen3_5_text", "hidden_size": 2048, "intermediate_size": 6144,
        "num_hidden_layers": 24, "num_attention_heads": 8, "num_key_value_heads": 2,
        "linear_num_value_heads": 16, "tie_word_embeddings": True,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e7},
    },
    "qwen3.5-9b-size": {"model_type": "qwen3_5_text"},
    "gemma-4-e2b-size": {
        "model_type": "gemma4_text", "hidden_size": 1536, "intermediate_size": 6144,
        "num_hidden_layers": 35, "num_key_value_heads": 1, "num_kv_shared_layers": 20,
        "layer_types": (["sliding_attention"] * 4 + ["full_attention"]) * 7,
        "use_double_wide_mlp": True, "final_logit_softcapping": 30.0,
    },
}  # fmt: skip
_DECODERS_TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
_POOL, _PIECE, _DEVIATION = 2**24, 2**22, 0.02


def sized_model(name: str) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    transformers.set_seed(0)
    if name == "mbart-50-size":  # XLM-R has the same pieces as mBART-50.
        config: Any = transformers.MBartConfig(
            vocab_size=250_054, scale_embedding=True, activation_function="relu",
            decoder_start_token_id=2, forced_eos_token_id=None,
        )  # fmt: skip
        tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
        return _ending(transformers.MBartForConditionalGeneration(config)), tokenizer

    return opus_mt_size(), transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")


def opus_mt_size() -> Any:
    config = transformers.MarianConfig(
        vocab_size=58_101, d_model=512, scale_embedding=True, activation_function="swish",
        encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048,
        decoder_layers=6, decoder_attention_heads=8, decoder_ffn_dim=2048,
        eos_token_id=1, forced_eos_token_id=None,
    )  # fmt: skip
    model = _ending(transformers.MarianMTModel(config))
    # As OPUS-MT's checkpoints have them.
    model.generation_config.update(bad_words_ids=[[config.pad_token_id]], renormalize_logits=True)
    return model


def _ending(model: Any) -> Any:
    model.final_logits_bias[0, model.config.eos_token_id] = _END_BIAS
    return model.eval()


def _save_decoder(name: str, folder: Path) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(_DECODERS_TOKENIZER)
    special = {
        f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("bos", "eos")
    }
    config = transformers.AutoConfig.for_model(**DECODER_SIZES[name], **special, dtype="bfloat16")
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
    config.architectures = [type(model).__name__]
    for part in (config, model.generation_config, tokenizer):
        part.save_pretrained(folder)
    shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
    if config.tie_word_embeddings:
        del shapes["lm_head.weight"]
    _write_random(shapes, len(tokenizer), folder / "model.safetensors")


def _write_random(shapes: dict[str, torch.Size], tokens: int, file: Path) -> None:
    """Matrices are random stretches of one pool of numbers, and vectors are ones.

    Gemma's per-layer table is half of its file, and is only looked up. So its rows beyond the
    tokenizer's `tokens` are left as a hole, which reads as zeros.
    """
    header, end = dict[str, Any](__metadata__={"format": "pt"}), 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 2 * shape.numel()]
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)

    random = np.random.default_rng(0)
    numbers = torch.from_numpy(random.standard_normal(_POOL, np.float32) * _DEVIATION)
    pool, ones = (own.bfloat16().view(torch.int16).numpy() for own in (numbers, numbers**0))
    with file.open("wb") as stream:
        stream.write(struct.pack("<Q", len(text)) + text)
        for name, shape in shapes.items():
            count = tokens * shape[1] if "embed_tokens_per_layer" in name else shape.numel()
            for first in range(0, count, _PIECE):
                piece = (pool if len(shape) > 1 else ones)[random.integers(_POOL - _PIECE) :]
                stream.write(piece[: min(_PIECE, count - first)].data)
            stream.seek(2 * (shape.numel() - count), os.SEEK_CUR)
        stream.truncate()


def saved_model(name: str, folder: Path) -> str:
    """What to load `name` from. A sized model is written into `folder` once."""
    if name not in (*SIZES, *DECODER_SIZES):
        return name
    if not (folder / name).exists():
        draft = folder / f"{name}.draft"
        if name in DECODER_SIZES:
            _save_decoder(name, draft)
        else:
            for part in sized_model(name):
                part.save_pretrained(draft)
        draft.rename(folder / name)
    return str(folder / name)
