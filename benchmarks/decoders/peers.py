"""The peers at their best: converting a model for them, and finding their settings."""

import json
import subprocess
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import huggingface_hub

from benchmarks.decoders.contenders import Setup, run
from benchmarks.decoders.work import Work

PEERS = {"CTranslate2 int8": "int8", "llama.cpp Q8_0": "Q8_0", "llama.cpp Q4_0": "Q4_0"}


def peer(precision: str, arguments: Namespace, cores: int) -> Setup:
    name, keep = arguments.model, arguments.keep
    target = keep / f"{Path(name).name}-{precision}"
    if not target.exists():
        keep.mkdir(parents=True, exist_ok=True)
        _convert(name, precision, target, arguments.converter)
    return Setup(
        "ctranslate2" if precision == "int8" else "llama_cpp", str(target), precision, cores
    )


def _convert(name: str, precision: str, target: Path, converter: Path) -> None:
    if precision == "int8":
        import ctranslate2

        ctranslate2.converters.TransformersConverter(name).convert(str(target), quantization="int8")
        return
    from benchmarks.decoders.llama import quantize

    whole = target.with_name(f"{Path(name).name}-bf16")
    if not whole.exists():
        config = Path(name, "config.json")
        folder = Path(
            config if config.exists() else huggingface_hub.hf_hub_download(name, config.name)
        )
        command = [sys.executable, converter, folder.parent, "--outtype=bf16", f"--outfile={whole}"]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
    quantize(str(whole), str(target), precision)


def _choices(setup: Setup, work: Work) -> dict[str, Sequence[Any]]:
    """The likeliest comes first. `rows` is the batch of all the workers together."""
    count, is_intel = len(work.prompts), "GenuineIntel" in Path("/proc/cpuinfo").read_text()
    rows = [1] if work.alone else [count] if count <= 16 else [32, 16, 64]
    if setup.contender == "stock":
        return {"rows": rows, "workers": [1]}
    common = {"workers": [1] if work.alone else [setup.cores, 1], "rows": rows}
    if setup.contender == "llama_cpp":
        return common | {"flash": [True, False], "unified": [False] + [True] * (not work.alone)}
    mkl = [str(int(is_intel)), str(int(not is_intel))]
    # One back end can be ten times slower than the other, which a short run is enough to show.
    short = replace(work.only(slice(4)), new_tokens=[4] * min(count, 4))
    usual, other = (
        run(_with(setup, {"CT2_USE_MKL": each, "workers": 1, "rows": 4}), short) for each in mkl
    )
    mkl = mkl[:1] if other.seconds > 3 * usual.seconds else mkl
    return {"CT2_USE_MKL": mkl, **common, "CT2_PACKED_GEMM": ["1", "0"][: 1 + is_intel]}


def _with(setup: Setup, chosen: Mapping[str, Any]) -> Setup:
    settings = {**chosen, "batch_size": max(chosen["rows"] // chosen["workers"], 1)}
    del settings["rows"]
    return replace(setup, settings=settings)


def tuned(setup: Setup, name: str, work: Work, keep: Path) -> Setup:
    """Vary one setting at a time. The result is kept, and serves every later model too."""
    file, key = keep / "decoder-settings.json", f"{setup.contender}, {setup.cores} cores, {name}"
    known = json.loads(file.read_text()) if file.exists() else {}
    if key not in known:
        choices = _choices(setup, work)
        best = {setting: values[0] for setting, values in choices.items()}
        seconds: dict[str, float] = {}

        def timed(chosen: dict[str, Any]) -> float:
            if repr(chosen) not in seconds:
                seconds[repr(chosen)] = run(_with(setup, chosen), work).seconds
                print(f"  {key}: {seconds[repr(chosen)]:.1f} s, {chosen}", file=sys.stderr)
            return seconds[repr(chosen)]

        for setting, values in choices.items():
            best = min((best | {setting: value} for value in values), key=timed)
        known[key] = best
        file.write_text(json.dumps(known, indent=1))
    return _with(setup, known[key])
