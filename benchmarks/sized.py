"""Models of well-known sizes, with random weights and a real tokenizer that fits into them."""

from pathlib import Path
from typing import Any

import transformers

OUTPUT_TOKENS = 32  # Random weights know no end, so every output is held to this length.
SIZES = ("opus-mt-size", "mbart-50-size")


def sized_model(name: str) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    transformers.set_seed(0)
    if name == "mbart-50-size":  # XLM-R has the same pieces as mBART-50.
        config: Any = transformers.MBartConfig(
            vocab_size=250_054, scale_embedding=True, activation_function="relu",
            decoder_start_token_id=2, forced_eos_token_id=None,
        )  # fmt: skip
        tokenizer = transformers.AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
        return transformers.MBartForConditionalGeneration(config).eval(), tokenizer

    config = transformers.MarianConfig(
        vocab_size=58_101, d_model=512, scale_embedding=True, activation_function="swish",
        encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048,
        decoder_layers=6, decoder_attention_heads=8, decoder_ffn_dim=2048,
        eos_token_id=1, forced_eos_token_id=None,
    )  # fmt: skip
    model = transformers.MarianMTModel(config).eval()
    # As OPUS-MT's checkpoints have them.
    model.generation_config.update(bad_words_ids=[[config.pad_token_id]], renormalize_logits=True)
    return model, transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")


def saved_model(name: str, folder: Path) -> str:
    """What to load `name` from. A sized model is written into `folder` once."""
    if name not in SIZES:
        return name
    if not (folder / name).exists():
        for part in sized_model(name):
            part.save_pretrained(folder / name)
    return str(folder / name)
