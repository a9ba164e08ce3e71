"""The output layer, and what search does with its scores."""

import threading
from functools import partial

import numpy as np
import pytest
import torch
import transformers

from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.gemm.formats import INT8
from accel_pipelines.kernels.cpu.logits.scores import CpuLogits
from accel_pipelines.kernels.cpu.logits.top_k import log_softmax
from accel_pipelines.kernels.descriptions import Linear
from accel_pipelines.kernels.output import Edits, TokenQuery, Truncation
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


def edits_of(is_edited, biases=-torch.inf, penalties=1.0, is_forced=None):
    """From tensors with a value for each score."""
    own = (torch.as_tensor(each).expand(is_edited.shape)[is_edited] for each in (biases, penalties))
    return Edits(
        np.r_[0, is_edited.sum(1).cumsum(0)],
        is_edited.nonzero()[:, 1].numpy().copy(),
        *(each.float().numpy().copy() for each in own),
        np.zeros(len(is_edited), bool) if is_forced is None else is_forced.numpy(),
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_the_best_tokens_are_those_of_the_edited_scores(precision, any_work_is_shared):
    for choose in cases(120):
        tokens, rows = choose.choice([1, 5, 255, 256, 257, 3000]), choose.choice([1, 4, 19])
        x, weight = torch.randn(rows, 64), (torch.randn(tokens, 64) / 2).bfloat16().float()
        output = CpuKernels(precision).output_layer(Linear(weight, torch.randn(tokens)))
        flags = (choose.random() < 0.5 for _ in range(2))
        query = TokenQuery(choose.choice([1, 2, 12]), *flags, choose.choice([0.0, 0.0, 9.0]))
        scores = output(x).tensor().clone()
        is_edited = (torch.rand_like(scores) < choose.choice([0, 0.01, 0.3, 1])) | (scores > 11)
        biases = torch.tensor([0, -2.0, 6.0, -torch.inf])[torch.randint(4, scores.shape)]
        penalties = torch.tensor([1, 0.7, 1.6])[torch.randint(3, scores.shape)]
        edits = edits_of(is_edited, biases, penalties, is_forced := torch.rand(rows) < 0.2)

        scores = (scores / 9).tanh() * 9 if query.soft_cap else scores
        scores = scores.log_softmax(1) if query.normalizes_before else scores
        own = scores + biases
        scores = torch.where(own < 0, own * penalties, own / penalties).where(is_edited, scores)
        scores[is_forced] = torch.where(is_edited, 0, -torch.inf)[is_forced]
        if query.normalizes_after:
            scores = scores.log_softmax(1).nan_to_num(-torch.inf, None, -torch.inf)
        expected = scores.sort(descending=True, stable=True)
        with team(partial(choose.randint, 1, 5), threading.Event()):
            values, picks = output(x).best(query, edits)
        tolerance = 0.4 if precision == "int8" else 2e-5  # It rescores further edited tokens.
        written = output(x).tensor()
        for found in (values, picks), ReferenceLogits(written.clone()).best(query, edits):
            np.testing.assert_allclose(found[0], expected.values[:, : query.count], atol=tolerance)
            np.testing.assert_allclose(
                found[0], scores.gather(1, torch.tensor(found[1])), atol=tolerance
            )
        assert all(len({*row}) == len(row) for row in picks)

        row = slice(start := choose.randrange(rows), start + 1)
        alone = edits_of(is_edited[row], biases[row], penalties[row], is_forced[row])
        assert np.array_equal(output(x[row]).best(query, alone), (values[row], picks[row]))


def test_the_lower_token_wins_a_tie_in_any_segment(any_work_is_shared):
    output = CpuKernels("float32").output_layer(Linear(torch.eye(8).repeat(200, 1)))
    with team(lambda: 3, threading.Event()):
        _, picks = output(torch.eye(8)).best(TokenQuery(70), edits_of(torch.zeros(8, 1600).bool()))
    assert np.array_equal(picks, np.arange(8)[:, None] + 8 * np.arange(70))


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
def test_the_pruned_argmax_chooses_as_the_whole_layer_does(kind, any_work_is_shared):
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
        assert (len(output.packed.pruned.spread) > 0) != INT8.tile.emulated
        exact = output(hidden).tensor().clone()
        banned = torch.rand(exact.shape) < choose.choice([0, 0.5, 1])
        with team(partial(choose.randint, 1, 4), threading.Event()):
            _, found = output(hidden, True).best(TokenQuery(1), edits_of(banned))
        assert found[:, 0].tolist() == exact.masked_fill(banned, -torch.inf).argmax(1).tolist()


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


def test_the_best_tokens_are_rescored_as_in_the_whole_rows():
    for choose in cases(30):
        tokens = choose.choice([5, 129, 3000])
        output = CpuKernels("int8").output_layer(Linear(torch.randn(tokens, 64) * 3))
        x, k = torch.randn(4, 64), choose.randint(1, 8)
        found = output(x).best(TokenQuery(k), edits_of(torch.zeros(4, tokens).bool()))
        assert np.array_equal(found, output(x).top_k(k))


def test_many_unlikely_tokens_count_in_the_softmax():
    for gap in range(8, 40, 2):
        scores = torch.full([1, 250_000], -float(gap))
        scores[0, 7] = 0.0
        expected = scores.double().logsumexp(1)
        found = CpuLogits(scores.numpy()).log_sum_exp()
        # The lane that holds the best token rounds its sixteenth of the others away.
        np.testing.assert_allclose(found, expected, rtol=0.07, atol=2e-7)
