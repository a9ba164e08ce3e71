"""Token times from attention, against transformers' own steps."""

import numpy as np
import torch
from transformers.models.whisper.generation_whisper import _dynamic_time_warping, _median_filter

from accel_pipelines.kernels.cpu.time_warping import first_frames


def test_any_shape_gives_transformers_path():
    choose = np.random.default_rng(0)
    for _ in range(60):
        shape = choose.integers(1, 4), choose.choice([1, 3, 9]), choose.choice([1, 3, 8, 40])
        attention, width = choose.random(shape, np.float32), int(choose.choice([1, 3, 7]))
        if shape[2] > 8:
            attention[:, :, 5] = 0
        weights = torch.from_numpy(attention)
        scores = (weights - weights.mean(1, True)) / weights.std(1, False, True)
        tokens, frames = _dynamic_time_warping(-_median_filter(scores, width).mean(0).numpy())
        expected = frames[np.diff(tokens, prepend=-2) > 0]
        assert first_frames(attention, width).tolist() == expected.tolist()
