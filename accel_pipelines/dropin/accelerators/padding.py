"""Puts single inputs into batches, and takes the outputs apart, so that no padding shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from accel_pipelines.common.batching import BatchLimits, padded_batches
from accel_pipelines.dropin.hf.backbone import has_backbone
from accel_pipelines.models.kinds import is_stock
from accel_pipelines.models.registry import PADDED_TYPES

_Item = Mapping[str, Tensor]

BY_POSITION = ("start_logits", "end_logits")


class Padder:
    def __init__(self, model: Any) -> None:
        config = model.config
        known = is_stock(model) or not isinstance(model, torch.nn.Module)
        self._pad: int | None = getattr(config, "pad_token_id", None)
        # Other models may convolve or pool over padding, so their batches hold equal lengths.
        is_blind = config.model_type in PADDED_TYPES or has_backbone(model)
        self._may_pad = known and is_blind and (self._pad or 0) >= 0  # Early Llamas have -1.
        # Classifiers of these models need equally many end tokens in each row.
        self._end = config.eos_token_id if config.is_encoder_decoder else None

    def batches(self, items: Sequence[_Item], limits: BatchLimits) -> list[list[int]]:
        groups = defaultdict(list)
        for index, item in enumerate(items):
            groups[self._what_must_match(item) or index].append(index)
        return [
            [group[place] for place in batch]
            for group in groups.values()
            for batch in padded_batches([items[i]["input_ids"].shape[-1] for i in group], limits)
        ]

    def join(self, items: Sequence[_Item]) -> dict[str, Tensor]:
        if len(items) == 1:
            return dict(items[0])
        fills = {"input_ids": self._pad}
        return {
            name: pad_sequence([item[name][0] for item in items], True, fills.get(name) or 0)
            for name in items[0]
        }

    def _what_must_match(self, item: _Item) -> object:
        """None for an item that runs alone. Without a pad token, classifiers refuse batches."""
        tokens = item["input_ids"]
        if self._pad is None or any(
            value.shape != (1, tokens.shape[-1]) for value in item.values()
        ):
            return None
        pads = self._may_pad and "attention_mask" in item
        ends = None if self._end is None else int((tokens == self._end).sum())
        return tuple(item), ends, None if pads else tokens.shape


def split(outputs: Mapping[str, Tensor], items: Sequence[_Item]) -> list[dict[str, Tensor]]:
    if len(items) == 1:
        return [dict(outputs)]
    return [
        {
            name: value[row : row + 1, : item["input_ids"].shape[1]]
            if value.dim() == 3 or name in BY_POSITION
            else value[row : row + 1]
            for name, value in outputs.items()
        }
        for row, item in enumerate(items)
    ]
