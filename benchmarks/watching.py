"""What a call pays to find edits, once the caller has had the model in hand."""

import argparse
import statistics
import timeit
from functools import partial

from accel_pipelines import pipeline
from benchmarks.corpus import PREFIX

_TEXT = "The parcel arrived two days late."
_CALLS = [
    ("text2text-generation", "google-t5/t5-small", PREFIX + _TEXT),
    ("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", _TEXT),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--calls", type=int, default=50)
    arguments = parser.parse_args()
    print("| Model | Weights | By name, untouched | After `pipe.model` |\n|---|---|---|---|")
    for task, name, text in _CALLS:
        pipes = [pipeline(task, name, precision=arguments.precision) for _ in range(2)]
        megabytes = sum(each.nbytes for each in pipes[1].model.parameters()) / 1e6
        # In turns, so that a busy machine slows both. The first call may compile.
        turns = [
            [timeit.timeit(partial(pipe, text), number=1) for pipe in pipes]
            for _ in range(arguments.calls + 1)
        ]
        medians = [statistics.median(own) for own in zip(*turns[1:], strict=True)]
        times = " | ".join(f"{1000 * each:.1f} ms" for each in medians)
        print(f"| {name} | {megabytes:.0f} MB | {times} |")


if __name__ == "__main__":
    main()
