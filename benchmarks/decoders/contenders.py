"""Each contender as a function from work to new tokens, run in a process of its own.

Loading is timed for none of them. We and stock also tokenize, and the peers are given tokens.
Where outputs are forced, the result is the best token after each of their prefixes.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from benchmarks.contenders import megabytes
from benchmarks.decoders.work import Work

Generate = Callable[[Work], list[list[int]]]
_SCORED_AT_ONCE, _WARMING_TOKENS = 8, 16


@dataclass(frozen=True)
class Setup:
    contender: str
    model: str
    precision: str | None
    cores: int
    settings: dict[str, Any] = field(default_factory=dict)  # In capitals, for the environment.


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    outputs: list[list[int]]


def run(setup: Setup, work: Work) -> Run:
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.decoders.contenders"],
        input=json.dumps([asdict(setup), asdict(work)]),
        env=os.environ | {name: own for name, own in setup.settings.items() if name.isupper()},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{setup} failed:\n{done.stderr}")
    return Run(**json.loads(done.stdout))


def accel_pipelines(setup: Setup) -> Generate:
    from accel_pipelines import pipeline

    pipe = pipeline("text-generation", setup.model, precision=setup.precision, threads=setup.cores)
    assert pipe.acceleration.used == "engine"

    def generate(work: Work) -> list[list[int]]:
        if work.forced:
            return _best_tokens(pipe._runner.serving({}).engine, work)
        most = max(work.new_tokens)
        lengths = {"max_new_tokens": most, "min_new_tokens": 0 if work.may_end else most}
        found = pipe(work.texts, do_sample=False, return_tensors=True, **lengths)
        pairs = zip(found, work.prompts, strict=True)
        return [record["generated_token_ids"][len(prompt) :] for [record], prompt in pairs]

    return generate


def _best_tokens(engine: Any, work: Work) -> list[list[int]]:
    import numpy as np

    from accel_pipelines.engine.decode_state import DecodeState
    from accel_pipelines.engine.kv_cache import KVCache
    from accel_pipelines.engine.request import Prompt

    def best(first: int) -> list[list[int]]:
        rows = slice(first, first + _SCORED_AT_ONCE)
        pairs = list(zip(work.prompts[rows], work.forced[rows], strict=True))
        slots = sum(len(prompt) + len(forced) + 32 for prompt, forced in pairs)
        state = DecodeState(engine.model, KVCache(engine.model, slots), rows=1)
        state.add([Prompt(0, (), 0, prompt_tokens=prompt) for prompt, _ in pairs])
        tokens = np.concatenate([[prompt[-1], *forced[:-1]] for prompt, forced in pairs])
        counts = np.array([len(own) for _, own in pairs])
        found = np.split(state.forward(tokens, counts).argmax(), counts.cumsum()[:-1])
        return [own.tolist() for own in found]

    firsts = range(0, len(work.prompts), _SCORED_AT_ONCE)
    return engine.run_in_team(lambda: [row for first in firsts for row in best(first)])


def stock(setup: Setup) -> Generate:
    """`generate` on length-sorted batches."""
    import torch
    import transformers

    torch.set_num_threads(setup.cores)
    tokenizer = transformers.AutoTokenizer.from_pretrained(setup.model, padding_side="left")
    model = transformers.AutoModelForCausalLM.from_pretrained(setup.model, dtype=setup.precision)
    size, end = setup.settings["batch_size"], tokenizer.eos_token_id

    @torch.no_grad()
    def best(prompt: list[int], forced: list[int]) -> list[int]:
        logits = model(torch.tensor([prompt + forced[:-1]]), logits_to_keep=len(forced)).logits
        return logits[0].argmax(-1).tolist()

    def generate(work: Work) -> list[list[int]]:
        if work.forced:
            return list(map(best, work.prompts, work.forced))
        order, found = sorted(range(len(work.texts)), key=lambda n: -len(work.prompts[n])), {}
        for batch in (order[first : first + size] for first in range(0, len(order), size)):
            inputs = tokenizer([work.texts[n] for n in batch], padding=True, return_tensors="pt")
            rows = model.generate(**inputs, do_sample=False, max_new_tokens=max(work.new_tokens))
            for index, row in zip(
                batch, rows[:, inputs.input_ids.shape[1] :].tolist(), strict=True
            ):
                found[index] = row[: row.index(end) + 1] if end in row else row
        return [found[index] for index in range(len(order))]

    return generate


def ctranslate2(setup: Setup) -> Generate:
    sys.modules["torch"] = None  # type: ignore[assignment]  # It needs none, so none counts.
    import ctranslate2

    workers, size = setup.settings["workers"], setup.settings["batch_size"]
    generator = ctranslate2.Generator(
        setup.model,
        compute_type="int8",
        inter_threads=workers,
        intra_threads=setup.cores // workers,
    )
    with open(f"{setup.model}/vocabulary.json", encoding="utf-8") as file:
        names = json.load(file)

    def generate(work: Work) -> list[list[int]]:
        order = sorted(range(len(work.texts)), key=lambda index: -len(work.prompts[index]))
        batches = [order[first : first + size] for first in range(0, len(order), size)]
        found: dict[int, list[int]] = {}
        with ThreadPoolExecutor(workers) as pool:
            for own in pool.map(partial(generate_batch, work), batches):
                found |= own
        return [found[index] for index in range(len(order))]

    def generate_batch(work: Work, batch: list[int]) -> dict[int, list[int]]:
        """A batch has one limit, so a callback ends each row at its own."""
        shared = len(work.prefix)
        rests = [[names[token] for token in work.prompts[index][shared:]] for index in batch]
        limits, seen = [work.new_tokens[index] for index in batch], [list[int]() for _ in batch]
        most = max(limits) + max(map(len, rests))

        def ends(step: Any) -> bool:
            seen[step.batch_id].append(step.token_id)
            return len(seen[step.batch_id]) >= limits[step.batch_id]

        generator.generate_batch(
            rests, static_prompt=[names[token] for token in work.prefix] or None, callback=ends,
            max_length=most, min_length=most, include_prompt_in_result=False,
        )  # fmt: skip
        return dict(zip(batch, seen, strict=True))

    return generate


def llama_cpp(setup: Setup) -> Generate:
    from benchmarks.decoders.llama import generator

    return generator(setup.model, setup.cores, **setup.settings)


def main() -> None:
    described, listed = json.load(sys.stdin)
    setup, work = Setup(**described), Work(**listed)
    makers = {make.__name__: make for make in (accel_pipelines, stock, ctranslate2, llama_cpp)}
    generate = makers[setup.contender](setup)
    few = work.only(slice(max(setup.cores, 2)))
    if setup.contender == "llama_cpp":  # It compiles nothing, and reads prompts slowly.
        few = replace(few, prompts=[prompt[-_WARMING_TOKENS:] for prompt in few.prompts])
    generate(replace(few, new_tokens=[2] * len(few.texts), forced=[]))
    calls = [work.only(slice(n, n + 1)) for n in range(len(work.texts))] if work.alone else [work]
    start = time.perf_counter()
    outputs = [tokens for call in calls for tokens in generate(call)]
    json.dump(asdict(Run(time.perf_counter() - start, megabytes("VmHWM"), outputs)), sys.stdout)


if __name__ == "__main__":
    main()
