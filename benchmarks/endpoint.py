"""A job on a running server, against a bare client that sends the same requests."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import urllib3

from accel_pipelines import translate_file
from accel_pipelines.translate.on_endpoint.connection import Completion, EndpointConnection
from benchmarks.corpus import chrf, read_lines, spread_of

Bodies = list[Mapping[str, Any]]


def job(arguments: argparse.Namespace, source: Path) -> tuple[float, Bodies]:
    """Its seconds, and what it sent."""
    bodies: Bodies = []
    post = EndpointConnection.post

    def recording(connection: EndpointConnection, body: Mapping[str, Any]) -> Completion:
        bodies.append(body)
        return post(connection, body)

    with patch.object(EndpointConnection, "post", recording):
        report = translate_file(
            arguments.model, source, source.with_name("fr.txt"), endpoint=arguments.endpoint,
            src_lang="en", tgt_lang="fr", overwrite=True, progress=False,
        )  # fmt: skip
    return report.seconds, bodies


def bare(url: str, bodies: Sequence[Mapping[str, Any]], clients: int) -> float:
    pool = urllib3.connection_from_url(url, maxsize=clients)

    def post(body: Mapping[str, Any]) -> None:
        assert pool.request("POST", "/v1/chat/completions", json=body, retries=False).status == 200

    start = time.monotonic()
    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(post, bodies))
    return time.monotonic() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder with en.txt and fr.txt")
    add("--endpoint", required=True, help="without a path, such as http://127.0.0.1:8080")
    add("--model", required=True)
    add("--lines", type=int, default=100)
    add("--clients", type=int, nargs="+", default=[8, 32], help="the bare one gets their best")
    add("--rounds", type=int, default=3)
    arguments, ratios, rates = parser.parse_args(), [], []
    lines, references = (
        read_lines(arguments.data / f"{x}.txt", arguments.lines) for x in ("en", "fr")
    )
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "en.txt")).write_text("\n".join([*lines, ""]), encoding="utf-8")
        for _ in range(arguments.rounds):
            seconds, (_, *bodies) = job(arguments, source)  # The first is the probe.
            best = min(bare(arguments.endpoint, bodies, each) for each in arguments.clients)
            ratios.append(best / seconds)
            rates.append(len(bodies) / seconds)
        score = chrf(read_lines(source.with_name("fr.txt")), references)
    print(f"{len(bodies)} requests, {statistics.median(rates):.2f} a second, and {score:.1f} chrF")
    print(f"To a bare client's rate: {spread_of(ratios)}")


if __name__ == "__main__":
    main()
