"""Weights in four bits."""

import numpy as np
import pytest
import torch

from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.gemm.packing import table_rows
from accel_pipelines.kernels.cpu.gemm.quantization import NIBBLES, rotate_weights
from accel_pipelines.kernels.cpu.gemm.sensitivity import mostly_in_four_bits
from accel_pipelines.kernels.descriptions import Activation, Block, Branch, Linear, Norm, Prologue
from accel_pipelines.kernels.output import TokenQuery, no_edits
from tests.kernels.cases import cases

pytestmark = pytest.mark.version_independent

WIDTHS = [1, 17, 32, 64, 131, 256, 288, 1030, 2560]


def in_int4(weight, *rest, **others):
    return CpuKernels("int4").linear(Linear(weight, *rest, **others))


def rotated(rows):
    rotate_weights((rows := rows.clone()).numpy(), NIBBLES)
    return rows


def read_as_documented(layer, outputs, inputs):
    """The rotated weights that the panels stand for."""
    panels = layer.weights.numpy().view(np.uint8)
    stored = panels.transpose(0, 2, 1, 3).reshape(-1, 4 * panels.shape[1])[:outputs].astype(int)
    blocks = []
    for block in range(-(-inputs // 32)):
        group = stored[:, block // 8 * 140 :]
        scale = (group[:, 2:3] << 16 | group[:, 3:4] << 24).astype(np.int32).view(np.float32)
        grid, pairs = group[:, 4 + block % 8, None], group[:, 12 + block % 8 * 16 :][:, :16]
        nibbles = np.concatenate([pairs & 15, pairs >> 4], axis=1)
        blocks.append(scale * (4 * (grid >> 3) - 128 + (8 + (grid & 7)) * nibbles))
    return torch.from_numpy(np.concatenate(blocks, axis=1)[:, :inputs]).float()


def test_a_product_is_that_of_the_stored_weights():
    for choose in cases(40):
        inputs, outputs = choose.choice(WIDTHS), choose.randint(30, 90)
        weight, bias = torch.randn(outputs, inputs), torch.randn(outputs)
        x = torch.randn(choose.choice([1, 2, 3, 7, 30]), inputs)
        layer = in_int4(weight, bias, scale=0.5)
        expected = rotated(x) @ read_as_documented(layer, outputs, inputs).T
        assert (2 * layer(x) - bias - expected).norm() < 0.03 * expected.norm()


def test_no_sum_saturates():
    for choose in cases(8):
        signs = torch.randn(40, 256).sign() * choose.choice([1, 1e-3])
        signs[0], signs[1] = signs[0].abs(), -signs[1].abs()
        weight = signs @ rotated(torch.eye(256)).T  # which the rotation turns into the signs
        layer = in_int4(weight)
        expected = signs @ read_as_documented(layer, 40, 256).T
        for rows in 1, 40:
            torch.testing.assert_close(
                layer(weight[:rows]), expected[:rows], atol=1e-3 * expected.max(), rtol=0
            )


def test_the_error_is_near_the_least_of_such_grids():
    torch.manual_seed(0)
    weight = torch.randn(64, 2048) * torch.rand(64, 1)
    weight[:, 5] *= 30
    layer, exact = in_int4(weight), rotated(weight)
    assert (
        read_as_documented(layer, 64, 2048) - exact
    ).square().sum() < 0.006 * exact.square().sum()
    assert layer.weights.nbytes == weight.numel() * 4.375 / 8


def test_a_row_has_the_same_bits_in_any_batch():
    for choose in cases(30):
        inputs = choose.choice(WIDTHS)
        prologue = choose.choice([None, Activation(Prologue.RELU)])
        layer = in_int4(torch.randn(choose.randint(30, 200), inputs), None, prologue)
        x = torch.randn(choose.choice([3, 13, 250]), inputs)
        together = layer(x)
        for rows in slice(1), slice(1, 3), slice(-3, None):
            assert torch.equal(layer(x[rows]), together[rows])


def test_zeros_stay_and_what_is_not_finite_shows():
    for choose in cases(12):
        inputs = choose.choice(WIDTHS)
        weight, x = torch.randn(40, inputs), torch.randn(choose.choice([2, 9]), inputs)
        weight[1], x[1] = 0.0, 0.0
        found = in_int4(weight)(x)
        assert not (found[1].any() or found[:, 1].any())
        x[0, choose.randrange(inputs)] = torch.nan
        weight[2, choose.randrange(inputs)] = choose.choice([torch.nan, torch.inf])
        spoilt = in_int4(weight)(x).isnan()
        assert spoilt[0].all() and spoilt[:, 2].all() and spoilt.sum() == len(x) + len(weight) - 1


def test_the_matrix_that_meets_a_massive_feature_stays_in_int8():
    def precisions(weight, gain):
        inputs = Linear(weight, None, Norm(gain, None, 1e-6, False))
        output = Linear(torch.randn(64, 300), None, Activation(Prologue.SILU, gated=True))
        branch = mostly_in_four_bits(Block(Branch(inputs, None, output))).branch
        return branch.inputs.precision, branch.output.precision

    for choose in cases(8):
        weight, gain, feature = torch.randn(600, 64), torch.ones(64), choose.randrange(300)
        weight[:, 0], weight[[feature, 300 + feature], 0] = 0.0, 8.0
        assert precisions(weight, gain) == ("int4", "int4")
        gain[0] = 4.0
        assert precisions(weight, gain) == ("int4", None)


def test_embeddings_and_the_best_scores_come_from_a_table_in_int8():
    for choose in cases(20):
        width, count = choose.choice([17, 64, 100, 320]), choose.choice([70, 900])
        weight, hidden = torch.randn(count, width), torch.randn(5, width)
        kernels, tokens = CpuKernels("int4"), torch.randint(count, [9])
        output = kernels.output_layer(Linear(weight))
        rows = table_rows(output.table.reshape(count, -1), width)
        assert output.table.nbytes == count * 68 * -(-width // 64)
        assert (rows - weight).abs().max() <= weight.abs().max() / 250
        embedding = kernels.embedding(output.table, width, 2.0, None)
        assert torch.equal(embedding(tokens, tokens), 2 * rows[tokens])
        values, picks = output(hidden).best(TokenQuery(8), no_edits(5))
        expected = (hidden @ rows.T).topk(8)
        assert torch.equal(torch.from_numpy(picks), expected.indices)
        torch.testing.assert_close(torch.from_numpy(values), expected.values, atol=1e-4, rtol=0)
