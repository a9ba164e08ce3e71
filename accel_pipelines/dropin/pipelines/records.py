"""From hypotheses to the records and tensors that a pipeline returns."""

from collections.abc import Sequence
from typing import Any

import torch

from accel_pipelines.engine.request import Hypothesis, token_list
from accel_pipelines.translate.on_engine.options import Options
from accel_pipelines.translate.on_engine.outputs import text_of

Record = dict[str, Any]


def padded(outputs: Sequence[list[int]], settings: Options) -> torch.Tensor:
    """Outputs as `generate` pads them: beam search takes a pad id of 0 for none."""
    pad, ends = settings.get("pad_token_id"), token_list(settings.get("eos_token_id"))
    if ends and (pad is None or (pad == 0 and (settings.get("num_beams") or 1) > 1)):
        pad = ends[0]
    rows = list(map(torch.tensor, outputs))
    return torch.nn.utils.rnn.pad_sequence(rows, True, pad or 0)


def records(
    hypotheses: Sequence[Hypothesis], name: str, tokenizer: Any, settings: Options, shape: Options
) -> list[Record]:
    """`shape` holds the caller's `return_*` keywords."""
    return_type = getattr(shape.get("return_type"), "name", None)
    if return_type == "TENSORS" or (return_type is None and shape.get("return_tensors")):
        rows = padded([each.tokens for each in hypotheses], settings)
        results = [{f"{name}_token_ids": row} for row in rows]
    else:
        results = [{f"{name}_text": text_of(each, tokenizer, shape)} for each in hypotheses]
    if not shape.get("return_scores"):
        return results
    return [
        {**result, "score": hypothesis.score}
        for result, hypothesis in zip(results, hypotheses, strict=True)
    ]
