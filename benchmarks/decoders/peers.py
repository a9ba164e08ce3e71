"""The peers at their best: converting a model for them, and finding their settings."""

import subprocess
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub

from benchmarks.decoders.contenders import Setup, run
from benchmarks.decoders.work import Work
from benchmarks.kept import best_settings, trial

PEERS = {"int8": "CTranslate2 int8"} | {n: f"llama.cpp {n}" for n in ("Q8_0", "Q4_0", "Q4_K_M")}
_HOPELESS = 1.4  # times the fastest peer's time, which is more than settings make up for


def converted(precisions: Sequence[str], arguments: Namespace, cores: int) -> list[Setup]:
    name, keep = arguments.model, arguments.keep
    keep.mkdir(parents=True, exist_ok=True)
    whole, setups = keep / f"{Path(name).name}-bf16", []
    for precision in precisions:
        target, draft = (keep / f"{Path(name).name}-{precision}{end}" for end in ("", ".draft"))
        if not target.exists():
            if precision == "int8":
                _to_ctranslate2(name, draft)
            else:
                _to_llama_cpp(name, precision, whole, draft, arguments.converter)
            draft.rename(target)
        contender = "ctranslate2" if precision == "int8" else "llama_cpp"
        setups.append(Setup(contender, str(target), precision, cores))
    whole.unlink(missing_ok=True)
    return setups


def _to_ctranslate2(name: str, target: Path) -> None:
    import ctranslate2

    converter = ctranslate2.converters.TransformersConverter(name)
    converter.convert(str(target), quantization="int8", force=True)


def _to_llama_cpp(name: str, kind: str, whole: Path, target: Path, converter: Path | None) -> None:
    from benchmarks.decoders.llama import quantize

    if not whole.exists():
        if converter is None:
            sys.exit(f"{name} has no {kind} file yet, so --converter is needed.")
        config = Path(name, "config.json")
        if not config.exists():
            config = Path(huggingface_hub.hf_hub_download(name, config.name))
        paths = map(str, (converter, config.parent, target))
        subprocess.run([sys.executable, "-m", "benchmarks.decoders.to_gguf", *paths], check=True)
        target.rename(whole)
    quantize(str(whole), str(target), kind)


def _choices(setup: Setup, work: Work, keep: Path) -> dict[str, Sequence[Any]]:
    """The likeliest comes first. `rows` is the batch of all the workers together."""
    count, is_intel = len(work.prompts), "GenuineIntel" in Path("/proc/cpuinfo").read_text()
    rows = [1] if work.alone else [count] if count <= 32 else [32, 16, 64]
    workers = [1] if work.alone else [setup.cores, 1]
    if setup.contender == "llama_cpp":
        unified = [False] + [True] * (not work.alone)
        return {"workers": workers[::-1], "rows": rows, "flash": [True, False], "unified": unified}
    mkl = [str(int(is_intel)), str(int(not is_intel))]
    # One back end can be ten times slower than the other, which a short run is enough to show.
    short = replace(work.only(slice(4)), new_tokens=[4] * min(count, 4))
    usual, other = (
        _seconds(setup, short, keep, {"CT2_USE_MKL": each, "workers": 1, "rows": 4}) for each in mkl
    )
    mkl = mkl[:1] if other > 3 * usual else mkl
    packed = ["1", "0"][: 1 + is_intel]
    return {"CT2_USE_MKL": mkl, "workers": workers, "rows": rows, "CT2_PACKED_GEMM": packed}


def _with(setup: Setup, chosen: Mapping[str, Any]) -> Setup:
    settings = {**chosen, "batch_size": max(chosen["rows"] // chosen["workers"], 1)}
    del settings["rows"]
    return replace(setup, settings=settings)


def _seconds(setup: Setup, work: Work, keep: Path, chosen: Mapping[str, Any]) -> float:
    label = f"{Path(setup.model).name}, {setup.cores} cores, {chosen}"
    return trial(keep, label, work, lambda: run(_with(setup, chosen), work).seconds)


def tuned(setup: Setup, work: Work, keep: Path) -> Setup:
    seconds = partial(_seconds, setup, work, keep)
    return _with(setup, best_settings(_choices(setup, work, keep), seconds))


def in_the_running(setups: Sequence[Setup], work: Work, keep: Path) -> list[Setup]:
    """Those that are near the fastest at their likeliest settings."""

    def untuned(setup: Setup) -> float:
        likeliest = {name: values[0] for name, values in _choices(setup, work, keep).items()}
        return _seconds(setup, work, keep, likeliest)

    return [each for each in setups if untuned(each) < _HOPELESS * min(map(untuned, setups))]
