"""Encoders in int8 against ONNX Runtime's dynamic int8, on lines that are sorted by length.

Both sides go through one loop, which tokenizes, pads and takes each line's mean.

It needs onnx and onnxruntime. That gets the best of its batch size, workers and fusions. Without
VNNI its weights have seven bits, since its sums saturate with eight.
"""

import argparse
import json
import statistics
import sys
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from accel_pipelines import optimize
from accel_pipelines.common.arrays import Array
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.corpus import read_lines, spread_of
from benchmarks.kept import best_settings, file_for, trial
from benchmarks.tasks import Run, timed

MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "answerdotai/ModernBERT-base",
)
_PEER, _GRAPHS = "ONNX Runtime", ("fused", "plain")
_INPUTS = ("input_ids", "attention_mask")
_TUNED_LINES, _CHECKED_LINES = 256, 128

Encode = Callable[[Array, Array], Array]  # from tokens and their mask, to hidden states


def hidden_states(
    encode: Encode, tokenizer: Any, lines: list[str], batch_size: int, workers: int = 1
) -> list[Array]:
    rows = tokenizer(lines).input_ids
    order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))

    def of_batch(first: int) -> list[tuple[int, Array]]:
        batch = order[first : first + batch_size]
        lengths = np.array([len(rows[index]) for index in batch])
        mask = np.arange(lengths[0]) < lengths[:, None]
        tokens = np.full(mask.shape, tokenizer.pad_token_id, np.int64)
        tokens[mask] = np.concatenate([rows[index] for index in batch])
        hidden = encode(tokens, mask.astype(np.int64))
        return [(n, own[: len(rows[n])]) for n, own in zip(batch, hidden, strict=True)]

    with ThreadPoolExecutor(workers) as pool:
        batches = (pool.map if workers > 1 else map)(of_batch, range(0, len(rows), batch_size))
        found = dict(pair for batch in batches for pair in batch)
    return [found[index] for index in range(len(rows))]


def embeddings(encode: Encode, tokenizer: Any, lines: list[str], **settings: int) -> list[Array]:
    return [own.mean(axis=0) for own in hidden_states(encode, tokenizer, lines, **settings)]


def in_torch(name: str, precision: str | None) -> Encode:
    """Without a precision, it is transformers' own."""
    model = transformers.AutoModel.from_pretrained(name, dtype="float32")
    if precision:
        model = optimize(model, precision=precision, fallback=False)

    @torch.no_grad()
    def encode(tokens: Array, mask: Array) -> Array:
        hidden = model(input_ids=torch.from_numpy(tokens), attention_mask=torch.from_numpy(mask))
        if precision and model.acceleration.used != "bettertransformer":
            sys.exit(f"{name} is not on the fused layers: {model.acceleration}")
        return hidden.last_hidden_state.numpy()

    return encode


class _HiddenStates(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=tokens, attention_mask=mask).last_hidden_state


def exported(name: str, keep: Path) -> Path:
    """A folder of `_GRAPHS`. The fused one has been through its optimiser for transformers."""
    folder = keep / f"{Path(name).name}-onnx"
    if folder.exists():
        return folder
    import onnx
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    (draft := folder.with_name(f"{folder.name}.draft")).mkdir(parents=True, exist_ok=True)
    whole, config = draft / "float32.onnx", transformers.AutoConfig.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, attn_implementation="eager").float()
    mask = (torch.arange(9) < torch.tensor([[9], [5]])).long()
    axes = {each: {0: "lines", 1: "tokens"} for each in (*_INPUTS, "hidden")}
    torch.onnx.export(
        _HiddenStates(model).eval(), (mask + 4, mask), whole, input_names=[*_INPUTS],
        output_names=["hidden"], dynamic_axes=axes, opset_version=17, dynamo=False,
    )  # fmt: skip
    fused = optimize_model(str(whole), "bert", config.num_attention_heads, config.hidden_size)
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # Fused operators have no known type.
    # Without VNNI its sums of 8-bit products saturate, which turns MPNet's output into noise.
    ranges = {"per_channel": True, "reduce_range": "vnni" not in Path("/proc/cpuinfo").read_text()}
    for graph, source in zip(_GRAPHS, (fused.model, whole), strict=True):
        quantize_dynamic(source, draft / f"{graph}.onnx", **ranges, extra_options=options)
    whole.unlink()
    return draft.rename(folder)


@cache
def in_onnx_runtime(file: Path, threads: int) -> Encode:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda *inputs: session.run(None, dict(zip(_INPUTS, inputs, strict=True)))[0]


def tuned(
    label: str, make: Callable[..., Run], choices: dict[str, Any], arguments: Namespace
) -> tuple[dict[str, Any], Run]:
    lines = read_lines(
        arguments.data / "en.txt", min(arguments.lines or _TUNED_LINES, _TUNED_LINES)
    )

    def seconds(chosen: dict[str, Any]) -> float:
        def measured() -> float:
            make(**chosen)(lines[:8])
            return len(lines) / timed(make(**chosen), lines)[0]

        return trial(arguments.keep, f"{label}, {usable_cores()} cores, {chosen}", lines, measured)

    settings = best_settings(choices, seconds)
    return settings, make(**settings)


def speed(name: str, tokenizer: Any, ours: Encode, arguments: Namespace) -> None:
    lines, cores = read_lines(arguments.data / "en.txt", arguments.lines), usable_cores()

    def peer(graph: str, workers: int, batch_size: int) -> Run:
        file = exported(name, arguments.keep) / f"{graph}.onnx"
        encode = in_onnx_runtime(file, cores // workers)
        return partial(embeddings, encode, tokenizer, batch_size=batch_size, workers=workers)

    settings = {"ours": {"batch_size": arguments.batch_size}}
    runs: dict[str, Run] = {"ours": partial(embeddings, ours, tokenizer, **settings["ours"])}
    file, speeds = file_for(arguments.keep, "times", name, cores, lines), dict[str, list[float]]()
    if not arguments.only_ours:
        choices = {"graph": _GRAPHS, "workers": [cores, 1], "batch_size": [8, 4, 2, 16, 32]}
        settings[_PEER], runs[_PEER] = tuned(f"{name} on {_PEER}", peer, choices, arguments)
    elif not file.exists():
        sys.exit(f"{_PEER} has not run on these lines, so leave out --only-ours.")
    for run in runs.values():
        run(lines[:32])
    for _ in range(arguments.rounds):
        for label, run in runs.items():
            speeds.setdefault(label, []).append(timed(run, lines)[0])
    if arguments.only_ours:
        settings[_PEER], earlier = json.loads(file.read_text())
        speeds[_PEER] = [earlier] * arguments.rounds
    else:
        file.write_text(json.dumps([settings[_PEER], statistics.median(speeds[_PEER])]))
    print(
        f"  {spread_of(np.divide(speeds['ours'], speeds[_PEER]).tolist())} times {_PEER}"
        f"{', whose speed is from an earlier run' * arguments.only_ours}"
    )
    for label, own in speeds.items():
        print(f"  {label}: {statistics.median(own):.1f} lines/s, {settings[label]}", flush=True)


def quality(name: str, tokenizer: Any, ours: Encode, arguments: Namespace) -> None:
    lines = read_lines(arguments.data / "en.txt", _CHECKED_LINES)
    states = partial(hidden_states, tokenizer=tokenizer, lines=lines, batch_size=8)
    file = file_for(arguments.keep, "references", name, lines, suffix="npz")
    if not file.exists():
        np.savez(file, *states(in_torch(name, None)))
    expected = list(np.load(file).values())

    def means(found: list[Array]) -> Array:
        return np.array([own.mean(axis=0) for own in found])

    exact = states(in_torch(name, "float32"))
    print(
        f"  float32 is within {abs(means(exact) - means(expected)).max():.1e} of transformers' "
        f"embeddings, and {abs(np.concatenate(exact) - np.concatenate(expected)).max():.1e} of its "
        f"hidden states, which reach {abs(np.concatenate(expected)).max():.0f}"
    )
    lowered = {"ours": ours}
    if not arguments.only_ours:
        file = exported(name, arguments.keep) / f"{_GRAPHS[0]}.onnx"
        lowered[_PEER] = in_onnx_runtime(file, usable_cores())
    for label, encode in lowered.items():
        found, wanted = torch.tensor(means(states(encode))), torch.tensor(means(expected))
        cosines = torch.cosine_similarity(found, wanted)
        print(f"  {label}: int8's cosine is {cosines.mean():.4f}, and at least {cosines.min():.4f}")


def main() -> None:
    parser, parts = (
        argparse.ArgumentParser(description=__doc__),
        {"speed": speed, "quality": quality},
    )
    add = parser.add_argument
    add("data", type=Path, help="a folder with en.txt")
    add("--keep", type=Path, required=True, help="a folder for exports, trials and references")
    add("--models", nargs="+", default=MODELS)
    add("--parts", nargs="+", choices=parts, default=list(parts))
    add("--lines", type=int, help="all of them by default")
    add("--rounds", type=int, default=3)
    add("--batch-size", type=int, default=32, help="ours; this is sentence-transformers' default")
    add("--only-ours", action="store_true", help="take the peer's speed from its last run")
    arguments = parser.parse_args()
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    for name in arguments.models:
        print(f"{name}, {usable_cores()} cores", flush=True)
        tokenizer, ours = transformers.AutoTokenizer.from_pretrained(name), in_torch(name, "int8")
        for part in arguments.parts:
            parts[part](name, tokenizer, ours, arguments)
        in_onnx_runtime.cache_clear()


if __name__ == "__main__":
    main()
