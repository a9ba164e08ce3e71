"""Attention, and whole stacks, on batches whose sequences differ in position and in entries."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.descriptions import (
    Activation,
    Attention,
    Block,
    CacheShape,
    Heads,
    Linear,
    Mixer,
    Norm,
    Prologue,
    Rotary,
    Stack,
)
from accel_pipelines.kernels.unfused_stack import UnfusedStack
from accel_pipelines.parallel.team import team
from tests.kernels.cases import assert_near, back_ends, cases, each_precision

pytestmark = pytest.mark.version_independent
SLOTS = 600
ENCODER = Mixer.VARLEN_ATTENTION, Mixer.FEED_FORWARD
DECODER = Mixer.PAGED_ATTENTION, Mixer.CROSS_ATTENTION, Mixer.FEED_FORWARD


def random_batch(choose):
    """The slots beyond SLOTS, which pad the tables, hold NaN."""
    free, starts, entries, tables, sources = torch.randperm(SLOTS).tolist(), [0], [], [], []
    for _ in range(3):
        sources.append([free.pop() for _ in range(choose.choice([1, 2, 7, 33]))])
        for _ in range(choose.randint(1, 3)):
            past, new = choose.choice([0, 1, 5, 20]), choose.choice([1, 1, 2, 30])
            tables.append([free.pop() for _ in range(past + new)])
            entries += [(len(tables) - 1, at, tables[-1][at]) for at in range(past, past + new)]
        starts.append(len(entries))

    def padded(rows):
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, SLOTS)

    sequence_ids, positions, write_slots = torch.tensor(entries).T.contiguous()
    starts = torch.tensor(starts)
    return Batch(
        positions, positions, starts, torch.arange(starts.diff().max()), write_slots, sequence_ids,
        padded(tables), padded(sources), torch.tensor(list(map(len, sources))), positions[:0],
    )  # fmt: skip


def filled_cache(kernels, layers, heads, stored, batch):
    """What the batch has yet to write is NaN too."""
    stored = torch.cat([stored, stored[:1] * torch.nan]).index_fill(0, batch.write_slots, torch.nan)
    cache = kernels.runtime.empty_cache(CacheShape(layers, heads), SLOTS + 1)[:, :, : SLOTS + 1]
    cache = cache.copy() if isinstance(cache, np.ndarray) else cache
    kernels.runtime.write_cache(cache, heads, np.arange(SLOTS + 1), stored)
    return torch.as_tensor(cache)


@each_precision
@pytest.mark.parametrize("mixer", set(Mixer) - {Mixer.FEED_FORWARD})
def test_attention(mixer, precision):
    for choose in cases(60):
        heads = random_heads(choose, [mixer], [3, 16, 24, 64, 150])
        stack = random_stack(choose, [mixer], 1, 8, heads)
        batch, stored = random_batch(choose), torch.randn(SLOTS, 2 * heads.kv_inner)
        width = stack.blocks[0].inputs.weight.shape[0]
        projected = torch.randn(len(batch.positions), width) * heads.inner**-0.25
        found, expected = (
            kernels.attention(stack.blocks[0], stack)(
                projected.clone(), batch, filled_cache(kernels, 1, heads, stored, batch)[0]
            )
            for kernels in back_ends(precision)
        )
        assert_near(found, expected, precision)


def test_an_int8_cache_shows_a_nan_and_is_not_for_keys_with_outliers():
    kernels, (choose,) = CpuKernels("int8"), cases(1)
    heads, batch = Heads(2, 24), random_batch(choose)
    stack, stored = (
        random_stack(choose, [Mixer.CROSS_ATTENTION], 1, 8, heads),
        torch.ones(SLOTS, 96),
    )
    stored[batch.source_slots[0, 0], 50] = torch.nan
    cache = filled_cache(kernels, 1, heads, stored, batch)
    found = kernels.attention(stack.blocks[0], stack)(
        torch.ones(len(batch.tokens), 48), batch, cache[0]
    )
    spoilt = torch.zeros_like(found, dtype=torch.bool)
    spoilt[: batch.prompt_starts[1], :24] = True
    assert torch.equal(found.isnan(), spoilt) and cache.dtype == torch.int8
    assert kernels.runtime.empty_cache(CacheShape(1, heads, has_outliers=True), 8).dtype == np.int16


def random_heads(choose, mixers, sizes):
    group = 1 if Mixer.VARLEN_ATTENTION in mixers else choose.choice([1, 1, 3])
    return Heads(group * choose.randint(1, 4), choose.choice(sizes), group)


def random_attention(choose, head_dim):
    if head_dim % 2 or choose.random() < 0.3:
        return Attention()
    rotary = Rotary(torch.rand(head_dim // 2), choose.choice([1.0, 1.2]))
    norms = tuple(Norm(torch.rand(head_dim) / head_dim**0.25, None, 0.01) for _ in "qk")
    return Attention(
        choose.choice([1.0, 0.3]), choose.choice([None, rotary]), choose.choice([None, norms]),
        choose.random() < 0.5, choose.choice([0, 1, 4, 18]), choose.choice([0.0, 2.0]),
    )  # fmt: skip


def random_stack(choose, mixers, layers, width, heads):
    norm_first, centered, gated = (choose.random() < 0.5 for _ in range(3))
    activation = Activation(choose.choice([Prologue.RELU, Prologue.GELU]), gated)

    def linear(outputs, inputs, prologue):
        return Linear(torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs), prologue)

    def block(mixer, layer):
        epsilon = choose.choice([1e-5, 0.1])
        norm = Norm(torch.rand(width), torch.randn(width) if centered else None, epsilon)
        attends = mixer != Mixer.FEED_FORWARD
        inner = heads.inner if attends else 300
        widths = {Mixer.FEED_FORWARD: (1 + gated) * inner, Mixer.CROSS_ATTENTION: inner}
        return Block(
            mixer,
            layer,
            linear(
                widths.get(mixer, inner + 2 * heads.kv_inner), width, norm if norm_first else None
            ),
            linear(width, inner, None if attends else activation),
            None if norm_first else norm,
            choose.choice([None, Norm(torch.rand(width), None, epsilon)]),
            random_attention(choose, heads.head_dim),
        )

    blocks = [block(mixer, layer) for layer in range(layers) for mixer in mixers]
    return Stack(blocks, heads, choose.choice([None, torch.randn(heads.num_heads, 11)]))


def random_runs(count):
    """(stack, x, batch, output rows, a function from kernels to a cache)"""
    for choose in cases(count):
        layers, width = choose.randint(1, 3), choose.choice([40, 260])
        mixers = choose.choice([ENCODER, DECODER, (Mixer.PAGED_ATTENTION, Mixer.FEED_FORWARD)])
        heads = random_heads(choose, mixers, [8, 64])
        batch, stored = random_batch(choose), torch.randn(SLOTS, layers * 2 * heads.kv_inner)
        x = torch.randn(len(batch.positions), width)
        rows = choose.choice([None, batch.prompt_starts[1:] - 1])

        def cache(kernels, arguments=(layers, heads, stored, batch)):
            return filled_cache(kernels, *arguments)

        yield random_stack(choose, mixers, layers, width, heads), x, batch, rows, cache


@each_precision
@pytest.mark.parametrize("threads", [1, 3])
def test_a_fused_stack_gives_the_bits_of_its_parts(precision, threads, monkeypatch):
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)
    monkeypatch.setattr("accel_pipelines.kernels.cpu.launch._WORK_AT_ONCE", 10**7)
    kernels = CpuKernels(precision)
    for stack, x, batch, rows, cache in random_runs(16):
        source, theirs, ours = (cache(kernels) for _ in range(3))
        expected = UnfusedStack(stack, kernels, kernels.attention)(x, batch, theirs, source, rows)
        with team(lambda: threads, threading.Event()):
            assert torch.equal(kernels.stack(stack)(x, batch, ours, source, rows), expected)
        assert ours.numpy().tobytes() == theirs.numpy().tobytes()
        writes = stack.blocks[0].mixer == Mixer.PAGED_ATTENTION
        assert (ours.numpy().tobytes() != source.numpy().tobytes()) == writes


def test_a_fused_stack_gives_the_references_output_rows():
    for stack, x, batch, rows, cache in random_runs(16):
        fused, reference = back_ends("float32")
        stack = replace(stack, blocks=stack.blocks[:4])
        found = fused.stack(stack)(x, batch, cache(fused), cache(fused), rows)
        expected = reference.stack(stack)(x, batch, cache(reference), cache(reference))
        rows = slice(None) if rows is None else rows
        torch.testing.assert_close(found, expected[rows], atol=2e-4, rtol=1e-4)


def test_two_caches_in_one_thread_are_apart_and_a_dropped_one_is_reused():
    kernels, heads = CpuKernels("float32"), Heads(2, 8)
    first, second = (kernels.runtime.empty_cache(CacheShape(2, heads), 64) for _ in range(2))
    address = second.ctypes.data
    assert first.ctypes.data != address
    del second
    assert kernels.runtime.empty_cache(CacheShape(2, heads), 8).ctypes.data == address
