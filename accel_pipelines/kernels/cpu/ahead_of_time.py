"""Compiles the kernels that a model may come to need, by calling them on tiny arrays."""

from dataclasses import replace

import numpy as np
import torch

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.attention.blocked import BLOCKED_FROM
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.descriptions import (
    Attention,
    AttentionKind,
    Block,
    Branch,
    CacheShape,
    Distances,
    Heads,
    Linear,
    Norm,
    Stack,
)
from accel_pipelines.kernels.output import Truncation

_WIDTH = 8
_HEADS = Heads(1, _WIDTH)


def compile_kernels(kernels: CpuKernels, has_outliers: bool, is_disentangled: bool = False) -> None:
    """`has_outliers` is as in the model's `CacheShape`."""
    kernels.norm(Norm(torch.ones(_WIDTH), None, 1.0, False))(torch.ones(1, _WIDTH))
    _compile_search(kernels)
    _compile_attention(kernels, has_outliers, is_disentangled)


def _compile_search(kernels: CpuKernels) -> None:
    hidden, rows = torch.eye(_WIDTH)[:1].clone(), np.zeros(1, np.int64)
    output = kernels.output_layer(Linear(torch.eye(_WIDTH)))
    output.prepare_argmax()
    output(hidden).argmax()
    logits, table = output(hidden), kernels.table(torch.eye(_WIDTH))
    logits.extended(hidden, table, rows[None], np.zeros((1, 1), np.float32))
    logits.argmax()
    logits.log_sum_exp()
    logits.log_softmax()
    logits.soft_cap(1.0)
    logits.ban_ranges(rows, rows)
    logits.truncate(Truncation(1.0, 1, 1.0, 0.0, 1))
    logits.draw(np.zeros((1, 1), np.float32), np.zeros((1, 1)))


def _compile_attention(kernels: CpuKernels, has_outliers: bool, is_disentangled: bool) -> None:
    count = BLOCKED_FROM + 1
    positions, zeros = torch.arange(count), torch.zeros(count, dtype=torch.int64)
    batch = Batch(
        positions, positions, torch.tensor([0, count]), positions, positions, zeros,
        positions[None], positions[None], zeros[:1], zeros + 1, zeros[None],
    )  # fmt: skip
    cache = kernels.runtime.empty_cache(CacheShape((_HEADS,), has_outliers), count)
    projection = Linear(torch.zeros(3 * _WIDTH, _WIDTH))
    varlen = Attention(AttentionKind.VARLEN, _HEADS)
    mixers = [Attention(AttentionKind.PAGED, _HEADS)] + [varlen] * (not has_outliers)
    if is_disentangled:
        table = torch.zeros(1, _WIDTH)
        mixers.append(replace(varlen, distances=Distances(table, table, zeros[:3])))
    for own in mixers:
        stack = Stack([Block(Branch(projection, own, projection))])
        kernels.mixer(own, stack)(torch.zeros(count, 3 * _WIDTH), batch, torch.from_numpy(cache))
