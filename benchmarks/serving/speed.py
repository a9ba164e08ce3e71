"""Clients that each send one line at a time, against one call with all the lines."""

import statistics
import tempfile
import time
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from accel_pipelines import LengthLimitWarning
from accel_pipelines.parallel.cores import usable_cores
from benchmarks import peer
from benchmarks.contenders import Setup, from_clients, run
from benchmarks.corpus import PREFIX, argument_parser, decoding, read_lines, spread_of
from benchmarks.parts import run_parts
from benchmarks.serving.server import serving

_LINES = {1: 60, 8: 250, 32: None}  # by the number of clients
_PEERS_LINES = 125


def _row(name: str, clients: int, speeds: list[float], latencies: list[float]) -> str:
    median, slowest = 1000 * np.percentile(latencies, [50, 99])
    return (
        f"{name:12} {clients:2} clients: {statistics.median(speeds):5.1f} lines/s, "
        f"median {median:5.0f} ms, 99th percentile {slowest:5.0f} ms"
    )


def clients(pipe: Any, arguments: Namespace, beams: int) -> None:
    def direct(text: str) -> str:
        return pipe(text, **decoding(beams))[0]["translation_text"]

    with (
        serving(arguments.model, arguments.precision, beams) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        model = peer.converted(arguments.model, arguments.precision, arguments.keep or Path(folder))
        for count in arguments.clients:
            texts = read_lines(file := arguments.data / "en.txt", _LINES.get(count))
            setup = _peers_best(model, arguments, beams, count, texts)
            speeds: dict[str, list[float]] = {n: [] for n in ("list", "threads", "HTTP", "peer")}
            latencies: dict[str, list[float]] = {name: [] for name in speeds}
            for _ in range(arguments.rounds):
                start = time.perf_counter()
                expected = [each["translation_text"] for each in pipe(texts, **decoding(beams))]
                speeds["list"].append(len(texts) / (time.perf_counter() - start))
                runs = {
                    "threads": from_clients(direct, texts, count),
                    "HTTP": from_clients(server.translate, texts, count),
                    "peer": run(setup, read_lines(file, min(len(texts), _PEERS_LINES))),
                }
                assert runs["threads"].outputs == expected
                for name, own in runs.items():
                    speeds[name].append(own.speed)
                    latencies[name] += own.latencies
            print(f"pipe(lines): {statistics.median(speeds['list']):.1f} lines/s")
            for name in runs:
                shares = np.divide(speeds[name], speeds["list"]).tolist()
                row = _row(name, count, speeds[name], latencies[name])
                print(f"{row}, {spread_of(shares)} of pipe(lines)", flush=True)


def _peers_best(
    model: str, arguments: Namespace, beams: int, count: int, texts: list[str]
) -> Setup:
    setup = Setup(
        "ctranslate2", model, arguments.precision, usable_cores(), prefix=PREFIX,
        settings=decoding(beams), alone=True, clients=count,
    )  # fmt: skip
    isas, is_intel = peer.this_cpu()
    best = peer.tuned(setup, texts[:: len(texts) // max(count, 12)], isas, is_intel)[0]
    print(f"The peer is CTranslate2, with {peer.describe(best)}")
    return best


def overhead(pipe: Any, arguments: Namespace, beams: int) -> None:
    """Line by line in turn, since the machine drifts. It counts only the lines that the server
    translates as a call does, and so not those that it splits."""
    direct, served = [], []
    with serving(arguments.model, arguments.precision, beams) as server:
        for text in read_lines(arguments.data / "en.txt", 300):
            start = time.perf_counter()
            [own] = pipe(text, **decoding(beams))
            middle = time.perf_counter()
            if server.translate(text) == own["translation_text"]:
                served.append(1000 * (time.perf_counter() - middle))
                direct.append(1000 * (middle - start))
    print(
        f"On {len(direct)} lines the median is {statistics.median(direct):.1f} ms for a call, and "
        f"{statistics.median(served):.1f} ms over HTTP. The median difference is "
        f"{np.median(np.subtract(served, direct)):.1f} ms."
    )


def main() -> None:
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--clients", type=int, nargs="+", default=list(_LINES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for the peer's model and settings")
    warnings.simplefilter("ignore", LengthLimitWarning)
    run_parts(parser, [clients, overhead], "int8")


if __name__ == "__main__":
    main()
