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
_LINE = "Good morning, and welcome to our house."
_ONE_LINE = {
    "`translate`": """
from accel_pipelines.cli.main import main
options = ["--model", model, "--precision", precision, "--from", "en", "--to", "de", "--overwrite"]
assert main(["translate", source, "-o", output, *options]) == 0
assert not {"torch", "transformers"} & sys.modules.keys() or is_first
print(open(output).read())
""",
    "Our `pipeline`": """
from accel_pipelines import pipeline
print(pipeline("translation_en_to_de", model, precision=precision)(line)[0]["translation_text"])
""",
    "CTranslate2 with transformers' tokenizer": """
import ctranslate2
from transformers import AutoTokenizer
tokenizer, translator = AutoTokenizer.from_pretrained(model), ctranslate2.Translator(converted)
tokens = tokenizer.convert_ids_to_tokens(tokenizer.encode(prefix + line))
[found] = translator.translate_batch([tokens], beam_size=4)
print(tokenizer.decode(tokenizer.convert_tokens_to_ids(found.hypotheses[0])))
""",
    "CTranslate2 with bare SentencePiece": """
sys.modules["torch"] = sys.modules["transformers"] = None  # Its converters would import them.
import ctranslate2, sentencepiece
splitter = sentencepiece.SentencePieceProcessor(pieces)
translator = ctranslate2.Translator(converted)
tokens = [*splitter.encode(prefix + line, out_type=str), "</s>"]
print(splitter.decode(translator.translate_batch([tokens], beam_size=4)[0].hypotheses[0]))
""",
}
_END = """
import os
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024, flush=True)
os._exit(0)  # Shutting down is not starting.
"""


class Start(NamedTuple):
    seconds: float
    megabytes: float
    answer: str


def start(code: str, **environment: str) -> Start:
    begun = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", code + _END],
        env=os.environ | environment | {"HF_HUB_OFFLINE": "1"},
        stderr=subprocess.DEVNULL,
    )
    seconds = time.perf_counter() - begun
    *_, answer, megabytes = ["", *filter(None, output.decode().splitlines())]
    return Start(seconds, float(megabytes), answer)


def medians(starts: list[Start]) -> tuple[float, float]:
    seconds, megabytes, _ = zip(*starts, strict=True)
    return statistics.median(seconds), statistics.median(megabytes)


def measure_one_line(arguments: argparse.Namespace, folder: Path) -> None:
    """With warm caches, from English into German, with a T5 and four beams."""
    kept, model, precision = arguments.keep or folder, arguments.model, arguments.precision
    (source := folder / "line.txt").write_text(_LINE + "\n")
    variables = {
        "model": model, "precision": precision, "line": _LINE, "prefix": PREFIX,
        "source": str(source), "output": str(folder / "line.de.txt"),
        "converted": peer.converted(model, precision, kept),
        "pieces": transformers.utils.cached_file(model, "spiece.model"),
    }  # fmt: skip
    starts: dict[str, list[Start]] = {name: [] for name in _ONE_LINE}
    for turn in range(arguments.rounds + 1):  # The first fills the caches.
        given = f"import sys; globals().update({variables!r}, is_first={not turn})"
        for name, code in _ONE_LINE.items():
            found = start(given + code, ACCEL_PIPELINES_CACHE=str(kept / "cache"))
            starts[name] += [found] * bool(turn)

    peers = starts["CTranslate2 with transformers' tokenizer"]
    print(f"{model} in {precision}\n")
    print("| One line | Seconds | To CTranslate2 | Peak MB | Answer |\n" + "|---" * 5 + "|")
    for name, own in starts.items():
        seconds, megabytes = medians(own)
        ratios = spread_of([a.seconds / b.seconds for a, b in zip(own, peers, strict=True)])
        print(f"| {name} | {seconds:.2f} | {ratios} | {megabytes:.0f} | {own[0].answer} |")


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
        seconds, megabytes = medians(own)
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
    parser.add_argument("--one-line", action="store_true", help="only a warm `translate`, of a T5")
    arguments = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as folder:
        (measure_one_line if arguments.one_line else measure)(arguments, Path(folder))


if __name__ == "__main__":
    main()
