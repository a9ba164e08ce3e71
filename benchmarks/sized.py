"""Models of well-known sizes, with random weights and a real tokenizer that fits into them."""

from pathlib import Path
from typing import Any

import transformers

# Random weights know no end. So the end token always wins, and `min_length` bans it until then.
OUTPUT_TOKENS = 32
_END_BIAS = 50.0
MAX_LENGTHS = {"opus-mt-size": 512, "mbart-50-size": 200}  # as the real checkpoints set them
SIZES = tuple(MAX_LENGTHS)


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


def saved_model(name: str, folder: Path) -> str:
    """What to load `name` from. A sized model is written into `folder` once."""
    if name not in SIZES:
        return name
    if not (folder / name).exists():
        for part in sized_model(name):
            part.save_pretrained(folder / name)
    return str(folder / name)
