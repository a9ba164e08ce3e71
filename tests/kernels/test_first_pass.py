"""The output layer's low-rank first pass, on weights that have a low rank and some noise."""

import threading
from functools import partial

import numpy as np
import pytest
import torch

from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.logits.low_rank import fitted_first_pass
from accel_pipelines.kernels.cpu.output_layer import CpuOutputLayer
from accel_pipelines.kernels.descriptions import Linear
from accel_pipelines.kernels.output import TokenQuery, no_edits
from accel_pipelines.parallel.team import team
from tests.kernels.cases import cases
from tests.kernels.test_logits import edits_of

pytestmark = pytest.mark.version_independent
TOKENS, WIDTH, SEEN = 9001, 250, 40


def usual_states(count):
    return torch.randn(count, WIDTH) * torch.tensor([1.0] * SEEN + [0.05] * (WIDTH - SEEN)) + 0.3


@pytest.fixture(scope="module")
def layers():
    """Without a first pass, and with one."""
    torch.manual_seed(0)
    linear = Linear(torch.randn(TOKENS, WIDTH) * 0.7 + torch.randn(WIDTH), torch.randn(TOKENS))
    whole = CpuKernels("int8").output_layer(linear)
    layer, table, *_ = whole.packed
    first_pass = fitted_first_pass(table, layer.epilogue[0], usual_states(900).numpy())
    return whole, CpuOutputLayer(whole.packed._replace(first_pass=first_pass), whole.table)


def test_usual_rows_keep_their_best_tokens_and_scores(layers):
    for choose in cases(20):
        hidden, query = (
            usual_states(30),
            TokenQuery(choose.choice([1, 8]), *[choose.random() < 0.5] * 2),
        )
        scores = layers[0](hidden).tensor()
        is_edited = (scores == scores.amax(1, True)) | (torch.rand_like(scores) < 0.002)
        biases = torch.tensor([0, 20.0, -torch.inf])[torch.randint(3, scores.shape)]
        edits = edits_of(is_edited, biases, 1.2, torch.rand(30) < 0.1)
        assert not layers[1].first_pass_of(hidden.numpy())[1].any()
        expected, found = (layer(hidden).best(query, edits) for layer in layers)
        assert np.array_equal(found[1][:, :4], expected[1][:, :4])
        np.testing.assert_allclose(found[0][:, :4], expected[0][:, :4], atol=0.1)


def test_the_unscored_tokens_mass_counts(layers):
    torch.manual_seed(1)
    flat = (usual_states(50) - 0.3) * 0.3 + 0.3
    assert not layers[1].first_pass_of(flat.numpy())[1].any()
    expected, found = (layer(flat).best(TokenQuery(1, True), no_edits(50))[0] for layer in layers)
    assert layers[0](flat).tensor().softmax(1).topk(100).values.sum(1).mean() < 0.9
    np.testing.assert_allclose(found, expected, atol=0.06)


def test_a_row_unlike_those_that_it_was_fitted_to_gets_the_whole_layer(layers, monkeypatch):
    monkeypatch.setattr("accel_pipelines.parallel.team._BYTES_PER_CHUNK", 1)
    for choose in cases(10):
        is_odd, query = torch.rand(20) < 0.3, TokenQuery(8, True)
        hidden = torch.randn(20, WIDTH).where(is_odd[:, None], usual_states(20))
        is_open = layers[1].first_pass_of(hidden.numpy())[1]
        assert not is_open[~is_odd].any() and is_open.sum() >= int(is_odd.sum()) // 2
        with team(partial(choose.randint, 1, 4), threading.Event()):
            whole, found = (np.array(each(hidden).best(query, no_edits(20))) for each in layers)
        assert np.array_equal(found[1, :, 0], whole[1, :, 0])
        assert np.array_equal(found[:, is_open], whole[:, is_open])
        alone = [layers[1](row).best(query, no_edits(1)) for row in hidden.split(1)]
        assert np.array_equal(found, np.concatenate(alone, axis=1))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_state_that_is_not_finite_is_an_error(layers, value):
    hidden = usual_states(3)
    hidden[1, 7] = value
    with pytest.raises(FloatingPointError):
        layers[1](hidden).argmax()
