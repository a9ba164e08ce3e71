"""Time and peak memory from a new process to its first translation. Linux only."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import transformers

from benchmarks import peer
from benchmarks.corpus import PREFIX, spread_of
from benchmarks.sized import SIZES, saved_model

_TEXT = f"text = {PREFIX + 'Good morning.'!r}"
_OURS = """
from accel_pipelines import pipeline
pipe = pipeline("text2text-generation", model, precision=precision, fallback=False)
pipe(text, num_beams=4, min_length=8, max_length=20)
"""
_STOCK = """
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(model)
stock = AutoModelForSeq2SeqLM.from_pretrained(model)
inputs = tokenizer(text, return_tensors="pt")
tokenizer.decode(stock.generate(**inputs, num_beams=4, min_length=8, max_length=20)[0])
"""
_CTRANSLATE2 = """
import ctranslate2
from transformers import AutoTokenizer
tokenizer, translator = AutoTokenizer.from_pretrained(model), ctranslate2.Translator(converted)
tokens = tokenizer.convert_ids_to_tokens(tokenizer.encode(text))
translator.translate_batch([tokens], beam_size=4, min_decoding_length=7, max_decoding_length=19)
"""
_IMPORTS = """
import accel_pipelines.factory, accel_pipelines.kernels.cpu.backend
from transformers import AutoTokenizer
AutoTokenizer.from_pretrained(model)(text)
"""
_END = """
import os
from benchmarks.contenders import megabytes
print(megabytes("VmHWM"), flush=True)
os._exit(0)  # Shutting down is not starting.
"""


class Start(NamedTuple):
    seconds: float
    megabytes: float


def start(code: str, **environment: str) -> Start:
    begun = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", code + _END],
        env=os.environ | environment | {"HF_HUB_OFFLINE": "1"},
        stderr=subprocess.DEVNULL,
    )
    return Start(time.perf_counter() - begun, float(output.split()[-1]))


def measure(arguments: argparse.Namespace, folder: Path) -> None:
    kept, precision, cache = arguments.keep or folder, arguments.precision, folder / "cache"
    model = saved_model(arguments.model, kept)
    converted = peer.converted(model, precision, kept)
    given = f"{_TEXT}; model, converted, precision = {(model, converted, precision)!r}"
    ours = {"NUMBA_CACHE_DIR": str(folder), "ACCEL_PIPELINES_CACHE": str(cache)}

    starts: dict[str, list[Start]] = {
        "the very first, which compiles": [start(given + _OURS, **ours)]
    }
    for turn in range(arguments.rounds):
        for name, code, environment in (
            ("a model's first", _OURS, ours | {"ACCEL_PIPELINES_CACHE": str(folder / str(turn))}),
            ("a later one", _OURS, ours),
            ("stock", _STOCK, {}),
            ("CTranslate2", _CTRANSLATE2, {}),
            ("the imports and the tokenizer", _IMPORTS, {}),
        ):
            starts.setdefault(name, []).append(start(given + code, **environment))
            for file in (folder / str(turn)).rglob("*.packed"):
                file.unlink()

    packed = sum(file.stat().st_size for file in cache.rglob("*.packed")) / 2**20
    print(f"{arguments.model} in {precision}, with {packed:.0f} MB of cached weights\n")
    print("| Start | Seconds | To stock | Peak MB |\n" + "|---" * 4 + "|")
    for name, own in starts.items():
        seconds, megabytes = map(statistics.median, zip(*own, strict=True))
        ratios = [a.seconds / b.seconds for a, b in zip(own, starts["stock"], strict=False)]
        print(f"| {name} | {seconds:.1f} | {spread_of(ratios)} | {megabytes:.0f} |")

    helps = []
    for _ in range(arguments.rounds):
        begun = time.perf_counter()
        subprocess.check_output([sys.executable, "-m", "accel_pipelines", "--help"])
        helps.append(time.perf_counter() - begun)
    print(f"\n--help takes {spread_of(helps)} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-t5/t5-small", help=f"or one of {SIZES}")
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder for sized and converted models")
    transformers.utils.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        measure(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
