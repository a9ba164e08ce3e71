"""Each contender as a function from texts to translations, run in a process of its own.

Tokenizing and detokenizing are timed for all of them, and loading for none.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

Translate = Callable[[Sequence[str]], list[str]]


@dataclass(frozen=True)
class Setup:
    contender: str
    model: str
    precision: str
    cores: int
    task: str = "text2text-generation"
    prefix: str = ""  # what the task puts before a text
    settings: dict[str, Any] = field(default_factory=dict)  # as `generate` names them
    alone: bool = False
    clients: int = 0  # threads that each send one text at a time
    batch_size: int = 32
    workers: int = 1
    environment: dict[str, str] = field(default_factory=dict)
    checkout: str | None = None  # of another version of accel_pipelines
    accelerator: str = "auto"
    device: str = "cpu"


@dataclass(frozen=True)
class Run:
    speed: float
    share_of_limit: float
    megabytes: float
    outputs: list[str]
    latencies: list[float] = field(default_factory=list)


def from_clients(translate: Callable[[str], str], texts: Sequence[str], clients: int) -> Run:
    def timed(text: str) -> tuple[str, float]:
        start = time.perf_counter()
        return translate(text), time.perf_counter() - start

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        outputs, latencies = zip(*threads.map(timed, texts), strict=True)
    speed = len(texts) / (time.perf_counter() - start)
    return Run(speed, 0.0, megabytes("VmHWM"), list(outputs), list(latencies))


def run(setup: Setup, texts: Sequence[str]) -> Run:
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.contenders"],
        input=json.dumps({"setup": asdict(setup), "texts": texts}),
        env=os.environ | setup.environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{setup} failed:\n{done.stderr}")
    return Run(**json.loads(done.stdout))


def stock(setup: Setup) -> Translate:
    """`generate` on length-sorted batches, which is several times as fast as the old pipeline."""
    import torch
    import transformers

    torch.set_num_threads(setup.cores)
    tokenizer = transformers.AutoTokenizer.from_pretrained(setup.model)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(setup.model)
    model.to(setup.device, getattr(torch, setup.precision))

    def translate(texts: Sequence[str]) -> list[str]:
        order = sorted(range(len(texts)), key=lambda index: -len(tokenizer.tokenize(texts[index])))
        results: dict[int, str] = {}
        for first in range(0, len(order), setup.batch_size):
            batch = order[first : first + setup.batch_size]
            prompts = [setup.prefix + texts[index] for index in batch]
            inputs = tokenizer(
                prompts, padding=True, truncation=setup.task == "summarization", return_tensors="pt"
            )
            outputs = model.generate(**inputs.to(setup.device), **setup.settings)
            results.update(zip(batch, _decode(tokenizer, outputs.tolist()), strict=True))
        return [results[index] for index in range(len(texts))]

    return translate


def ctranslate2(setup: Setup) -> Translate:
    """`model` is a converted folder that also holds the tokenizer."""
    sys.modules["torch"] = None  # type: ignore[assignment]  # It needs none, so none counts.
    import ctranslate2
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(f"{setup.model}/tokenizer.json")
    settings, first = setup.settings, setup.settings.get("forced_bos_token_id")
    if setup.task == "summarization":
        limit = json.loads(Path(setup.model, "tokenizer_config.json").read_text())
        tokenizer.enable_truncation(min(limit["model_max_length"], 1024))
    translator = ctranslate2.Translator(
        setup.model,
        compute_type=setup.precision,
        inter_threads=setup.workers,
        intra_threads=setup.cores // setup.workers,
    )

    def translate(texts: Sequence[str]) -> list[str]:
        encoded = tokenizer.encode_batch([setup.prefix + text for text in texts])
        results = translator.translate_batch(
            [each.tokens for each in encoded],
            None if first is None else [[tokenizer.id_to_token(first)]] * len(texts),
            max_batch_size=setup.batch_size,
            beam_size=settings["num_beams"],
            max_decoding_length=settings["max_length"] - 1,
            min_decoding_length=settings.get("min_length", 2) - 1,
            length_penalty=settings.get("length_penalty", 1.0),
            no_repeat_ngram_size=settings.get("no_repeat_ngram_size", 0),
        )
        known = ([tokenizer.token_to_id(token) for token in each.hypotheses[0]] for each in results)
        ids = [[token for token in tokens if token is not None] for tokens in known]
        return list(tokenizer.decode_batch(ids))

    return translate


def accel_pipelines(setup: Setup) -> Translate:
    if setup.checkout:
        sys.path.insert(0, setup.checkout)
    from accel_pipelines import pipeline

    options: dict[str, Any] = {"precision": setup.precision, "accelerator": setup.accelerator}
    options |= {"device": setup.device, **setup.settings}
    if setup.task == "summarization":
        options["truncation"] = True
    pipe = pipeline(setup.task, setup.model, threads=setup.cores, fallback=False, **options)
    return lambda texts: [text for record in pipe(texts) for text in record.values()]


def _decode(tokenizer: Any, outputs: list[list[int]]) -> list[str]:
    options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
    return list(tokenizer.batch_decode(outputs, **options))


def megabytes(kind: str) -> float:
    """VmRSS or VmHWM. From /proc, since `getrusage` would include the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{kind}:")[1].split()[0]) / 1024


def main() -> None:
    request = json.load(sys.stdin)
    setup, texts = Setup(**request["setup"]), request["texts"]
    makers = {make.__name__: make for make in (stock, ctranslate2, accel_pipelines)}
    translate = makers[setup.contender](setup)
    translate([text[:200] for text in texts[: 2 * setup.cores]])
    if setup.clients:
        found = from_clients(lambda text: translate([text])[0], texts, setup.clients)
        return json.dump(asdict(found), sys.stdout)
    products = None
    if setup.contender == "accel_pipelines" and not setup.checkout:
        from benchmarks.limit import Products

        products = Products(setup.model)

    outputs, times = [], []
    for call in [[text] for text in texts] if setup.alone else [texts]:
        start = time.perf_counter()
        outputs += translate(call)
        times.append(time.perf_counter() - start)
    speed, peak = len(call) / statistics.median(times), megabytes("VmHWM")
    share = products.seconds(setup.precision, setup.cores) / sum(times) if products else 0.0
    json.dump(asdict(Run(speed, share, peak, outputs)), sys.stdout)


if __name__ == "__main__":
    main()
