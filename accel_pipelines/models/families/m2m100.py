"""M2M100 and NLLB."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.models.families.bart import bart_like
from accel_pipelines.models.spec import Family, ModelSpec, PositionsSpec


def _sinusoids(rows: int, width: int, padding: int) -> Tensor:
    """[sines | cosines], computed in float32, with zeros for the padding."""
    half, steps = width // 2, torch.arange(max(rows, width), dtype=torch.float32, device="cpu")
    frequencies = (steps[:half] * -(math.log(10000) / (half - 1))).exp()
    angles = steps[:rows, None] * frequencies
    table = torch.cat([angles.sin(), angles.cos(), angles.new_zeros(rows, width % 2)], dim=1)
    table[padding] = 0.0
    return table


def _m2m100(config: Any) -> ModelSpec:
    rows, padding = config.max_position_embeddings + 2, config.pad_token_id
    positions = PositionsSpec(
        "embed_positions.weights",
        rows,
        first=padding + 1,
        unpositioned_token=padding,
        generate=partial(_sinusoids, rows, config.d_model, padding),
        is_state=False,
    )
    return replace(bart_like(config, positions, norm_first=True), output_bias=None)


FAMILY = Family("M2M100, NLLB", "seq2seq", {"M2M100ForConditionalGeneration": _m2m100})
