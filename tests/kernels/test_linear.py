"""Linear layers, norms and embeddings."""

import threading

import numba
import numpy as np
import pytest
import torch

from accel_pipelines.kernels.cpu.backend import CpuKernels
from accel_pipelines.kernels.cpu.gemm.formats import INT8
from accel_pipelines.kernels.cpu.gemm.instructions import (
    INT8_INPUTS_ARE_UNSIGNED,
    INT8_PAIRS_CAN_SATURATE,
)
from accel_pipelines.kernels.cpu.gemm.microkernel import multiply_tile
from accel_pipelines.kernels.descriptions import Activation, Linear, Norm, Positions, Prologue
from accel_pipelines.parallel.team import DONE, ThreadContext, team
from tests.kernels.cases import TOLERANCES, assert_near, back_ends, cases, each_precision

pytestmark = pytest.mark.version_independent


def random_prologue(choose, width):
    functions = [Prologue.RELU, Prologue.GELU, Prologue.GELU_TANH, Prologue.SILU]
    return choose.choice(
        [
            None,
            Norm(torch.randn(width), None, 1e-6, False),
            Norm(torch.randn(width), torch.randn(width), 1e-5, True),
            Norm(torch.randn(width), None, 1e-5, True),
            Activation(choose.choice(functions), gated=False),
            Activation(choose.choice(functions), gated=True),
        ]
    )


@each_precision
def test_linear(precision):
    for choose in cases(80):
        rows, outputs = choose.choice([1, 2, 5, 6, 7, 13, 250]), choose.randint(30, 200)
        inputs = choose.choice([17, 30, 64, 131, 1030])
        weight, prologue = torch.randn(outputs, inputs), random_prologue(choose, inputs)
        bias = choose.choice([None, torch.randn(outputs)])
        residual = choose.choice([None, torch.randn(rows, outputs)])
        x = 2 * torch.randn(rows, inputs * (2 if getattr(prologue, "gated", False) else 1))
        fused, reference = (
            kernels.linear(Linear(weight, bias, prologue, rows % 2 == 0))
            for kernels in back_ends(precision)
        )
        found = fused(x, residual)
        assert_near(found, reference(x, residual), precision)
        row = slice(start := choose.randrange(rows), start + 1)
        assert torch.equal(fused(x[row], None if residual is None else residual[row]), found[row])


@each_precision
def test_spreading_over_threads_changes_no_bit(precision, monkeypatch):
    torch.manual_seed(0)
    layer, x = CpuKernels(precision).linear(Linear(torch.randn(960, 900))), torch.randn(400, 900)
    alone, states = layer(x), []

    def thread(sync, *others):
        states.append(sync)
        return ThreadContext(sync, *others)

    monkeypatch.setattr("accel_pipelines.parallel.team.ThreadContext", thread)
    with team(lambda: 3, threading.Event()):
        assert torch.equal(layer(x), alone)
    assert states[0][DONE] == 2 * 3


@pytest.mark.parametrize("kind", ["narrow", "sparse", "grouped", "int4"])
def test_every_int8_loop_gives_one_rows_bits(kind):
    """The number of rows chooses among the plain loop, the sparse one, 16-bit sums and AMX."""
    for choose in cases(25):
        rows, inputs = choose.randint(2, 70), choose.choice([64, 96, 128, 320, 512, 960])
        prologue = Activation(Prologue.RELU) if kind == "sparse" else None
        weight, x = torch.randn(choose.randint(30, 200), inputs), torch.randn(rows, inputs)
        x -= choose.choice([0.0, 1.8]) * (kind == "sparse")
        linear = Linear(weight, None, prologue, kind == "grouped")
        layer = CpuKernels("int4" if kind == "int4" else "int8").linear(linear)
        assert torch.equal(layer(x), torch.cat([layer(row) for row in x.split(1)]))


def test_int8s_products_are_exact():
    @numba.njit
    def tile(inputs, panel, sums):
        multiply_tile(inputs, panel, sums, 0, 1)

    generator, own = np.random.default_rng(0), INT8.tile
    lowest, largest = (
        0 if INT8_INPUTS_ARE_UNSIGNED else -127,
        64 if INT8_PAIRS_CAN_SATURATE else 127,
    )
    for rows, depth in zip(range(1, own.rows + 1), [1, 2, 7, 64, 129, 255], strict=False):
        inputs = generator.integers(lowest, lowest + 255, (rows, depth, 4))
        panel = generator.integers(-largest, largest + 1, (depth, own.width, 4))
        sums = np.empty((rows, own.width), np.float32)
        tile(inputs.reshape(rows, -1).astype(np.int8), panel.astype(np.int8), sums)
        assert (sums == np.einsum("rdg,dwg->rw", inputs, panel)).all()


def test_int8_does_not_saturate():
    torch.manual_seed(0)
    weight = torch.randn(70, 254).sign()  # too narrow to be rotated, which would soften it
    found = CpuKernels("int8").linear(Linear(weight))(weight[:9].clone())
    torch.testing.assert_close(found, weight[:9] @ weight.T, atol=1.0, rtol=3e-2)
    for choose in cases(20):  # The highest level meets the largest pairs of weights.
        weight = (torch.rand(40, choose.randint(1, 99)) + 9) * choose.choice([1, -1])
        x = torch.ones(2, weight.shape[1])
        x[1, 0] = -1e-3
        found = CpuKernels("int8").linear(Linear(weight))(x)
        torch.testing.assert_close(found, x @ weight.T, atol=0.1, rtol=3e-2)


@each_precision
@pytest.mark.parametrize("bits", [0x7FC00000, 0x7FFFFFFF, 0x7F800001, -1])
def test_rows_of_zeros_stay_zero_and_a_nan_spreads(precision, bits):
    x = torch.zeros(2, 40)
    x.view(torch.int32)[1, 21] = bits
    found = CpuKernels(precision).linear(Linear(torch.randn(8, 40)))(x)
    assert (found[0] == 0).all()
    assert found[1].isnan().all()


@pytest.mark.parametrize("function", list(Prologue)[3:])
def test_activations_over_their_whole_range(function):
    x = torch.cat([torch.linspace(-12, 12, 250), torch.tensor([-1e6, -200, -90, 90, 200, 1e6])])
    fused, reference = (
        k.linear(Linear(torch.eye(256), None, Activation(function))) for k in back_ends("float32")
    )
    torch.testing.assert_close(fused(x[None]), reference(x[None]), atol=2e-6, rtol=1e-6)


def test_norm():
    for choose in cases(20):
        width = choose.randint(2, 100)
        norm = Norm(
            torch.randn(width),
            choose.choice([None, torch.randn(width)]),
            1e-5,
            choose.random() < 0.5,
        )
        x = torch.randn(7, width) + 1
        assert_near(*(kernels.norm(norm)(x) for kernels in back_ends("float32")), "float32")


@each_precision
def test_tied_embedding_and_output(precision):
    for choose in cases(10):
        width, size = choose.randint(20, 70), choose.randint(30, 1300)
        table, bias = torch.randn(size, width), torch.randn(size)
        tokens, positions = torch.randint(size, [11]), torch.randint(7, [11])
        tokens[3], by_position = 1, Positions(torch.randn(9, width), 2, choose.choice([-1, 1]))
        results = []
        for kernels in back_ends(precision):
            output = kernels.output_layer(Linear(table, bias))
            embedded, from_own_table = (
                kernels.embedding(own, width, 1.5, by_position)(tokens, positions)
                for own in (output.table, kernels.table(table))
            )
            assert torch.equal(embedded, from_own_table)
            results.append((embedded, output(embedded).tensor()))
        for found, expected in zip(*results, strict=True):
            assert_near(found, expected, precision)


def test_int8_keeps_small_inputs_beside_a_large_one():
    torch.manual_seed(0)
    weight, x = torch.randn(64, 512), torch.randn(20, 512)
    x[:, 7], weight[:, 7] = 200.0, 0.0
    error = CpuKernels("int8").linear(Linear(weight))(x) - x @ weight.T
    assert error.norm() < 0.2 * (x @ weight.T).norm()


def test_bfloat16_weights_give_float32s_bits():
    for choose in cases(40):
        inputs, rows = choose.choice([17, 64, 131]), choose.choice([1, 5, 7, 50])
        weight, x = torch.randn(70, inputs).bfloat16(), torch.randn(rows, inputs)
        linear = Linear(weight, torch.randn(70), Norm(torch.randn(inputs), None, 1e-6, False))
        kept, widened = CpuKernels("float32", bfloat16_weights=True), CpuKernels("float32")
        assert torch.equal(kept.linear(linear)(x), widened.linear(linear)(x))
        output = kept.output_layer(Linear(weight, None))
        output.prepare_argmax()
        best = output(x, argmax_only=True).argmax()
        assert best.tolist() == widened.output_layer(Linear(weight, None))(x).argmax().tolist()
        for table in output.table, kept.table(weight):
            embedded = kept.embedding(table, inputs, 1.0, None)(*[torch.arange(70)] * 2)
            assert torch.equal(embedded, weight.float())


@pytest.mark.parametrize("inputs", [300, 960, 2048])
def test_the_wide_rotation_copes_with_massive_inputs(inputs):
    torch.manual_seed(0)
    weight, x = torch.randn(64, inputs), torch.randn(50, inputs)
    x[range(50), torch.randint(inputs // 16 * 16, [50])] = 300.0
    narrow, wide = (
        (CpuKernels("int8").linear(Linear(weight, None, None, is_wide))(x) - x @ weight.T).norm()
        for is_wide in (False, True)
    )
    assert wide < 0.8 * narrow


def test_the_wide_rotation_loses_little_to_the_limit_on_pairs():
    torch.manual_seed(0)
    weight, x = torch.randn(256, 1024), torch.randn(64, 1024)
    found = CpuKernels("int8").linear(Linear(weight, has_massive_inputs=True))(x)
    assert (found - x @ weight.T).std() < 0.4  # Without room made in each pair, 0.41.


@pytest.mark.parametrize(("relu", "massive"), [(False, False), (True, False), (False, True)])
def test_int8_in_whole_tiles_never_overflows_16_bits(relu, massive):
    """A row alone is summed in 32 bits. Inputs that equal the weights give the largest sums."""
    prologue = Activation(Prologue.RELU) if relu else None
    for choose in cases(30):
        inputs, scale = choose.choice([32, 96, 224, 512, 1056]), choose.choice([1e-25, 1.0, 1e22])
        weight = choose.choice([torch.randn, torch.rand, torch.ones])(40, inputs)
        weight = weight ** choose.choice([1, 3]) * choose.choice([1, -1])
        x = torch.cat([weight[:20], -weight[20:27]]) * scale
        layer = CpuKernels("int8").linear(Linear(weight, None, prologue, massive))
        found = layer(x)
        assert torch.equal(found, torch.cat([layer(row[None]) for row in x]))
        assert_near(found / scale, (x.relu() if relu else x) / scale @ weight.T, "int8")


@pytest.mark.parametrize("precision", [*TOLERANCES, "bfloat16 weights"])
def test_skipping_a_relus_zeros_changes_no_bit(precision):
    """Among enough dense rows, sparse ones are multiplied whole."""
    kernels = CpuKernels(*[precision] if precision in TOLERANCES else ["float32", True])
    for choose in cases(20):
        inputs, rows = choose.choice([17, 64, 301, 1024]), choose.choice([1, 3, 9, 20])
        weight = torch.randn(choose.randint(30, 150), inputs).bfloat16().float()
        layer = kernels.linear(Linear(weight, None, Activation(Prologue.RELU)))
        sparse = torch.randn(rows, inputs) - 2
        found = layer(sparse)
        assert torch.equal(found, layer(torch.cat([sparse, torch.rand(2 * rows, inputs)]))[:rows])
        assert_near(found, sparse.relu() @ weight.T, "int8")
        sparse[0, choose.randrange(inputs)] = torch.nan
        assert layer(sparse)[0].isnan().all()


def test_int8_in_groups_is_finer_and_shows_a_nan():
    shares = []
    for choose in cases(12):
        inputs = choose.choice([1024, 1030, 2560])
        weight, x = torch.randn(choose.randint(30, 90), inputs), torch.randn(9, inputs)
        weight[1], x[1] = 0.0, 0.0
        whole, grouped = (
            CpuKernels("int8").linear(Linear(weight, has_massive_inputs=own))(x) - x @ weight.T
            for own in (False, True)
        )
        shares.append(grouped.square().sum() / whole.square().sum())
        assert not (grouped[1].any() or grouped[:, 1].any())
        x[0, choose.randrange(inputs)] = weight[2, choose.randrange(inputs)] = torch.nan
        spoilt = CpuKernels("int8").linear(Linear(weight, has_massive_inputs=True))(x).isnan()
        assert spoilt[0].all() and spoilt[:, 2].all() and spoilt.sum() == len(x) + len(weight) - 1
    # Without groups it would be 1. With them it is about 0.85 with VNNI, and 0.67 without.
    assert sum(shares) / len(shares) < 0.93


def test_a_relus_zeros_are_skipped():
    weight, x = torch.ones(8, 64), -torch.ones(3, 64)
    weight[:, 9], x[:, 0] = torch.nan, 1.0
    layer = CpuKernels("float32").linear(Linear(weight, None, Activation(Prologue.RELU)))
    assert (layer(x) == 1).all()


def test_int8s_gelu_is_near_the_exact_one():
    x = torch.cat([torch.linspace(-6, 6, 1201), torch.tensor([-90.0, 90.0])])[:, None]
    layer = CpuKernels("int8").linear(Linear(torch.ones(1, 1), None, Activation(Prologue.GELU)))
    torch.testing.assert_close(layer(x), torch.nn.functional.gelu(x), atol=6e-4, rtol=1e-4)
