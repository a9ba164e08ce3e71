"""Marian (OPUS-MT) and Pegasus, which have the same sinusoidal positions."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accel_pipelines.models.families.bart import bart_like
from accel_pipelines.models.spec import Family, ModelSpec, PositionsSpec


def _sinusoids(rows: int, width: int) -> Tensor:
    """[sines | cosines], computed in float64."""
    wavelengths = np.array([10000.0 ** (column / width) for column in range(0, width, 2)])
    angles = np.arange(rows)[:, None] / wavelengths
    return torch.from_numpy(np.hstack([np.sin(angles), np.cos(angles[:, : width // 2])])).float()


def _positions(config: Any) -> PositionsSpec:
    rows = config.max_position_embeddings
    generate = partial(_sinusoids, rows, config.d_model)
    return PositionsSpec("embed_positions.weight", rows, generate=generate)


def _marian(config: Any) -> ModelSpec:
    spec = bart_like(config, _positions(config), norm_first=False)
    if config.share_encoder_decoder_embeddings:
        return spec
    decoder = replace(spec.decoder, vocabulary=config.decoder_vocab_size)
    return replace(spec, decoder=decoder, shared_embedding=None)


def _pegasus(config: Any) -> ModelSpec:
    return bart_like(config, _positions(config), norm_first=True)


FAMILY = Family(
    "Marian, Pegasus",
    "seq2seq",
    {"MarianMTModel": _marian, "PegasusForConditionalGeneration": _pegasus},
)
