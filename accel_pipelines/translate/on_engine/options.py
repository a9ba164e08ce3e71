"""The keywords of the text-to-text pipelines, and how their layers add up."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.engine.request import token_list
from accel_pipelines.errors import suggestion
from accel_pipelines.translate.prompts.templates import check_template
from accel_pipelines.weights.configs import generation_defaults
from accel_pipelines.weights.manifest import MANIFEST, Manifest, damaged_export, read_export

Options = Mapping[str, Any]

LANGUAGE_KEYWORDS = {"src_lang", "tgt_lang"}
DIRECTION_KEYWORDS = {"prompt", *LANGUAGE_KEYWORDS}
INPUT_KEYWORDS = {"truncation", *DIRECTION_KEYWORDS}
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
_MOST_SEQUENCES = 100_000  # for one input
_MOST_SCORES = 2**30  # in one step for one input, which is 4 GB
_LONGEST = 2**31
_RIVALS = (("max_new_tokens", "max_length"), ("min_new_tokens", "min_length"))


def _whole(least: int, most: float = math.inf) -> tuple[str, Callable[[Any], bool]]:
    expected = f"a whole number from {least} {'up' if most == math.inf else f'to {most:,}'}"
    return expected, lambda n: isinstance(n, Integral) and least <= int(n) <= most


def _token_lists(words: Any) -> bool:
    return isinstance(words, list | tuple) and all(
        isinstance(word, list | tuple) and len(word) > 0 for word in words
    )


def _biased_lists(biases: Any) -> bool:
    pairs = list(biases.items()) if isinstance(biases, Mapping) else biases
    return isinstance(pairs, list | tuple) and all(
        _token_lists([pair]) and _token_lists(pair[:-1]) and isinstance(pair[-1], Real)
        for pair in pairs
    )


def _one_token(token: Any) -> bool:
    tokens = token_list(token)
    return len(tokens) == 1 and isinstance(tokens[0], Integral)


_POSITIVE = "a number above 0", lambda x: isinstance(x, Real) and float(x) > 0
_SHARE = "a number from 0 to 1", lambda x: isinstance(x, Real) and 0 <= float(x) <= 1
_RANGES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "batch_size": _whole(1),
    "num_beams": _whole(1, _MOST_SEQUENCES),
    "num_return_sequences": _whole(1, _MOST_SEQUENCES),
    "max_new_tokens": _whole(1),
    "max_length": _whole(2),
    "min_new_tokens": _whole(0),
    "min_length": _whole(0),
    "no_repeat_ngram_size": _whole(0),
    "encoder_no_repeat_ngram_size": _whole(0),
    "repetition_penalty": _POSITIVE,
    "length_penalty": ("a number", lambda x: isinstance(x, Real)),
    "early_stopping": ("True, False or 'never'", lambda x: x in (True, False, "never")),
    "forced_bos_token_id": ("one token id (a language's code goes in tgt_lang)", _one_token),
    "bad_words_ids": ("a list of lists of token ids", _token_lists),
    "sequence_bias": ("lists of token ids, each with a number", _biased_lists),
}
_SAMPLING_RANGES = {
    "temperature": _POSITIVE,
    "top_k": _whole(0),
    "top_p": _SHARE,
    "min_p": _SHARE,
}
_COUNTS = ("batch_size", "num_beams", "num_return_sequences", "no_repeat_ngram_size", "top_k")


_NUMBERS = {*_RANGES, *_SAMPLING_RANGES}
_LENGTHS = {name for rivals in _RIVALS for name in rivals}


def plain_number(value: Any, is_length: bool) -> Any:
    """A tensor's value. A length is rounded up, as `generate` stops once it is reached."""
    if getattr(value, "ndim", None) == 0 or (is_length and getattr(value, "shape", ()) == (1,)):
        value = value.item()
    if is_length and isinstance(value, Real) and float(value) > -math.inf:  # and not NaN
        return math.ceil(min(float(value), _LONGEST))
    return value


def _with_plain_numbers(options: Options) -> dict[str, Any]:
    plain = dict(options)
    for name in plain.keys() & _NUMBERS:
        value = plain_number(plain[name], name in _LENGTHS)
        if name in _COUNTS and isinstance(value, float) and value.is_integer():
            value = int(value)
        plain[name] = max(value, 0) if name in _RIVALS[1] and isinstance(value, int) else value
    return plain


def known_keywords(kind: str, building: bool = False) -> set[str]:
    known = {*generation_defaults(), *_GENERATE_KEYWORDS, *_CALL_KEYWORDS}
    known |= INPUT_KEYWORDS | OUTPUT_KEYWORDS | (BASE_KEYWORDS if building else set())
    return known if kind == TRANSLATION else known - DIRECTION_KEYWORDS


def check_keywords(task: Task, options: Options, building: bool = False) -> None:
    known = known_keywords(task.kind, building)
    for name in options:
        if name not in known:
            raise ValueError(f"Unknown keyword {name!r} for {task.name}.{suggestion(name, known)}")
    check_values(options)


def check_values(options: Options) -> None:
    _check_ranges(_with_plain_numbers(options), _RANGES)
    if options.get("prompt") is not None:
        check_template(options["prompt"])


def checked_export(model: Any) -> Manifest | None:
    if (export := read_export(model)) is not None:
        try:
            check_values(export.options)
        except ValueError as error:
            raise damaged_export(Path(model), f"in {MANIFEST}, {str(error)[:-1]}") from None
    return export


def _check_ranges(options: Options, ranges: Mapping[str, Any]) -> None:
    for name, (expected, holds) in ranges.items():
        if options.get(name) is not None and not holds(options[name]):
            raise ValueError(f"{name} must be {expected}, not {options[name]!r}.")


def check_settings(settings: Options, vocabulary: int) -> None:
    """Check `generate` options once all their layers are added up."""
    _check_ranges(settings, _RANGES)
    beams, wanted = settings.get("num_beams") or 1, settings.get("num_return_sequences") or 1
    if max(beams, wanted) * vocabulary > _MOST_SCORES:
        raise ValueError(
            f"With this model's {vocabulary:,} tokens, num_beams and num_return_sequences may be "
            f"at most {_MOST_SCORES // vocabulary:,}."
        )
    if settings.get("do_sample"):
        _check_ranges(settings, _SAMPLING_RANGES)
    if wanted > beams and (beams > 1 or not settings.get("do_sample")):
        raise ValueError(
            f"num_return_sequences={wanted} needs at least as many beams, but num_beams={beams}. "
            "Raise num_beams, or sample with do_sample=True and num_beams=1."
        )


def overlay(*layers: Options) -> dict[str, Any]:
    """Later layers win. A length limit replaces an earlier one of either spelling."""
    merged: dict[str, Any] = {}
    for layer in filter(None, layers):
        rest = _with_plain_numbers(layer)
        for rivals in _RIVALS:
            given = [(name, rest.pop(name, None)) for name in rivals]
            if stated := [(name, value) for name, value in given if value is not None]:
                merged = {name: value for name, value in merged.items() if name not in rivals}
                merged.update(stated[:1])
        merged.update(rest)
    return merged
