"""The peak memory of a whole run of `adapt`."""

import tempfile
from pathlib import Path

from accel_pipelines import adapt
from accel_pipelines.common.processes import in_new_process
from accel_pipelines.common.resources import peak_megabytes
from benchmarks.adaptation.debian import Pair, train_and_test
from benchmarks.adaptation.gain import argument_parser
from benchmarks.sized import saved_model


def peak(name: str, language: str, pairs: list[Pair]) -> float | None:
    with tempfile.TemporaryDirectory() as folder:
        texts = zip(*pairs, strict=True)
        print(
            adapt(name, Path(folder, "new"), *texts, src_lang="en", tgt_lang=language), flush=True
        )
    return peak_megabytes()


def main() -> None:
    from benchmarks.adaptation import memory  # by a name that the other process has too

    (parser := argument_parser(__doc__)).add_argument("--pairs", type=int, default=100)
    arguments = parser.parse_args()
    language, name = arguments.language, saved_model(arguments.model, arguments.keep)
    pairs, _ = train_and_test(arguments.domain, language, arguments.keep, arguments.pairs, 0)
    print(f"Peak: {in_new_process(memory.peak, name, language, pairs):,.0f} MB")


if __name__ == "__main__":
    main()
