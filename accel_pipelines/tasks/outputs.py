"""From hypotheses to the records that a pipeline returns."""

from collections.abc import Sequence
from typing import Any

import torch

from accel_pipelines.errors import LengthLimitWarning, warn
from accel_pipelines.generation import Hypothesis, length_limit, token_list
from accel_pipelines.tasks.inputs import TOKENIZER_LOCK
from accel_pipelines.tasks.options import Options

Record = dict[str, Any]


def padded(hypotheses: Sequence[Hypothesis], settings: Options) -> torch.Tensor:
    """One input's outputs as `generate` pads them: beam search takes a pad id of 0 for none."""
    pad, ends = settings.get("pad_token_id"), token_list(settings.get("eos_token_id"))
    if ends and (pad is None or (pad == 0 and (settings.get("num_beams") or 1) > 1)):
        pad = ends[0]
    rows = [torch.tensor(hypothesis.tokens) for hypothesis in hypotheses]
    return torch.nn.utils.rnn.pad_sequence(rows, True, pad or 0)


def records(
    hypotheses: Sequence[Hypothesis], name: str, tokenizer: Any, settings: Options, shape: Options
) -> list[Record]:
    """`shape` holds the caller's `return_*` keywords."""
    return_type = getattr(shape.get("return_type"), "name", None)
    if return_type == "TENSORS" or (return_type is None and shape.get("return_tensors")):
        results = [{f"{name}_token_ids": row} for row in padded(hypotheses, settings)]
    else:
        clean_up = bool(shape.get("clean_up_tokenization_spaces"))
        with TOKENIZER_LOCK:
            texts = [
                tokenizer.decode(
                    hypothesis.tokens,
                    skip_special_tokens=True,
                    clean_up_tokenization_spaces=clean_up,
                )
                for hypothesis in hypotheses
            ]
        results = [{f"{name}_text": text} for text in texts]
    if not shape.get("return_scores"):
        return results
    return [
        {**result, "score": hypothesis.score}
        for result, hypothesis in zip(results, hypotheses, strict=True)
    ]


def warn_if_cut(found: Sequence[Sequence[Hypothesis]], settings: Options, first_index: int) -> None:
    limit = length_limit(settings)
    # An end token that was forced in the last place is no sign of a finished text.
    forced = settings.get("forced_eos_token_id") is not None
    ends = [] if forced else token_list(settings.get("eos_token_id"))
    cut = [
        str(index)
        for index, hypotheses in enumerate(found, first_index)
        if any(len(each.tokens) >= limit and each.tokens[-1] not in ends for each in hypotheses)
    ]
    if cut:
        more = f" and {len(cut) - 10} more" if len(cut) > 10 else ""
        warn(
            f"The output for the input at index {', '.join(cut[:10])}{more} hit the length limit "
            f"of {limit - 1} new tokens, and may be cut short. Raise max_new_tokens or max_length, "
            "or split the text.",
            LengthLimitWarning,
        )
