"""The keywords of the text-to-text pipelines, and how their layers add up."""

from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

from accel_pipelines.common.compat import generation_defaults
from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.engine.request import token_list
from accel_pipelines.errors import suggestion

Options = Mapping[str, Any]

LANGUAGE_KEYWORDS = {"src_lang", "tgt_lang"}
INPUT_KEYWORDS = {"truncation", *LANGUAGE_KEYWORDS}
OUTPUT_KEYWORDS = {
    "return_tensors", "return_text", "return_type", "return_scores", "clean_up_tokenization_spaces",
}  # fmt: skip

_CALL_KEYWORDS = {"batch_size", "num_workers", "stop_sequence", "generation_config"}
# For `transformers.Pipeline` itself.
BASE_KEYWORDS = {
    "device", "feature_extractor", "image_processor", "video_processor", "processor", "modelcard",
    "binary_output", "args_parser",
}  # fmt: skip
# What `generate` takes beside the options of a GenerationConfig.
_GENERATE_KEYWORDS = {
    "logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "synced_gpus", "streamer",
    "assistant_model", "assistant_tokenizer", "tokenizer", "negative_prompt_ids", "custom_generate",
    "negative_prompt_attention_mask", "trust_remote_code", "decoder_input_ids",
    "decoder_attention_mask", "global_attention_mask", "adapter_names",
}  # fmt: skip
_RIVALS = (("max_new_tokens", "max_length"), ("min_new_tokens", "min_length"))


def _whole(least: int) -> tuple[str, Callable[[Any], bool]]:
    return f"a whole number from {least} up", lambda n: isinstance(n, Integral) and int(n) >= least


def _token_lists(words: Any) -> bool:
    return isinstance(words, list | tuple) and all(
        isinstance(word, list | tuple) and len(word) > 0 for word in words
    )


def _one_token(token: Any) -> bool:
    tokens = token_list(token)
    return len(tokens) == 1 and isinstance(tokens[0], Integral)


_POSITIVE = "a number above 0", lambda x: isinstance(x, Real) and float(x) > 0
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "batch_size": _whole(1),
    "num_beams": _whole(1),
    "num_return_sequences": _whole(1),
    "max_new_tokens": _whole(1),
    "max_length": _whole(2),
    "min_new_tokens": _whole(0),
    "min_length": _whole(0),
    "no_repeat_ngram_size": _whole(0),
    "top_k": _whole(0),
    "top_p": ("a number from 0 to 1", lambda x: isinstance(x, Real) and 0 <= float(x) <= 1),
    "repetition_penalty": _POSITIVE,
    "length_penalty": ("a number", lambda x: isinstance(x, Real)),
    "early_stopping": ("True, False or 'never'", lambda x: isinstance(x, bool) or x == "never"),
    "forced_bos_token_id": ("one token id (a language's code goes in tgt_lang)", _one_token),
    "bad_words_ids": ("a list of lists of token ids", _token_lists),
}


def known_keywords(kind: str, building: bool = False) -> set[str]:
    known = {*generation_defaults(), *_GENERATE_KEYWORDS, *_CALL_KEYWORDS}
    known |= INPUT_KEYWORDS | OUTPUT_KEYWORDS | (BASE_KEYWORDS if building else set())
    return known if kind == TRANSLATION else known - LANGUAGE_KEYWORDS


def check_keywords(task: Task, options: Options, building: bool = False) -> None:
    known = known_keywords(task.kind, building)
    for name in options:
        if name not in known:
            raise ValueError(f"Unknown keyword {name!r} for {task.name}.{suggestion(name, known)}")
    _check_ranges(options, _RANGES)


def _check_ranges(options: Options, ranges: Mapping[str, Any]) -> None:
    for name, (expected, holds) in ranges.items():
        if options.get(name) is not None and not holds(options[name]):
            raise ValueError(f"{name} must be {expected}, not {options[name]!r}.")


def check_settings(settings: Options) -> None:
    """Check `generate` options once all their layers are added up."""
    _check_ranges(settings, _RANGES)
    beams, wanted = settings.get("num_beams") or 1, settings.get("num_return_sequences") or 1
    if settings.get("do_sample"):
        _check_ranges(settings, {"temperature": _POSITIVE})
    if wanted > beams and (beams > 1 or not settings.get("do_sample")):
        raise ValueError(
            f"num_return_sequences={wanted} needs at least as many beams, but num_beams={beams}. "
            "Raise num_beams, or sample with do_sample=True and num_beams=1."
        )


def overlay(*layers: Options) -> dict[str, Any]:
    """Later layers win. A length limit replaces an earlier one of either spelling."""
    merged: dict[str, Any] = {}
    for layer in layers:
        rest = dict(layer)
        for rivals in _RIVALS:
            given = [(name, rest.pop(name, None)) for name in rivals]
            if stated := [(name, value) for name, value in given if value is not None]:
                merged = {name: value for name, value in merged.items() if name not in rivals}
                merged.update(stated[:1])
        merged.update(rest)
    return merged
