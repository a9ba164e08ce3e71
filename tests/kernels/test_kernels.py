"""Each fused kernel against its plain twin, on seeded random shapes."""

import random
import threading

import numpy as np
import pytest
import torch

from accel_pipelines.engine.model.stack import Projections, Stack
from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.logits.pruned_argmax import Int8PrunedArgmax
from accel_pipelines.kernels.cpu.logits.top_k import log_softmax, top_k, top_log_probabilities
from accel_pipelines.kernels.interface import Activation, CacheShape, Norm, Prologue
from accel_pipelines.kernels.reference import ReferenceKernels
from accel_pipelines.parallel.team import DONE, FAILED, ThreadContext, run_in_team, team

pytestmark = pytest.mark.version_independent
TOLERANCES = {"float32": 3e-6, "bfloat16": 6e-3, "int8": 2.5e-2}
each_precision = pytest.mark.parametrize("precision", TOLERANCES)


def twins(precision):
    return CpuKernels(precision), ReferenceKernels(torch.float32, torch.device("cpu"))


def cases(count):
    for seed in range(count):
        torch.manual_seed(seed)
        yield random.Random(seed)


def assert_near(found, expected, precision):
    assert found.shape == expected.shape
    assert (found - expected).norm() <= TOLERANCES[precision] * expected.norm() + 1e-6


def random_before(choose, width):
    functions = [Prologue.RELU, Prologue.GELU, Prologue.GELU_TANH, Prologue.SILU]
    return choose.choice(
        [
            None,
            Norm(torch.randn(width), None, 1e-6),
            Norm(torch.randn(width), torch.randn(width), 1e-5),
            Activation(choose.choice(functions), gated=False),
            Activation(choose.choice(functions), gated=True),
        ]
    )


@each_precision
def test_linear(precision):
    for choose in cases(80):
        rows, outputs = choose.choice([1, 2, 5, 6, 7, 13, 250]), choose.randint(30, 200)
        inputs = choose.choice([17, 30, 64, 131, 1030])
        weight, before = torch.randn(outputs, inputs), random_before(choose, inputs)
        bias = choose.choice([None, torch.randn(outputs)])
        residual = choose.choice([None, torch.randn(rows, outputs)])
        x = 2 * torch.randn(rows, inputs * (2 if getattr(before, "gated", False) else 1))
        fused, plain = (kernels.linear(weight, bias, before) for kernels in twins(precision))
        found = fused(x, residual)
        assert_near(found, plain(x, residual), precision)
        row = slice(start := choose.randrange(rows), start + 1)
        assert torch.equal(fused(x[row], None if residual is None else residual[row]), found[row])


@each_precision
def test_spreading_over_threads_changes_no_bit(precision, monkeypatch):
    torch.manual_seed(0)
    kernels = CpuKernels(precision)
    layer, attention = kernels.linear(torch.randn(3 * 320, 900), None), kernels.attention(5, None)
    x, lengths = torch.randn(400, 900), torch.tensor([400])
    alone, boards = attention.varlen(layer(x), lengths), {}

    def thread(sync, epoch, is_leader):
        boards[id(sync)] = sync
        return ThreadContext(sync, epoch, is_leader)

    monkeypatch.setattr("accel_pipelines.parallel.team.ThreadContext", thread)
    with team(lambda: 3, threading.Event()):
        assert torch.equal(attention.varlen(layer(x), lengths), alone)
    assert [sync[DONE] for sync in boards.values()] == [3, 3]


def test_int8_does_not_saturate():
    torch.manual_seed(0)
    weight = torch.randn(70, 254).sign()  # too narrow to be rotated, which would soften it
    found = CpuKernels("int8").linear(weight, None)(weight[:9].clone())
    torch.testing.assert_close(found, weight[:9] @ weight.T, atol=1.0, rtol=5e-3)
    for choose in cases(20):  # The highest level meets the largest pairs of weights.
        weight = (torch.rand(40, choose.randint(1, 99)) + 9) * choose.choice([1, -1])
        x = torch.ones(2, weight.shape[1])
        x[1, 0] = -1e-3
        found = CpuKernels("int8").linear(weight, None)(x)
        torch.testing.assert_close(found, x @ weight.T, atol=0.1, rtol=1e-2)


@each_precision
@pytest.mark.parametrize("bits", [0x7FC00000, 0x7FFFFFFF, 0x7F800001, -1])
def test_rows_of_zeros_stay_zero_and_a_nan_spreads(precision, bits):
    x = torch.zeros(2, 40)
    x.view(torch.int32)[1, 21] = bits
    found = CpuKernels(precision).linear(torch.randn(8, 40), None)(x)
    assert (found[0] == 0).all()
    assert found[1].isnan().all()


@pytest.mark.parametrize("function", list(Prologue)[3:])
def test_activations_over_their_whole_range(function):
    x = torch.cat([torch.linspace(-12, 12, 250), torch.tensor([-1e6, -200, -90, 90, 200, 1e6])])
    fused, plain = (k.linear(torch.eye(256), None, Activation(function)) for k in twins("float32"))
    torch.testing.assert_close(fused(x[None]), plain(x[None]), atol=2e-6, rtol=1e-6)


def test_norm():
    for choose in cases(20):
        width = choose.randint(2, 100)
        norm = Norm(torch.randn(width), choose.choice([None, torch.randn(width)]), 1e-5)
        x = torch.randn(7, width) + 1
        assert_near(*(kernels.norm(norm)(x) for kernels in twins("float32")), "float32")


@each_precision
def test_tied_embedding_and_output(precision):
    for choose in cases(10):
        width, size = choose.randint(20, 70), choose.randint(30, 1300)
        table, bias, positions = torch.randn(size, width), torch.randn(size), torch.randn(9, width)
        tokens, position_ids = torch.randint(size, [11]), torch.randint(9, [11])
        results = []
        for kernels in twins(precision):
            output = kernels.output(table, bias)
            embedded = kernels.embedding(table, 1.5, positions)(tokens, position_ids)
            results.append((embedded, output(embedded)))
        for found, expected in zip(*results, strict=True):
            assert_near(found, expected, precision)


def test_int8_rescores_the_best_logits():
    torch.manual_seed(0)
    table, x = torch.randn(900, 64).bfloat16().float(), torch.randn(5, 64)
    found, expected = (kernels.output(table, None)(x).topk(8) for kernels in twins("int8"))
    assert torch.equal(found.indices, expected.indices)
    assert_near(found.values, expected.values, "float32")


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_attention(precision):
    for choose in cases(25):
        heads, beams = choose.randint(1, 4), choose.randint(1, 3)
        shape = CacheShape(1, heads, choose.choice([3, 16, 24, 64, 150]))
        inner = heads * shape.head_dim
        bias = choose.choice([None, torch.randn(heads, 11)])
        lengths = torch.tensor([choose.choice([1, 2, 7, 33, 70]) for _ in range(3)])
        spans = torch.stack([lengths.cumsum(0) - lengths, lengths], dim=1)
        qkv = torch.randn(int(lengths.sum()), 3 * inner) * inner**-0.25
        stored, step = torch.randn(1, 2, 300, inner), torch.randn(3 * beams, 3 * inner) / inner**0.5
        slots = torch.randperm(300)[: len(step) * choose.randint(1, 20)].view(len(step), -1)
        results = []
        for kernels in twins(precision):
            attention, cache = kernels.attention(heads, bias), kernels.empty_cache("", shape, 300)
            kernels.write_cache(cache, shape, 0, stored)
            results.append(
                [
                    attention.varlen(qkv, lengths),
                    attention.decode_self(step, cache[0], slots),
                    attention.decode_cross(step[:, :inner].contiguous(), cache[0], spans),
                ]
            )
        for found, expected in zip(*results, strict=True):
            assert_near(found, expected, precision)


def random_layers(kernels, seed, blocks, width, shape):
    choose, inner = random.Random(seed), shape.heads * shape.head_dim
    norm_first, centered, gated = (choose.random() < 0.5 for _ in range(3))
    activation = Activation(choose.choice([Prologue.RELU, Prologue.GELU]), gated)
    sizes = [*[(3 * inner, inner), (inner, inner)][: blocks - 1], (300 * (1 + gated), 300)]
    torch.manual_seed(seed)

    def linear(outputs, inputs, before):
        weight = torch.randn(outputs, inputs) / inputs**0.5
        return kernels.linear(weight, torch.randn(outputs), before)

    def block(index, wide, narrow):
        norm = Norm(torch.rand(width), torch.randn(width) if centered else None, 1e-5)
        return Projections(
            linear(wide, width, norm if norm_first else None),
            linear(width, narrow, activation if index == blocks - 1 else None),
            torch.nn.Identity() if norm_first else kernels.norm(norm),
        )

    return [[block(i, *size) for i, size in enumerate(sizes)] for _ in range(shape.layers)]


@each_precision
@pytest.mark.parametrize("threads", [1, 3])
def test_joined_layers_give_the_bits_of_their_parts(precision, threads, monkeypatch):
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)
    monkeypatch.setattr("accel_pipelines.kernels.cpu.ops._WORK_AT_ONCE", 10**6)
    kernels = CpuKernels(precision)
    for seed, choose in enumerate(cases(12)):
        shape = CacheShape(choose.randint(1, 3), choose.randint(1, 4), choose.choice([8, 64]))
        width, rows = choose.choice([40, 260]), 2 * choose.randint(1, 3)
        attention = kernels.attention(shape.heads, torch.randn(shape.heads, 9))
        stored = torch.randn(shape.layers, 2, 60, shape.heads * shape.head_dim)
        memory, cache, own_cache = (kernels.empty_cache(name, shape, 60) for name in "abc")
        for each in memory, cache, own_cache:
            kernels.write_cache(each, shape, 0, stored)
        spans, slots = torch.tensor([[3, 9], [20, 1]]), torch.randperm(60).view(rows, -1)
        x = torch.randn(rows, width)
        lengths = torch.tensor([rows - 1, 1])
        for method, context, own_context in (
            ("encode", [lengths], [lengths]),
            ("decode", [memory, spans, cache, slots], [memory, spans, own_cache, slots]),
        ):
            layers = random_layers(kernels, seed, 2 + (method == "decode"), width, shape)
            expected = getattr(Stack(layers, attention), method)(x, *context)
            with team(lambda: threads, threading.Event()):
                found = getattr(kernels.join(len(layers), layers.__getitem__, attention), method)(
                    x, *own_context
                )
            assert torch.equal(found, expected)
        assert torch.equal(own_cache, cache) and not torch.equal(own_cache, memory)


def test_an_assistants_error_reaches_the_leader():
    def kernel(thread):
        if not thread.is_leader:
            raise MemoryError
        while not thread.sync[FAILED]:
            pass

    with team(lambda: 2, threading.Event()), pytest.raises(MemoryError):
        run_in_team(kernel, 10**9)


def test_int8_keeps_small_inputs_beside_a_large_one():
    torch.manual_seed(0)
    weight, x = torch.randn(64, 512), torch.randn(20, 512)
    x[:, 7], weight[:, 7] = 200.0, 0.0
    error = CpuKernels("int8").linear(weight, None)(x) - x @ weight.T
    assert error.norm() < 0.2 * (x @ weight.T).norm()


def test_top_log_probabilities():
    for choose in cases(60):
        logits = torch.randn(4, choose.choice([1, 5, 128, 129, 3000])) * 4
        k, renormalize = choose.randint(1, 12), choose.random() < 0.5
        banned = (torch.rand_like(logits) < choose.choice([0, 0.1])) | (logits > 9)
        banned[3] = True
        expected = logits.log_softmax(1).masked_fill(banned, -torch.inf)
        if renormalize:
            expected = expected.log_softmax(1).masked_fill(banned, -torch.inf)
        expected = expected.sort(descending=True, stable=True)
        position_ids = np.flatnonzero(banned.numpy()).repeat(2)
        values, indices = top_log_probabilities(logits.numpy(), k, position_ids, renormalize)
        assert np.array_equal(indices, expected.indices[:, :k])
        np.testing.assert_allclose(values, expected.values[:, :k], atol=1e-5)


def test_scores():
    for choose in cases(100):
        scores = torch.randn(3, choose.choice([1, 5, 127, 128, 129, 3000])) * 8
        if choose.random() < 0.5:
            scores = scores.round()
        scores[torch.rand_like(scores) < choose.choice([0, 0.5, 0.999])] = -torch.inf
        scores[:, -1] = 0.0
        k = choose.randint(1, 20)
        values, indices = top_k(scores.numpy(), k)
        expected = scores.sort(descending=True, stable=True)
        assert np.array_equal(values, expected.values[:, :k])
        assert np.array_equal(indices, expected.indices[:, :k])
        normalized = scores.clone()
        log_softmax(normalized.numpy())
        torch.testing.assert_close(normalized, scores.log_softmax(1), atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "twins", "shared", "outliers", "biased", "zeros"])
def test_the_screen_chooses_as_the_whole_layer_does(kind):
    for choose in cases(25):
        tokens, width = choose.choice([3, 64, 131, 2500]), choose.choice([5, 64, 300, 512])
        weight, hidden, bias = torch.randn(tokens, width), torch.randn(40, width), None
        if kind == "twins":  # Ties, and gaps far below what int8 can tell.
            gaps = torch.randn(tokens, 1) * choose.choice([0, 1e-6, 1e-3])
            weight = weight[torch.randint(3, [tokens])] + gaps * weight
        elif kind == "shared":  # float32's own rounding decides.
            weight = weight * 1e-6 + torch.randn(width)
        elif kind == "outliers":
            weight, hidden = weight * torch.randn(tokens, 1) ** 3, hidden**5
        elif kind == "biased":
            weight, bias = weight * 1e-3, torch.randn(tokens) * 1e-2 + 1e5
        elif kind == "zeros":
            weight[:, ::2], hidden[::2] = 0.0, 0.0
        kernels = CpuKernels("float32")
        output = kernels.output(weight, bias)
        exact = output(hidden).numpy().copy()
        assert (kernels.screen(weight, bias) is None) == CpuKernels("int8").emulated
        screen = Int8PrunedArgmax(output.weights, output.epilogue[0, :tokens])
        screen.prepare()
        approximate = screen.approximate_logits(hidden).numpy()
        banned = (torch.rand(exact.shape) < choose.choice([0, 0.5, 1])).numpy()
        exact[banned] = approximate[banned] = -np.inf
        assert screen.best(hidden, approximate).tolist() == exact.argmax(axis=1).tolist()
