"""Takes a stack's blocks apart into the steps of its schedule."""

from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import torch
from torch import Tensor

from accel_pipelines.kernels.cpu.attention.disentangled import packed_tables
from accel_pipelines.kernels.cpu.experts import route_floats
from accel_pipelines.kernels.cpu.gemm.packing import affine_of, prologue_code
from accel_pipelines.kernels.cpu.gemm.preparing import input_floats
from accel_pipelines.kernels.cpu.gemm.quantization import scheme_of
from accel_pipelines.kernels.cpu.phases import Operation
from accel_pipelines.kernels.descriptions import (
    Activation,
    Attention,
    AttentionKind,
    Block,
    Branch,
    DeltaNet,
    EmbeddingGate,
    Experts,
    Linear,
    Norm,
    Rotary,
    Stack,
)


class Buffer(Enum):
    X = auto()
    PREPARED = auto()
    GATHERED = auto()
    PROJECTED = auto()
    MIXED = auto()
    SCORES = auto()
    ROUTES = auto()
    EMBEDDED = auto()  # It lasts through all the layers.


class Operand(NamedTuple):
    buffer: Buffer
    floats: int = 0  # for each entry


_X = Operand(Buffer.X)


class Step(NamedTuple):
    operation: Operation
    source: Operand
    target: Operand
    fields: dict[str, float]  # of its phase
    side: Operand | None = None
    vectors: Sequence[Tensor] = ()
    matrices: Sequence[Linear] = ()  # They decide its format. Only a product packs them.
    rotary: Rotary | None = None


_ATTENDING = {
    AttentionKind.VARLEN: Operation.VARLEN_ATTENTION,
    AttentionKind.PAGED: Operation.PAGED_ATTENTION,
    AttentionKind.SHARED: Operation.PAGED_ATTENTION,
    AttentionKind.CROSS: Operation.CROSS_ATTENTION,
}


def stack_steps(stack: Stack, planes: Sequence[slice]) -> Iterator[Step]:
    """`planes` are those of the KV cache's layers."""
    if (own := stack.layer_embeddings) is not None:
        yield from _linear([own.projection], _X, Buffer.EMBEDDED)
    last_mixing = stack.last_mixing
    for index, block in enumerate(stack.blocks):
        yield from _block(block, stack, planes, narrows=index == last_mixing)


def mixer_steps(
    own: Attention | DeltaNet, source: Operand, planes: Sequence[slice]
) -> Iterator[Step]:
    if isinstance(own, DeltaNet):
        yield _delta_net(own, source)
        return
    target = Operand(Buffer.MIXED, own.heads.inner)
    fields: dict[str, float] = own.heads._asdict()
    cached = {}
    if own.kind != AttentionKind.VARLEN:
        first, stop = planes[own.layer].start, planes[own.layer].stop
        cached = {"layer": first, "planes": stop - first}
    is_changed = own.rotary or own.head_norms or own.query_scale != 1.0 or own.query_growth[0]
    if own.kind == AttentionKind.PAGED or is_changed:
        changes = {
            "has_keys": own.kind.has_keys,
            "head_norms": len(own.head_norms),
            "norms_first": own.norms_first,
            "epsilon": own.head_norms[0].epsilon if own.head_norms else 0.0,
            "scale": own.query_scale,
            "growth_rate": own.query_growth[0],
            "growth_span": own.query_growth[1],
        }
        changes |= fields | (cached if own.kind == AttentionKind.PAGED else {})
        norms = list(map(affine_of, own.head_norms))
        yield Step(Operation.TRANSFORM_HEADS, source, target, changes, None, norms, (), own.rotary)
    seen = {"window": own.window, "soft_cap": own.soft_cap}
    vectors: Sequence[Tensor] = ()
    if own.distances is not None:
        keys, queries, buckets = own.distances
        tables = torch.from_numpy(packed_tables(keys.numpy(), queries.numpy(), own.heads))
        seen |= {"reach": len(buckets) // 2, "panels": tables.shape[2]}
        vectors = tables, buckets.float()
    yield Step(_ATTENDING[own.kind], source, target, fields | cached | seen, vectors=vectors)
    if own.is_gated:
        yield Step(Operation.GATE, source, target, {"inputs": target.floats})


def _delta_net(own: DeltaNet, source: Operand) -> Step:
    key_heads, key_dim, value_heads, value_dim, taps = own.sizes
    fields = {
        "layer": own.layer, "num_heads": value_heads, "head_dim": value_dim, "key_dim": key_dim,
        "group": value_heads // key_heads, "taps": taps, "prologue": own.activation.function,
        "epsilon": own.norm.epsilon,
    }  # fmt: skip
    vectors = own.convolution, own.rates, own.step_biases, affine_of(own.norm)
    target = Operand(Buffer.MIXED, own.sizes.inner)
    return Step(Operation.DELTA_NET, source, target, fields, vectors=vectors)


def _block(block: Block, stack: Stack, planes: Sequence[slice], narrows: bool) -> list[Step]:
    if isinstance(branch := block.branch, Experts):
        steps = _experts(branch)
    else:
        steps = _linear([branch.inputs], _X, Buffer.PROJECTED)
        if isinstance(branch.mixer, EmbeddingGate):
            steps.append(_embedding_gate(branch.mixer, steps[-1].target, stack))
        elif branch.mixer is not None:
            steps += mixer_steps(branch.mixer, steps[-1].target, planes)
        target = Buffer.PROJECTED if block.output_norm else Buffer.X
        steps += _linear([branch.output], steps[-1].target, target)
        steps[-2].fields["narrows"] = narrows
    if steps[-1].target.buffer != Buffer.X:
        steps.append(_norm(block.output_norm, steps[-1].target, _X))
    if block.norm_after or block.scale_after != 1.0:
        steps.append(_norm(block.norm_after, _X, _X, block.scale_after))
    return steps


def _prologue(prologue: Norm | Activation | None) -> dict[str, float]:
    return dict(zip(("prologue", "epsilon"), prologue_code(prologue), strict=True))


def _norm(norm: Norm | None, source: Operand, target: Operand, scale: float = 1.0) -> Step:
    affine = affine_of(norm)
    fields = _prologue(norm) | {"inputs": affine.shape[1], "scale": scale}
    return Step(Operation.NORM, source, target, fields, vectors=[affine])


def _linear(
    alike: Sequence[Linear], source: Operand, target: Buffer, rows_each: int = 1
) -> list[Step]:
    """One matrix, or one for each expert."""
    linear = alike[0]
    outputs, inputs = linear.weight.shape
    fields = {"inputs": inputs, "scheme": scheme_of(linear), "rows_each": rows_each}
    prepared = Operand(Buffer.PREPARED, input_floats(rows_each, inputs))
    preparing, affine = _prologue(linear.prologue) | fields, [affine_of(linear.prologue)]
    result = Operand(target, rows_each * outputs)
    return [
        Step(Operation.PREPARE, source, prepared, preparing, vectors=affine, matrices=alike),
        Step(Operation.MULTIPLY, prepared, result, {**fields}, matrices=alike),
    ]


def _embedding_gate(own: EmbeddingGate, source: Operand, stack: Stack) -> Step:
    embeddings = stack.layer_embeddings
    assert embeddings is not None
    fields = {
        "layer": own.layer, "inputs": source.floats, "prologue": own.activation.function,
        "epsilon": embeddings.norm.epsilon, "scale": embeddings.scale,
    }  # fmt: skip
    target, side = Operand(Buffer.MIXED, source.floats), embeddings.table.shape[1]
    return Step(
        Operation.GATE_EMBEDDINGS, source, target, fields, Operand(Buffer.EMBEDDED, side),
        [affine_of(embeddings.norm)],
    )  # fmt: skip


def _experts(own: Experts) -> list[Step]:
    routing, count = own.routing, len(own.experts)
    each, routes = routing.per_entry, Operand(Buffer.ROUTES, route_floats(routing.per_entry, count))
    sizes: dict[str, float] = {"experts": count, "per_entry": each}
    steps = _linear([own.router], _X, Buffer.SCORES)
    scores, biases = steps[-1].target, routing.sigmoid_biases
    rule = sizes | {"is_sigmoid": biases is not None, "renormalizes": routing.renormalizes}
    vectors = routing.scales, torch.empty(0) if biases is None else biases
    steps.append(Step(Operation.ROUTE, scores, routes, rule, routes, vectors))
    steps.append(Step(Operation.GROUP, routes, routes, sizes, routes))

    inputs = [expert.inputs for expert in own.experts]
    once, _ = _linear(inputs, _X, Buffer.PROJECTED)
    _, expanding = _linear(inputs, _X, Buffer.PROJECTED, each)
    gathered = Operand(Buffer.GATHERED, expanding.source.floats)
    outputs = [expert.output for expert in own.experts]
    activating, contracting = _linear(outputs, expanding.target, Buffer.PROJECTED, each)
    total = Operand(Buffer.MIXED, outputs[0].weight.shape[0])
    steps += [
        once,
        Step(Operation.GATHER, once.target, gathered, once.fields | sizes, routes, (), inputs),
        expanding._replace(source=gathered, fields=expanding.fields | sizes, side=routes),
        activating,
        contracting._replace(fields=contracting.fields | sizes, side=routes),
        Step(Operation.COMBINE, contracting.target, total, sizes, routes),
    ]
    if own.norms:
        steps.append(_norm(own.norms[0], total, total))
    if own.shared is not None:
        steps += _feed_forward(own.shared)
        shared = steps[-1].target
        if own.norms:
            steps.append(_norm(own.norms[1], shared, shared))
        if own.is_gated:
            steps.append(Step(Operation.GATE, scores, shared, {"inputs": 1}))
        steps.append(_norm(None, shared, total))
    return steps


def _feed_forward(branch: Branch) -> list[Step]:
    steps = _linear([branch.inputs], _X, Buffer.PROJECTED)
    return steps + _linear([branch.output], steps[-1].target, Buffer.PROJECTED)
