"""Seeded stacks of every kind of block, with batches and memories for them."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch

from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.cpu.runtime import CpuRuntime
from accel_pipelines.kernels.descriptions import (
    Activation,
    Attention,
    AttentionKind,
    Block,
    Branch,
    DeltaNet,
    DeltaSizes,
    Distances,
    EmbeddingGate,
    Experts,
    Heads,
    LayerEmbeddings,
    Linear,
    Norm,
    Prologue,
    Rotary,
    Routing,
    Stack,
)

SLOTS, STATES, TOKENS = 600, 6, 50
VARLEN, PAGED, SHARED, CROSS = AttentionKind
DENSE, EXPERTS, DELTA_NET, GATE = "dense", "experts", "delta net", "embedding gate"


def random_batch(choose):
    """The slots beyond SLOTS, which pad the tables, hold NaN. Any entry may read any state."""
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
        torch.randint(TOKENS, [len(entries)]), positions, starts, torch.arange(starts.diff().max()),
        write_slots, sequence_ids, padded(tables), padded(sources),
        torch.tensor(list(map(len, sources))), positions[:0],
        torch.randint(STATES, [2, len(entries)]),
    )  # fmt: skip


def filled_cache(kernels, stack, batch):
    """The same values on any back end. What the batch has yet to write is NaN too."""
    runtime, shape, seeded = kernels.runtime, stack.cache_shape, torch.Generator().manual_seed(0)
    if not shape.layers:
        return None
    cache = torch.as_tensor(runtime.empty_cache(shape, SLOTS + 1))[:, :, : SLOTS + 1].clone()
    for heads, planes in zip(shape.layers, runtime.planes(shape), strict=True):
        stored = torch.randn(SLOTS + 1, 2 * heads.kv_inner, generator=seeded)
        stored[[*batch.write_slots.tolist(), SLOTS]] = torch.nan
        layer = cache[planes].view(1, 2, SLOTS + 1, -1)
        layer = layer.numpy() if isinstance(runtime, CpuRuntime) else layer
        runtime.write_cache(layer, heads, np.arange(SLOTS + 1), stored)
    return cache


def empty_states(stack):
    return torch.zeros(STATES, *stack.state_shape)


def random_heads(choose, kinds, sizes):
    group = 1 if VARLEN in kinds else choose.choice([1, 1, 3])
    return Heads(group * choose.randint(1, 4), choose.choice(sizes), group)


def _attention(choose, kind, heads, layer):
    size = heads.head_dim
    if kind == CROSS or size % 2 or choose.random() < 0.3:
        return Attention(kind, heads, layer)
    rotary = Rotary(torch.rand(size // choose.choice([2, 2, 5])), choose.choice([1.0, 1.2]))
    count = choose.choice([0, 2, 3] if kind.has_keys else [0, 1])
    norms = tuple(Norm(torch.rand(size) / size**0.25, None, 0.01, False) for _ in range(count))
    own = Attention(
        kind, heads, layer, choose.choice([1.0, 0.3]), choose.choice([(0.0, 1), (0.1, 7)]),
        choose.choice([None, rotary]), norms, choose.random() < 0.5, choose.random() < 0.3,
    )  # fmt: skip
    if kind == VARLEN:
        return replace(own, window=choose.choice([0, 1, 4, 18, 65, 300]))
    return replace(own, window=choose.choice([0, 1, 4, 18]), soft_cap=choose.choice([0.0, 2.0]))


def _disentangled(choose, own):
    count, reach = choose.choice([1, 8, 70, 150]), choose.choice([1, 9, 80])
    tables = torch.randn(2, count, own.heads.inner) * own.heads.head_dim**-0.25
    buckets = torch.randint(count, [2 * reach + 1]).sort().values
    return replace(own, window=0, distances=Distances(*tables, buckets))


def _delta_net(choose, layer):
    key_heads, dims = choose.randint(1, 3), (choose.choice([5, 16, 40]) for _ in range(2))
    sizes = DeltaSizes(
        key_heads,
        next(dims),
        key_heads * choose.randint(1, 2),
        next(dims),
        choose.choice([1, 2, 4]),
    )
    return DeltaNet(
        sizes, layer, torch.randn(sizes.taps, sizes.channels), Activation(Prologue.SILU),
        torch.rand(sizes.value_heads) * choose.choice([0.1, 3]), torch.randn(sizes.value_heads),
        _norm(choose, sizes.value_dim, False),
    )  # fmt: skip


def _norm(choose, width, is_centered):
    bias = choose.choice([None, torch.randn(width)]) if is_centered else None
    return Norm(torch.rand(width), bias, choose.choice([1e-3, 0.1]), is_centered)


def _linear(outputs, inputs, prologue=None, **fields):
    weight = torch.randn(outputs, inputs) / inputs**0.5
    return Linear(weight, torch.randn(outputs), prologue, **fields)


def _sizes_around(mixer):
    if isinstance(mixer, DeltaNet):
        own = mixer.sizes
        return own.channels + own.inner + 2 * own.value_heads, own.inner
    if isinstance(mixer, EmbeddingGate):
        return 70, 70
    heads = mixer.heads
    return heads.inner * (
        1 + mixer.is_gated
    ) + 2 * heads.kv_inner * mixer.kind.has_keys, heads.inner


def _experts(choose, width, feed_forward):
    count, has_shared = choose.choice([2, 7, 40]), choose.random() < 0.6
    routing = Routing(
        choose.randint(1, min(count, 4)), torch.rand(count) + 0.5,
        choose.choice([None, torch.rand(count)]), choose.random() < 0.5,
    )  # fmt: skip
    gates = has_shared and choose.random() < 0.5
    return Experts(
        _linear(count + gates, width, _norm(choose, width, False), precision="float32"),
        routing,
        [feed_forward(40) for _ in range(count)],
        feed_forward(90) if has_shared else None,
        choose.choice([None, (_norm(choose, width, False), _norm(choose, width, False))]),
    )


def random_stack(choose, layers, width, sizes):
    """Each of the `layers` lists its kinds of block. Their heads have one of the `sizes`."""
    kinds = {kind for layer in layers for kind in layer}
    norm_first, centered, gated = (choose.random() < 0.5 for _ in range(3))
    activation = Activation(choose.choice([Prologue.RELU, Prologue.GELU]), gated)
    has_bias = choose.random() < 0.5
    cached, nets, common = [], [], random_heads(choose, kinds, sizes)

    def mixer_of(kind, index):
        if kind == GATE:
            return EmbeddingGate(index, Activation(Prologue.GELU_TANH))
        if kind == DELTA_NET:
            nets.append(_delta_net(choose, len(nets)))
            return nets[-1]
        if kind in (SHARED, CROSS) and cached:
            layer = choose.randrange(len(cached)) if kind == SHARED else len(cached) - 1
            return _attention(choose, kind, cached[layer], layer)
        cached.append(common if has_bias else random_heads(choose, kinds, sizes))
        own = _attention(choose, kind, cached[-1], len(cached) - 1)
        is_disentangled = kind == VARLEN and not has_bias and choose.random() < 0.4
        return _disentangled(choose, own) if is_disentangled else own

    def block(kind, index):
        norm, output = (
            _norm(choose, width, centered),
            partial(_linear, scale=choose.choice([1.0, 0.4])),
        )
        first = norm if norm_first else None
        output = partial(output, has_massive_inputs=choose.random() < 0.5)

        def feed_forward(inner):
            return Branch(
                _linear((1 + gated) * inner, width, first), None, output(width, inner, activation)
            )

        if kind == DENSE:
            branch = feed_forward(300)
        elif kind == EXPERTS:
            branch = _experts(choose, width, feed_forward)
        else:
            projected, inner = _sizes_around(mixer := mixer_of(kind, index))
            branch = Branch(_linear(projected, width, first), mixer, output(width, inner))
        output_norm = choose.choice([None, _norm(choose, width, False)])
        return Block(
            branch, None if norm_first else norm, output_norm, choose.choice([1.0, 1.0, 0.7])
        )

    blocks = [block(kind, index) for index, layer in enumerate(layers) for kind in layer]
    total, embeddings = 70 * len(layers), None
    if GATE in kinds:
        table = torch.randn(TOKENS, total)
        embeddings = LayerEmbeddings(_linear(total, width), _norm(choose, 70, False), table, 0.5)
    return Stack(blocks, torch.randn(common.num_heads, 11) if has_bias else None, embeddings)
