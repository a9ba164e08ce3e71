"""`accelerator="xla"` against eager TensorFlow at the same batch size, and against the engine."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import transformers

from accel_pipelines import pipeline, xla
from benchmarks.corpus import PREFIX, TASK, argument_parser, decoding, read_lines

Translate = Callable[[Sequence[str]], list[str]]


def eager(name: str, beams: int, batch_size: int) -> Translate:
    """transformers' `generate` on length-sorted batches."""
    model = xla.load_model(transformers.TFAutoModelForSeq2SeqLM, name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def translate(texts: Sequence[str]) -> list[str]:
        ordered = sorted(texts, key=lambda text: len(tokenizer.tokenize(text)))
        outputs = []
        for first in range(0, len(texts), batch_size):
            prompts = [PREFIX + text for text in ordered[first : first + batch_size]]
            inputs = tokenizer(prompts, padding=True, return_tensors="tf")
            outputs += model.generate(**inputs, **decoding(beams)).numpy().tolist()
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        found = dict(zip(ordered, tokenizer.batch_decode(outputs, **options), strict=True))
        return [found[text] for text in texts]

    return translate


def through(pipe: Any) -> Translate:
    return lambda texts: [record["translation_text"] for record in pipe(texts)]


def timed(translate: Translate, texts: Sequence[str]) -> tuple[float, list[str]]:
    start = time.perf_counter()
    outputs = translate(texts)
    return time.perf_counter() - start, outputs


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--lines", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    texts = read_lines(arguments.data / "en.txt", arguments.lines)
    for beams in arguments.beams:
        options: dict[str, Any] = {"fallback": False, **decoding(beams)}
        pipe = pipeline(TASK, arguments.model, accelerator="xla", **options)
        cold, _ = timed(through(pipe), texts)
        shapes = pipe.acceleration.compiled_shapes
        runs = {
            "eager": eager(arguments.model, beams, max(rows for rows, _ in shapes)),
            "xla": through(pipe),
            "engine": through(pipeline(TASK, arguments.model, **options)),
        }
        runs["eager"](texts[:2])
        turns = [{n: timed(run, texts) for n, run in runs.items()} for _ in range(arguments.rounds)]
        for name in runs:
            seconds = statistics.median(turn[name][0] for turn in turns)
            ratios = sorted(turn["eager"][0] / turn[name][0] for turn in turns)
            same = sum(map(str.__eq__, turns[0][name][1], turns[0]["engine"][1]))
            print(
                f"| {beams} | {name} | {len(texts) / seconds:.1f} "
                f"| {statistics.median(ratios):.1f} "
                f"({ratios[0]:.1f} to {ratios[-1]:.1f}) | {same} of {len(texts)} |"
            )
        compiling = cold - min(turn["xla"][0] for turn in turns)
        print(f"{len(shapes)} compilations in {compiling:.0f} s: {shapes}", flush=True)


if __name__ == "__main__":
    main()
