"""Whether float32 gives `generate`'s text, and how close the call was wherever it does not."""

from typing import Any

import torch
import transformers

from accel_pipelines import pipeline
from benchmarks.contenders import Setup, stock
from benchmarks.corpus import PREFIX, TASK, argument_parser, decoding, read_articles, read_lines

_BATCH = 16


@torch.no_grad()
def closeness(model: Any, source: list[int], ours: list[int], theirs: list[int]) -> str:
    """Both outputs as transformers' own model scores them."""
    steps = []
    for tokens in torch.tensor([ours]), torch.tensor([theirs]):
        logits = model(torch.tensor([source]), decoder_input_ids=tokens[:, :-1]).logits
        steps.append(logits.log_softmax(-1).gather(2, tokens[:, 1:, None]).flatten())
    fork = next(at for at, pair in enumerate(zip(ours, theirs, strict=False)) if len(set(pair)) > 1)
    return (
        f"log-probabilities differ by {abs(steps[0][fork - 1] - steps[1][fork - 1]):.1e} at the "
        f"fork, and by {abs(steps[0].mean() - steps[1].mean()):.1e} on average"
    )


def compare_alone(pipe: Any, texts: list[str], prefix: str, **options: Any) -> int:
    """Count the texts that differ from `generate` on that text alone, and explain each."""
    differing = 0
    for text, record in zip(texts, pipe(texts, return_tensors=True, **options), strict=True):
        ours = next(iter(record.values())).tolist()
        source = pipe.tokenizer(prefix + text, truncation=True).input_ids
        theirs = pipe.model.generate(torch.tensor([source]), **options)[0].tolist()
        if ours != theirs:
            differing += 1
            print(f"  {text[:50]!r}: {closeness(pipe.model, source, ours, theirs)}")
    return differing


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--lines", type=int, default=400)
    parser.add_argument("--articles", type=int, help="summarize this many articles instead")
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()

    if arguments.articles:
        articles = read_articles(arguments.data, arguments.articles)
        pipe = pipeline("summarization", arguments.model, truncation=True, fallback=False)
        same = len(articles) - compare_alone(pipe, articles, pipe.prefix or "")
        print(f"{arguments.model}: {same} of {len(articles)} summaries are the same")
        return

    texts = read_lines(arguments.data / "en.txt", arguments.lines)
    pipe = pipeline(TASK, arguments.model, fallback=False)
    for beams in arguments.beams:
        ours = [record["translation_text"] for record in pipe(texts, **decoding(beams))]
        setup = Setup(
            "stock", arguments.model, "float32", torch.get_num_threads(),
            prefix=PREFIX, settings=decoding(beams), batch_size=_BATCH,
        )  # fmt: skip
        translate, suspects = stock(setup), []
        # One looping output keeps a whole batch of `generate` going, so like goes with like.
        order = sorted(range(len(texts)), key=lambda index: len(ours[index]))
        for batch in (order[first : first + _BATCH] for first in range(0, len(order), _BATCH)):
            theirs = zip(batch, translate([texts[index] for index in batch]), strict=True)
            suspects += [texts[index] for index, text in theirs if text != ours[index]]
        alone = compare_alone(pipe, suspects, PREFIX, **decoding(beams))
        print(
            f"{arguments.model}, {beams} beams: {len(texts) - len(suspects)} of {len(texts)} lines "
            f"are the same, and {alone} of the others still differ from generate without padding",
            flush=True,
        )


if __name__ == "__main__":
    main()
