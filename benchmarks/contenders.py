"""Each contender as a function from texts to translations, run in a process of its own.

Tokenizing and detokenizing are timed for all of them, and loading for none.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.corpus import MAX_LENGTH, PREFIX, TASK, decoding

Translate = Callable[[Sequence[str]], list[str]]


@dataclass(frozen=True)
class Setup:
    contender: str
    model: str
    precision: str
    beams: int
    cores: int
    batch_size: int = 32
    workers: int = 1
    environment: dict[str, str] = field(default_factory=dict)


def stock(setup: Setup) -> Translate:
    """`generate` on length-sorted batches, which is several times as fast as the old pipeline."""
    import torch
    import transformers

    torch.set_num_threads(setup.cores)
    tokenizer = transformers.AutoTokenizer.from_pretrained(setup.model)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(setup.model)

    def translate(texts: Sequence[str]) -> list[str]:
        order = sorted(range(len(texts)), key=lambda index: -len(tokenizer.tokenize(texts[index])))
        results: dict[int, str] = {}
        for first in range(0, len(order), setup.batch_size):
            batch = order[first : first + setup.batch_size]
            prompts = [PREFIX + texts[index] for index in batch]
            inputs = tokenizer(prompts, padding=True, return_tensors="pt")
            outputs = model.generate(**inputs, **decoding(setup.beams))
            results.update(zip(batch, _decode(tokenizer, outputs.tolist()), strict=True))
        return [results[index] for index in range(len(texts))]

    return translate


def ctranslate2(setup: Setup) -> Translate:
    """`model` is a converted folder that also holds the tokenizer."""
    sys.modules["torch"] = None  # type: ignore[assignment]  # It needs none, so none counts.
    import ctranslate2
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(f"{setup.model}/tokenizer.json")
    translator = ctranslate2.Translator(
        setup.model,
        compute_type=setup.precision,
        inter_threads=setup.workers,
        intra_threads=setup.cores // setup.workers,
    )

    def translate(texts: Sequence[str]) -> list[str]:
        results = translator.translate_batch(
            [each.tokens for each in tokenizer.encode_batch([PREFIX + text for text in texts])],
            max_batch_size=setup.batch_size,
            beam_size=setup.beams,
            max_decoding_length=MAX_LENGTH - 1,
        )
        known = ([tokenizer.token_to_id(token) for token in each.hypotheses[0]] for each in results)
        ids = [[token for token in tokens if token is not None] for tokens in known]
        return list(tokenizer.decode_batch(ids))

    return translate


def accel_pipelines(setup: Setup) -> Translate:
    from accel_pipelines import pipeline

    options: dict[str, Any] = {"precision": setup.precision, **decoding(setup.beams)}
    pipe = pipeline(TASK, setup.model, threads=setup.cores, fallback=False, **options)
    return lambda texts: [record["translation_text"] for record in pipe(texts)]


def _decode(tokenizer: Any, outputs: list[list[int]]) -> list[str]:
    options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
    return list(tokenizer.batch_decode(outputs, **options))


def _peak_megabytes() -> float:
    """From /proc, since `getrusage` would include the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    request = json.load(sys.stdin)
    setup, texts = Setup(**request["setup"]), request["texts"]
    makers = {make.__name__: make for make in (stock, ctranslate2, accel_pipelines)}
    translate = makers[setup.contender](setup)
    translate(texts[: 2 * setup.cores])
    start = time.perf_counter()
    outputs = translate(texts)
    speed = len(texts) / (time.perf_counter() - start)
    json.dump({"speed": speed, "megabytes": _peak_megabytes(), "outputs": outputs}, sys.stdout)


if __name__ == "__main__":
    main()
