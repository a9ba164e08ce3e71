"""The `generate` options of one call, from the defaults, the model and the caller."""

from collections.abc import Sequence
from typing import Any

from accel_pipelines.engine.request import length_limit, token_list
from accel_pipelines.errors import warn
from accel_pipelines.translate.on_engine.inputs import TOKENIZER_LOCK, positions_of
from accel_pipelines.translate.on_engine.interfaces import ModelConfigs
from accel_pipelines.translate.on_engine.options import (
    INPUT_KEYWORDS,
    OUTPUT_KEYWORDS,
    Options,
    check_settings,
    overlay,
)
from accel_pipelines.weights.configs import generation_defaults, stated_options

_NEW_TOKENS, _BEAMS = 256, 4
_NOT_FOR_GENERATE = {*INPUT_KEYWORDS, *OUTPUT_KEYWORDS, "batch_size", "num_workers", "prefix"}
# What a decoder-only model's generation config says of these was not meant for translating.
_FOR_CHATTING = {"do_sample", "max_length", "max_new_tokens", "min_length", "min_new_tokens"}


def _model_settings(model: ModelConfigs, task_params: Options) -> dict[str, Any]:
    """As in transformers 4.57, the four beams replace the generation config's, not the task's."""
    known = {name: value for name, value in task_params.items() if name in generation_defaults()}
    beams = _BEAMS if model.config.is_encoder_decoder else 1
    return overlay(
        {"max_new_tokens": _NEW_TOKENS}, _own_settings(model), {"num_beams": beams}, known
    )


def _own_settings(model: ModelConfigs) -> dict[str, Any]:
    settings = dict(model.generation_options)
    if not model.config.is_encoder_decoder:
        return {name: value for name, value in settings.items() if name not in _FOR_CHATTING}
    if settings.get("max_length") == generation_defaults()["max_length"]:
        del settings["max_length"]  # Many checkpoints merely repeat the default.
    if (token := model.forced_first_token) is not None:
        settings["forced_bos_token_id"] = token
    return settings


def call_settings(
    model: ModelConfigs, tokenizer: Any, task_params: Options, layers: Sequence[Options]
) -> dict[str, Any]:
    """`layers` are the caller's keywords, the weakest first."""
    settings = _model_settings(model, task_params)
    for layer in layers:
        options = {name: value for name, value in layer.items() if name not in _NOT_FOR_GENERATE}
        if (config := options.pop("generation_config", None)) is not None:
            # A whole config stands in for the pipeline's settings, as it does in `generate`.
            length = {"max_new_tokens": generation_defaults()["max_length"]}
            settings = overlay(length, _own_settings(model), stated_options(config))
        settings = overlay(settings, with_stop_token(options, tokenizer))

    if settings.get("pad_token_id") is None and tokenizer is not None:
        settings["pad_token_id"] = tokenizer.pad_token_id
    if settings.get("stop_strings") or settings.get("assistant_tokenizer") is not None:
        settings.setdefault("tokenizer", tokenizer)
    sizes = model.config
    sizes = sizes if sizes.is_encoder_decoder else sizes.get_text_config()
    check_settings(settings, getattr(sizes, "vocab_size", 1))
    positions = positions_of(sizes, "decoder")
    if positions is not None and length_limit(settings) > positions + 1:
        settings = overlay(settings, {"max_new_tokens": positions})
    return settings


def after_a_prompt(settings: Options, end_tokens: Sequence[int]) -> dict[str, Any]:
    """A decoder-only model stops at the end of its turn, and no length counts its prompt."""
    ends = list(dict.fromkeys([*token_list(settings.get("eos_token_id")), *end_tokens]))
    least = settings.get("min_length")
    lengths = {"min_new_tokens": least - 1} if least else {}
    pad = settings.get("pad_token_id")
    tokens = {"eos_token_id": ends, "pad_token_id": ends[0] if ends and pad is None else pad}
    return overlay(settings, lengths, tokens)


def after_padded_rows(settings: Options, width: int) -> Options:
    """`min_length` counts a row's padding too, which the engine never sees."""
    least = settings.get("min_length")
    return overlay(settings, {"min_new_tokens": least - width}) if least else settings


def with_stop_token(options: Options, tokenizer: Any) -> dict[str, Any]:
    """In place of `stop_sequence`, which `generate` does not know."""
    options = dict(options)
    if (stop := options.pop("stop_sequence", None)) is None:
        return options
    with TOKENIZER_LOCK:
        tokens: list[int] = tokenizer.encode(stop, add_special_tokens=False)
    if not tokens:
        raise ValueError(f"stop_sequence={stop!r} has no token to stop at.")
    if len(tokens) > 1:
        warn(f"stop_sequence={stop!r} has {len(tokens)} tokens, and only the first is used.")
    return {**options, "eos_token_id": tokens[0]}
