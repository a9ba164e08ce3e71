"""A hypothesis's text, and whether its limit cut it short."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from accel_pipelines.engine.request import Hypothesis, length_limit, token_list
from accel_pipelines.errors import LengthLimitWarning, warn
from accel_pipelines.translate.on_engine.inputs import TOKENIZER_LOCK
from accel_pipelines.translate.on_engine.options import Options


def text_of(hypothesis: Hypothesis, tokenizer: Any, shape: Options) -> str:
    clean_up = bool(shape.get("clean_up_tokenization_spaces"))
    with TOKENIZER_LOCK:
        return tokenizer.decode(
            hypothesis.tokens, skip_special_tokens=True, clean_up_tokenization_spaces=clean_up
        )


def is_cut(hypothesis: Hypothesis, settings: Options) -> bool:
    if len(hypothesis.tokens) < length_limit(settings, hypothesis.prompt_length):
        return False
    # An end token that was forced in the last place is no sign of a finished text.
    forced = settings.get("forced_eos_token_id") is not None
    return forced or hypothesis.tokens[-1] not in token_list(settings.get("eos_token_id"))


def warn_if_cut(found: Sequence[Sequence[Hypothesis]], settings: Options, first_index: int) -> None:
    warn_of_limit(
        {
            index: len(short[0].new_tokens)
            for index, hypotheses in enumerate(found, first_index)
            if (short := [each for each in hypotheses if is_cut(each, settings)])
        }
    )


def warn_of_limit(cut: Mapping[int, int]) -> None:
    """`cut` has the lengths of the outputs, by their input's index."""
    if cut:
        warn(
            f"The output for the input at index {listed(cut)} hit the length limit "
            f"of {next(iter(cut.values()))} new tokens, and may be cut short. Raise "
            "max_new_tokens or max_length, or split the text.",
            LengthLimitWarning,
        )


def listed(indices: Iterable[int]) -> str:
    each = [str(index) for index in dict.fromkeys(indices)]
    return ", ".join(each[:10]) + (f" and {len(each) - 10} more" if len(each) > 10 else "")
