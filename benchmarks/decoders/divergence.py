"""How far each quantisation's next-token distribution is from float32's, and its bytes."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from accel_pipelines import optimize
from accel_pipelines.common.arrays import Array
from accel_pipelines.parallel.cores import usable_cores
from benchmarks.decoders.peers import converted
from benchmarks.decoders.work import argument_parser, passages
from benchmarks.kept import file_for

_PASSAGE = 128  # tokens


@torch.no_grad()
def logits_of(model: Any, prompts: list[list[int]]) -> Iterator[Array]:
    for prompt in prompts:
        yield model(torch.tensor([prompt]), use_cache=False).logits[0].float().numpy()


def reference(name: str, prompts: list[list[int]], keep: Path) -> Array:
    """transformers' own logits in float32."""
    if not (file := file_for(keep, "references", name, prompts, suffix="npy")).exists():
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        np.save(file, np.stack(list(logits_of(model, prompts))))
    return np.load(file, mmap_mode="r")


def packed_bytes(model: Any) -> int:
    packed = model.forward.runner.serving({}).engine.model
    arrays = *packed.decoder.stack, packed.decoder.embedding.table, packed.output_layer.table
    output = packed.output_layer.packed
    layers = output.layer, output.first_pass.projection, output.first_pass.estimates
    arrays += tuple(each for layer in layers for each in (layer.weights, layer.epilogue))
    return sum({each.ctypes.data: each.nbytes for each in arrays if each.size}.values())


def report(label: str, found: Iterable[Array], expected: Array, size: int) -> None:
    divergences, hits = [], []
    for pair in zip(found, expected, strict=True):
        own, exact = (torch.tensor(each).log_softmax(dim=1) for each in pair)
        divergences.append((exact.exp() * (exact - own)).sum(dim=1).mean().item())
        hits.append((own.argmax(dim=1) == exact.argmax(dim=1)).float().mean().item())
    margin = 1.96 * np.std(divergences) / len(divergences) ** 0.5
    cells = f"{np.mean(divergences):.4f} ± {margin:.4f} | {np.mean(hits):.1%} | {size / 1e6:,.0f}"
    print(f"| {label} | {cells} |", flush=True)


def main() -> None:
    parser = argument_parser(__doc__)
    add = parser.add_argument
    add("--precisions", nargs="*", default=["int8", "int4"])
    add("--peers", nargs="*", default=["Q4_K_M", "Q4_0"])
    add("--tokens", type=int, default=2560, help="of news")
    arguments = parser.parse_args()
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name := arguments.model)
    prompts = passages(tokenizer, arguments.data, arguments.tokens // _PASSAGE, _PASSAGE).prompts
    expected = reference(name, prompts, arguments.keep)
    print(f"| {name} | KL divergence | Top-1 agreement | MB |\n|---|---|---|---|")
    for precision in arguments.precisions:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="auto")
        model = optimize(model, precision=precision, fallback=False)
        report(precision, logits_of(model, prompts), expected, packed_bytes(model))
    for setup in converted(arguments.peers, arguments, usable_cores()):
        from benchmarks.decoders import llama

        found = llama.logits_of(setup.model, setup.cores, prompts)
        report(f"llama.cpp {setup.precision}", found, expected, Path(setup.model).stat().st_size)


if __name__ == "__main__":
    main()
