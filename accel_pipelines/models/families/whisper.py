"""Whisper, with turbo and distil: a pre-norm BART whose encoder reads a log-mel spectrogram."""

from typing import Any

from accel_pipelines.models.families.bart import norm, stack_of
from accel_pipelines.models.spec import (
    AudioEncoderSpec,
    Family,
    ModelSpec,
    PositionsSpec,
    StackSpec,
    TransformerSpec,
)


def _stack(config: Any, side: str) -> StackSpec:
    return stack_of(config, side, f"model.{side}.", norm_first=True, keys_have_bias=False)


def _whisper(config: Any) -> ModelSpec:
    encoder = AudioEncoderSpec(
        ("model.encoder.conv1", "model.encoder.conv2"),
        config.num_mel_bins,
        PositionsSpec("model.encoder.embed_positions.weight", config.max_source_positions),
        _stack(config, "encoder"),
        norm("model.encoder.layer_norm"),
    )
    decoder = TransformerSpec(  # transformers' Whisper never applies `scale_embedding`.
        "model.decoder.embed_tokens.weight",
        config.vocab_size,
        _stack(config, "decoder"),
        positions=PositionsSpec(
            "model.decoder.embed_positions.weight", config.max_target_positions
        ),
        final_norm=norm("model.decoder.layer_norm"),
    )
    return ModelSpec(
        None, decoder, None, "proj_out.weight", base_prefix="model.", audio_encoder=encoder
    )


FAMILY = Family("Whisper", "seq2seq", {"WhisperForConditionalGeneration": _whisper})
