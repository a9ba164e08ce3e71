"""Blocked attention: in a long sentence, and in a long prompt's prefill."""

import threading
from contextlib import nullcontext

import pytest
import torch

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.parallel.team import team
from tests.kernels.cases import assert_near, back_ends, cases, each_precision
from tests.kernels.random_stacks import PAGED, VARLEN, random_stack

pytestmark = [
    pytest.mark.version_independent,
    each_precision,
]


def batch_of(lengths, slots=None, entries=slice(None)):
    positions = torch.cat([torch.arange(length) for length in lengths])[entries].contiguous()
    starts = torch.tensor([0, *lengths]).cumsum(0)
    if slots is None:
        none, table = positions[:0], positions[:0, None]
        ranks = torch.arange(max(lengths))
        return Batch(
            positions, positions, starts, ranks, none, none, table, table, none, none, table
        )
    zeros = torch.zeros_like(positions)
    return Batch(
        positions, positions, torch.tensor([0, len(positions)]), torch.arange(len(positions)),
        slots[positions], zeros, slots[None], slots[None], zeros[:1], zeros + 1, zeros[None],
    )  # fmt: skip


def random_case(choose, kind, count):
    stack = random_stack(choose, [[kind]], 8, [6, 24, 64, 80])
    heads = stack.blocks[0].mixer.heads
    projected = torch.randn(count, stack.blocks[0].branch.inputs.weight.shape[0])
    return stack, projected * heads.head_dim**-0.25 * choose.choice([0.1, 1, 1.5])


def test_long_sentences(precision):
    for choose in cases(20):
        lengths = [choose.choice([5, 191, 192, 256, 257, 273, 700]) for _ in range(3)]
        stack, projected = random_case(choose, VARLEN, sum(lengths))
        fused, reference = (
            each.mixer(stack.blocks[0].mixer, stack) for each in back_ends(precision)
        )
        with team(lambda: 3, threading.Event()) if choose.random() < 0.5 else nullcontext():
            found = fused(projected.clone(), batch_of(lengths), None)
        assert_near(found, reference(projected, batch_of(lengths), None), precision)
        alone = fused(projected[-lengths[-1] :].clone(), batch_of(lengths[-1:]), None)
        assert torch.equal(alone, found[-lengths[-1] :])


def test_a_prefill_gives_the_same_bits_in_any_chunks(precision):
    for choose in cases(16):
        count = choose.choice([193, 290, 530])
        stack, projected = random_case(choose, PAGED, count)
        slots = torch.randperm(count)

        def prefill(kernels, step, case=(stack, projected, slots)):
            stack, projected, slots = case
            attend = kernels.mixer(stack.blocks[0].mixer, stack)
            cache = torch.as_tensor(kernels.runtime.empty_cache(stack.cache_shape, len(slots)))
            chunks = (slice(first, first + step) for first in range(0, len(slots), step))
            return torch.cat(
                [
                    attend(projected[own].clone(), batch_of([len(slots)], slots, own), cache)
                    for own in chunks
                ]
            )

        fused, reference = back_ends(precision)
        found = prefill(fused, count)
        assert_near(found, prefill(reference, 50), precision)
        assert torch.equal(found, prefill(fused, choose.choice([7, 101])))


def test_a_value_that_is_not_finite_shows(precision):
    for choose in cases(6):
        stack, projected = random_case(choose, VARLEN, 300)
        mixer, spoilt = stack.blocks[0].mixer, choose.randrange(300)
        projected[spoilt] = torch.nan
        sees_it = (torch.arange(300) - spoilt).abs() < (mixer.window or 300)
        attend = back_ends(precision)[0].mixer(mixer, stack)
        assert attend(projected, batch_of([300]), None)[sees_it].isnan().all()
