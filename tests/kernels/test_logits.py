"""The output layer, and what search does with its scores."""

import threading
from functools import partial

import numpy as np
import pytest
import torch
import transformers

from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.logits.pruned_argmax import PrunedArgmax
from accel_pipelines.kernels.cpu.logits.scores import CpuLogits, PrunedLogits
from accel_pipelines.kernels.cpu.logits.top_k import log_softmax
from accel_pipelines.kernels.descriptions import Linear
from accel_pipelines.kernels.output import Truncation
from accel_pipelines.kernels.reference.logits import ReferenceLogits
from accel_pipelines.parallel.team import team
from tests.kernels.cases import assert_near, back_ends, cases, each_precision

pytestmark = pytest.mark.version_independent


def test_int8_rescores_the_best_logits():
    torch.manual_seed(0)
    table, x = torch.randn(900, 64).bfloat16().float(), torch.randn(5, 64)
    found, expected = (
        k.output_layer(Linear(table, None))(x).tensor().topk(8) for k in back_ends("int8")
    )
    assert torch.equal(found.indices, expected.indices)
    assert_near(found.values, expected.values, "float32")


@each_precision
def test_further_columns_for_each_rows_own_tokens(precision):
    torch.manual_seed(0)
    table, x, tokens = torch.randn(90, 37), torch.randn(5, 37), torch.randint(90, [5, 4]).numpy()
    biases = torch.randn(5, 4).numpy()
    found, expected = (
        k.output_layer(Linear(table[:3], None))(x)
        .extended(x, k.table(table), tokens, biases)
        .tensor()
        for k in back_ends(precision)
    )
    assert_near(found, expected, precision)


def test_truncation_keeps_what_transformers_does():
    for choose in cases(150):
        scores = torch.randn(4, choose.choice([3, 40, 129, 9000])) * choose.choice([0.1, 3])
        scores[:, 1:][torch.rand_like(scores[:, 1:]) < choose.choice([0, 0.5, 0.999])] = -torch.inf
        temperature, top_k, top_p, min_p, fewest = truncation = Truncation(
            choose.choice([0.7, 1.0]), choose.choice([0, 1, 20, 500]),
            choose.choice([0.0, 0.3, 0.9, 1.0]), choose.choice([0.0, 0.1, 1.0]),
            choose.randint(1, 3),
        )  # fmt: skip
        expected = scores / temperature
        for warper, value, is_on in [
            (transformers.TopKLogitsWarper, top_k, top_k),
            (transformers.TopPLogitsWarper, top_p, top_p < 1),
            (transformers.MinPLogitsWarper, min_p, True),
        ]:
            expected = (
                warper(value, min_tokens_to_keep=fewest)(None, expected) if is_on else expected
            )
        for logits in CpuLogits(scores.numpy().copy()), ReferenceLogits(scores):
            logits.truncate(truncation)
            differs = (logits.tensor() != expected).sum()
            assert differs <= (scores.shape[1] > 1000 and top_p < 1), truncation  # by rounding


def test_the_cpu_and_the_reference_draw_alike():
    for choose in cases(60):
        beams, count, width = choose.randint(1, 3), choose.randint(1, 5), choose.choice([5, 300])
        scores, totals = torch.randn(2 * beams, width) * 3, torch.randn(2, beams).numpy()
        scores[:, 1:][torch.rand_like(scores[:, 1:]) < choose.choice([0, 0.9])] = -torch.inf
        uniforms, results = torch.rand(2, count, dtype=torch.float64).numpy(), []
        uniforms[0, 0] = choose.choice([0.0, 1 - 2**-53])
        for logits in CpuLogits(scores.numpy().copy()), ReferenceLogits(scores):
            results.append(logits.draw(totals, uniforms))
            logits.ban_rows(np.arange(beams))
            with pytest.raises(ValueError, match="no token to sample"):
                logits.draw(totals, uniforms)
        for values, picks in results:
            assert np.isfinite(values[:, 0]).all() and all(len({*row}) == count for row in picks)
        for found, expected in zip(*results, strict=True):
            np.testing.assert_allclose(found[1], expected[1], atol=1e-5)


def test_the_soft_cap():
    scores = torch.linspace(-400, 400, 3 * 101).view(3, -1)
    for logits in CpuLogits(scores.numpy().copy()), ReferenceLogits(scores.clone()):
        logits.soft_cap(30.0)
        torch.testing.assert_close(logits.tensor(), (scores / 30).tanh() * 30, atol=1e-5, rtol=0)


@pytest.fixture
def any_work_is_shared(monkeypatch):
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)


def test_top_log_probabilities(any_work_is_shared):
    for choose in cases(60):
        logits = torch.randn(4, choose.choice([1, 5, 128, 129, 3000])) * 4
        k, renormalize = choose.randint(1, 12), choose.random() < 0.5
        banned = (torch.rand_like(logits) < choose.choice([0, 0.1])) | (logits > 9)
        banned[3] = True
        expected = logits.log_softmax(1).masked_fill(banned, -torch.inf)
        if renormalize:
            expected = expected.log_softmax(1).masked_fill(banned, -torch.inf)
        expected = expected.sort(descending=True, stable=True)
        flat = np.flatnonzero(banned.numpy()).repeat(2)
        with team(partial(choose.randint, 1, 5), threading.Event()):
            values, indices = CpuLogits(logits.numpy()).top_log_probabilities(k, flat, renormalize)
        assert np.array_equal(indices, expected.indices[:, :k])
        np.testing.assert_allclose(values, expected.values[:, :k], atol=1e-5)


def test_scores(any_work_is_shared):
    for choose in cases(100):
        scores = torch.randn(3, choose.choice([1, 5, 127, 128, 129, 3000])) * 8
        if choose.random() < 0.5:
            scores = scores.round()
        scores[torch.rand_like(scores) < choose.choice([0, 0.5, 0.999])] = -torch.inf
        scores[:, -1] = 0.0
        k = choose.randint(1, 20)
        with team(partial(choose.randint, 1, 4), threading.Event()):
            values, indices = CpuLogits(scores.numpy()).top_k(k)
        expected = scores.sort(descending=True, stable=True)
        assert np.array_equal(values, expected.values[:, :k])
        assert np.array_equal(indices, expected.indices[:, :k])
        normalized = scores.clone()
        log_softmax(normalized.numpy())
        torch.testing.assert_close(normalized, scores.log_softmax(1), atol=1e-5, rtol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "twins", "shared", "outliers", "biased", "zeros"])
def test_the_pruned_argmax_chooses_as_the_whole_layer_does(kind):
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
        output = CpuKernels("float32").output_layer(Linear(weight, bias))
        output.prepare_argmax()
        assert isinstance(output(hidden, True), PrunedLogits) != CpuKernels("int8").emulated
        exact = output(hidden).tensor().numpy().copy()
        pruned = PrunedArgmax(output.table, (torch.zeros(tokens) if bias is None else bias).numpy())
        pruned.prepare()
        approximate = pruned.approximate_logits(hidden.numpy())
        banned = (torch.rand(exact.shape) < choose.choice([0, 0.5, 1])).numpy()
        exact[banned] = approximate[banned] = -np.inf
        assert pruned.best(hidden.numpy(), approximate).tolist() == exact.argmax(axis=1).tolist()


def test_ranges_of_tokens():
    for choose in cases(40):
        scores = torch.randn(5, width := choose.choice([3, 40, 129, 9000])) * 4
        starts, stops = torch.randint(width + 1, [2, 5]).numpy()
        starts[0], stops[0], at = 0, width, choose.randrange(1, width)
        both = CpuLogits(scores.numpy().copy()), ReferenceLogits(scores)
        for logits in both:
            logits.ban_ranges(starts, stops)
        assert torch.equal(*(logits.tensor() for logits in both))
        assert np.array_equal(*(logits.maximum(at) for logits in both))
        np.testing.assert_allclose(*(each.log_sum_exp(at) for each in both), 1e-5, 1e-5)


def test_rescoring_gives_the_same_bits_with_search_as_before_it(any_work_is_shared):
    for choose in cases(30):
        tokens = choose.choice([5, 129, 3000])
        output = CpuKernels("int8").output_layer(Linear(torch.randn(tokens, 64) * 3))
        x, k, renormalize = torch.randn(4, 64), choose.randint(1, 20), choose.random() < 0.5
        rescored = output(x).tensor().numpy().copy()
        banned = np.arange(4) * tokens + rescored.argmax(axis=1)
        with team(partial(choose.randint, 1, 4), threading.Event()):
            assert np.array_equal(output(x).top_k(k), CpuLogits(rescored).top_k(k))
            found, expected = (
                logits.top_log_probabilities(k, banned, renormalize)
                for logits in (output(x), CpuLogits(rescored))
            )
        assert np.array_equal(found, expected)


def test_many_unlikely_tokens_count_in_the_softmax():
    for gap in range(8, 40, 2):
        scores = torch.full([1, 250_000], -float(gap))
        scores[0, 7] = 0.0
        expected = scores.double().logsumexp(1)
        found = CpuLogits(scores.numpy()).log_sum_exp()
        # The lane that holds the best token rounds its sixteenth of the others away.
        np.testing.assert_allclose(found, expected, rtol=0.07, atol=2e-7)
