"""Mixers, and whole stacks, on batches whose sequences differ in position and in entries."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from accel_pipelines.common.precisions import ON_CPU
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.gemm.balancing import balanced
from accel_pipelines.kernels.descriptions import (
    Attention,
    Block,
    Branch,
    CacheShape,
    Heads,
    Linear,
    Norm,
)
from accel_pipelines.kernels.unfused_stack import UnfusedStack
from accel_pipelines.parallel.team import team
from tests.kernels.cases import assert_near, back_ends, cases, each_precision
from tests.kernels.random_stacks import (
    CROSS,
    DELTA_NET,
    DENSE,
    EXPERTS,
    GATE,
    PAGED,
    SHARED,
    VARLEN,
    empty_states,
    filled_cache,
    random_batch,
    random_stack,
)

pytestmark = pytest.mark.version_independent
PLAIN = [[[VARLEN, DENSE]] * 2, [[PAGED, CROSS, DENSE]] * 3, [[PAGED, DENSE], [DELTA_NET, DENSE]]]
# Their unfused forms have sums of their own.
WITH_OWN_SUMS = [
    [[DELTA_NET, EXPERTS], [PAGED, EXPERTS]],
    [[PAGED, GATE], [PAGED, EXPERTS], [SHARED, DENSE, GATE]],
]


@each_precision
@pytest.mark.parametrize("kind", [VARLEN, PAGED, CROSS, DELTA_NET])
def test_a_mixer(kind, precision):
    for choose in cases(50):
        stack, batch = random_stack(choose, [[kind]], 8, [3, 16, 24, 64, 150]), random_batch(choose)
        branch = stack.blocks[0].branch
        projected = torch.randn(len(batch.positions), branch.inputs.weight.shape[0])
        projected *= branch.output.weight.shape[1] ** -0.25
        found, expected = (
            kernels.mixer(branch.mixer, stack)(
                projected.clone(),
                batch,
                empty_states(stack) if kind == DELTA_NET else filled_cache(kernels, stack, batch),
            )
            for kernels in back_ends(precision)
        )
        assert_near(found, expected, "float32" if kind == DELTA_NET else precision)


def test_an_int8_cache_shows_a_nan_and_is_not_for_keys_with_outliers():
    kernels, (choose,) = CpuKernels("int8"), cases(1)
    stack, batch = random_stack(choose, [[CROSS]], 8, [24]), random_batch(choose)
    mixer, cache = stack.blocks[0].mixer, filled_cache(kernels, stack, batch)
    heads, stored = mixer.heads, torch.ones(1, 2 * mixer.heads.kv_inner)
    stored[0, heads.kv_inner + 2] = torch.nan
    kernels.runtime.write_cache(cache.numpy(), heads, batch.source_slots[0, :1].numpy(), stored)
    found = kernels.mixer(mixer, stack)(torch.ones(len(batch.tokens), heads.inner), batch, cache)
    spoilt = torch.zeros_like(found, dtype=torch.bool)
    spoilt[: batch.prompt_starts[1], : 24 * heads.group] = True
    assert torch.equal(found.isnan(), spoilt) and cache.dtype == torch.int8
    assert kernels.runtime.empty_cache(CacheShape((heads,), True), 8).dtype == np.int16


def random_runs(count, layouts):
    """(stack, x, batch, output rows)"""
    for index, choose in enumerate(cases(count)):
        width, batch = choose.choice([40, 260]), random_batch(choose)
        stack = random_stack(choose, layouts[index % len(layouts)], width, [8, 64, 130])
        entries = len(batch.positions)
        rows = choose.choice([None, batch.prompt_starts[1:] - 1, torch.arange(0, entries, 2)])
        yield stack, torch.randn(entries, width), batch, rows


def run(module, kernels, stack, x, batch, rows=None):
    """Its result, and the memories that it leaves."""
    cache, states = filled_cache(kernels, stack, batch), empty_states(stack)
    found = module(x, batch, cache, filled_cache(kernels, stack, batch), rows, None, states)
    return found, [each.numpy().tobytes() for each in (cache, states) if each is not None]


@pytest.mark.parametrize("precision", ON_CPU)
@pytest.mark.parametrize("threads", [1, 3])
def test_a_fused_stack_gives_the_bits_of_its_parts(precision, threads, monkeypatch):
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)
    monkeypatch.setattr("accel_pipelines.kernels.cpu.launch.WORK_AT_ONCE", 10**7)
    kernels = CpuKernels(precision)
    for stack, *given in random_runs(15, PLAIN):
        expected, theirs = run(UnfusedStack(stack, kernels, kernels.mixer), kernels, stack, *given)
        with team(lambda: threads, threading.Event()):
            found, ours = run(kernels.stack(stack), kernels, stack, *given)
        assert torch.equal(found, expected) and ours == theirs


@pytest.mark.parametrize("layouts", [PLAIN, WITH_OWN_SUMS])
def test_a_fused_stack_gives_the_references_output_rows(layouts):
    for stack, x, batch, rows in random_runs(16, layouts):
        fused, reference = back_ends("float32")
        found, _ = run(fused.stack(stack), fused, stack, x, batch, rows)
        expected, _ = run(reference.stack(stack), reference, stack, x, batch)
        rows = slice(None) if rows is None else rows
        torch.testing.assert_close(found, expected[rows], atol=5e-4, rtol=1e-4)


@each_precision
def test_experts_give_an_entry_the_same_bits_among_any_others(precision, monkeypatch):
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)
    fused, reference = back_ends(precision)
    for index, (stack, x, batch, _) in enumerate(random_runs(16, [[[EXPERTS]]])):
        module, some = fused.stack(stack), torch.randperm(len(x))[: 1 + index]
        with team(lambda threads=1 + index % 5: threads, threading.Event()):
            found = module(x, batch)
        assert_near(found, reference.stack(stack)(x, batch), precision)
        assert torch.equal(module(x[some], batch), found[some])


def test_experts_show_a_nan_and_break_a_tie_alike_on_both_back_ends():
    for stack, x, batch, _ in random_runs(6, [[[EXPERTS]]]):
        block, x[0, 0] = stack.blocks[0], torch.nan
        router = Linear(torch.zeros_like(block.branch.router.weight), precision="float32")
        stack = replace(stack, blocks=[replace(block, branch=replace(block.branch, router=router))])
        found, expected = (each.stack(stack)(x, batch) for each in back_ends("float32"))
        assert found[0].isnan().any()
        assert_near(found[1:], expected[1:], "float32")


def test_balancing_keeps_attentions_projection_and_lowers_its_error_in_int8():
    for choose in cases(6):
        sizes, heads = torch.ones(256), Heads(4, 32, 2)
        sizes[torch.randperm(256)[:4]] = 20.0  # of the features, which the values weigh less
        weight, x = torch.randn(256, 256), torch.randn(30, 256) * sizes
        weight[-64:] /= sizes
        weight[-64:, 0] *= choose.choice([0, 1])
        norm = Norm(torch.rand(256) + 1, choose.choice([None, torch.randn(256)]), 1e-5, False)
        inputs = Linear(weight, torch.randn(256), norm, has_massive_inputs=True)
        evened = balanced(Block(Branch(inputs, Attention(PAGED, heads), inputs))).branch.inputs
        int8, reference = back_ends("int8")
        expected = reference.linear(inputs)(x)
        assert_near(reference.linear(evened)(x), expected, "float32")
        before, after = ((int8.linear(own)(x) - expected)[:, -64:] for own in (inputs, evened))
        assert after.norm() < 0.8 * before.norm()


def test_two_caches_in_one_thread_are_apart_and_a_dropped_one_is_reused():
    kernels, shape = CpuKernels("float32"), CacheShape((Heads(2, 8),) * 2)
    first, second = (kernels.runtime.empty_cache(shape, 64) for _ in range(2))
    address = second.ctypes.data
    assert first.ctypes.data != address
    del second
    assert kernels.runtime.empty_cache(shape, 8).ctypes.data == address
