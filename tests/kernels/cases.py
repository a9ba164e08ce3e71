"""Seeded cases, on which each fused kernel meets its reference."""

import random

import pytest
import torch

from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.reference.backend import ReferenceKernels

TOLERANCES = {"float32": 3e-6, "bfloat16": 6e-3, "int8": 2.5e-2}
each_precision = pytest.mark.parametrize("precision", TOLERANCES)


def back_ends(precision):
    return CpuKernels(precision), ReferenceKernels(torch.float32, torch.device("cpu"))


def cases(count):
    for seed in range(count):
        torch.manual_seed(seed)
        yield random.Random(seed)


def assert_near(found, expected, precision):
    assert found.shape == expected.shape
    assert (found - expected).norm() <= TOLERANCES[precision] * expected.norm() + 1e-6
