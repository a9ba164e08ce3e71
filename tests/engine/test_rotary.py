"""Our rotary frequencies, against those that transformers' Llama makes."""

import random

import pytest
import torch
import transformers
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.rotary import rope_parameters, rotary_spec


def random_scaling(choose, kind, pairs):
    own = {"rope_type": kind, "factor": choose.choice([1.0, 2.5, 32.0])}
    original = {"original_max_position_embeddings": choose.choice([16, 500])}
    if kind == "llama3":
        own |= original | {"low_freq_factor": 1.0, "high_freq_factor": choose.choice([2.0, 4.0])}
    elif kind == "longrope":
        own |= {
            f"{each}_factor": [choose.uniform(1, 9) for _ in range(pairs)]
            for each in ("short", "long")
        }
    elif kind == "yarn":
        extras = {
            "beta_fast": 8.0, "beta_slow": 2.0, "mscale": 0.7, "mscale_all_dim": 1.3,
            "truncate": False, "attention_factor": 1.1, **original,
        }  # fmt: skip
        own |= dict(choose.sample(sorted(extras.items()), 4))
    return None if kind == "default" else own


@pytest.mark.parametrize("kind", ["default", "linear", "dynamic", "llama3", "yarn", "longrope"])
def test_a_scaling(kind):
    choose = random.Random(kind)
    for _ in range(20):
        size = choose.choice([8, 20, 128])
        config = transformers.LlamaConfig(
            head_dim=size, max_position_embeddings=2000, rope_theta=choose.choice([1e4, 5e6]),
            rope_scaling=random_scaling(choose, kind, size // 2),
        )  # fmt: skip
        found, expected = (
            rotary_spec(rope_parameters(config), size, ""),
            LlamaRotaryEmbedding(config),
        )
        torch.testing.assert_close(
            torch.tensor(found.frequencies), expected.inv_freq, rtol=3e-7, atol=0
        )
        assert found.scale == pytest.approx(expected.attention_scaling)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"rope_type": "later"}, "'later'"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_type": "linear"}, "factor"),
    ],
)
def test_what_is_refused(parameters, reason):
    with pytest.raises(UnsupportedError, match=reason):
        rotary_spec({"rope_theta": 1e4, **parameters}, 16, "")
