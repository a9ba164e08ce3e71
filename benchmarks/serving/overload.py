"""Twice the load that a server can serve, with bad requests and hang-ups mixed in."""

import asyncio
import json
import random
import sys
import time
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from accel_pipelines import translate_texts
from benchmarks.contenders import from_clients
from benchmarks.corpus import argument_parser, read_lines
from benchmarks.parts import run_parts
from benchmarks.serving.server import HOST, Server, body_for, serving

_BAD = [
    (b"{", 400), (b"[]", 400), (b'{"q": 5}', 400), (b"\xff\xfe\x00", 400),
    (body_for("Hello.", target="xx"), 400), (body_for("Hello.", alternatives=99), 400),
    (body_for("word " * 20_000), 413), (b"x" * 1_000_000, 413),
]  # fmt: skip
_SHARE_OF_BAD = _SHARE_OF_HANG_UPS = 0.1
_SAMPLES = 10


async def _post(port: int, body: bytes, patience: float | None) -> tuple[int, Any] | None:
    """None after hanging up."""
    reader, writer = await asyncio.open_connection(HOST, port)
    head = f"POST /translate HTTP/1.1\r\nhost: {HOST}\r\nconnection: close\r\n"
    try:
        writer.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        answer = await asyncio.wait_for(reader.read(), patience)
    except asyncio.TimeoutError:
        return None
    finally:
        writer.close()
    return int(answer.split()[1]), json.loads(answer.partition(b"\r\n\r\n")[2])


async def _load(server: Server, answers: dict[str, str], rate: float, seconds: int) -> Counter[str]:
    """`rate` is of the good requests whose clients wait."""
    choose, texts, outcomes = random.Random(0), list(answers), Counter[str]()

    async def client() -> None:
        text, kind, refusal = choose.choice(texts), choose.random(), None
        body, patience = body_for(text), choose.random() * 2 if kind < _SHARE_OF_HANG_UPS else None
        if kind > 1 - _SHARE_OF_BAD:
            body, refusal = choose.choice(_BAD)
        try:
            found = await _post(server.port, body, patience)
        except (OSError, ValueError, IndexError):
            outcomes["wrong"] += 1
            return
        if found is None:
            outcomes["hung up"] += 1
        elif found[0] in (429, 504, refusal) and list(found[1]) == ["error"]:
            outcomes[f"refused with {found[0]}"] += 1
        else:
            is_right = refusal is None and found[1].get("translatedText") == answers[text]
            outcomes["right" if is_right else "wrong"] += 1

    running: set[asyncio.Task[None]] = set()
    due = start = time.monotonic()
    for sample in range(1, _SAMPLES + 1):
        while due < start + seconds * sample / _SAMPLES:
            await asyncio.sleep(due - time.monotonic())
            running.add(task := asyncio.create_task(client()))
            task.add_done_callback(running.remove)
            due += choose.expovariate(rate / (1 - _SHARE_OF_BAD - _SHARE_OF_HANG_UPS))
        status = Path(f"/proc/{server.process}/status").read_text()
        megabytes = int(status.split("VmRSS:")[1].split()[0]) // 1024
        print(f"{due - start:4.0f} s: {megabytes} MB, {dict(outcomes)}", flush=True)
    await asyncio.gather(*running)
    return outcomes


def overload(pipe: Any, arguments: Namespace, beams: int) -> None:
    texts = read_lines(arguments.data / "en.txt")
    expected = translate_texts(pipe, texts, num_beams=beams, on_flag=lambda _: None)
    answers = dict(zip(texts, expected, strict=True))
    with serving(arguments.model, arguments.precision, beams) as server:
        capacity = from_clients(server.translate, texts, 200).speed
        print(f"It serves {capacity:.1f} lines/s to 200 clients, and is now sent twice that.")
        outcomes = asyncio.run(_load(server, answers, 2 * capacity, arguments.seconds))
    print(dict(outcomes))
    if outcomes["wrong"]:
        sys.exit("Some answers were neither right nor a refusal.")


if __name__ == "__main__":
    parser = argument_parser(__doc__, "google-t5/t5-small")
    parser.add_argument("--seconds", type=int, default=600)
    run_parts(parser, [overload], "int8")
