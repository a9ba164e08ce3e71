"""CTranslate2 at its best: converting a model for it, and finding its settings."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ctranslate2
import transformers

from benchmarks.contenders import Setup, run


class _Converter(ctranslate2.converters.TransformersConverter):
    """Gives a name to each of a model's tokens, also where the tokenizer has fewer."""

    def load_model(self, *args: Any, **kwargs: Any) -> Any:
        model = super().load_model(*args, **kwargs)
        self._config = model.config
        self._config.normalize_before = self._config.model_type == "mbart"
        self._config.tokenizer_class = "none"  # Otherwise mBART wants a language to start from.
        return model

    def load_tokenizer(self, *args: Any, **kwargs: Any) -> Any:
        tokenizer, size = super().load_tokenizer(*args, **kwargs), self._config.vocab_size
        if self._config.model_type not in ("marian", "mbart"):
            return tokenizer
        names = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
        names += [f"<spare_{token}>" for token in range(len(names), size)]
        if self._config.model_type == "marian":  # Its padding comes last.
            names[names.index("<pad>")], names[-1] = names[-1], "<pad>"
        specials = {f"{x}_token": getattr(tokenizer, f"{x}_token") for x in ("bos", "eos", "unk")}
        vocabulary = {name: token for token, name in enumerate(names)}
        return SimpleNamespace(get_vocab=lambda: vocabulary, **specials)


def converted(model: str, precision: str, folder: Path) -> str:
    path = folder / f"{Path(model).name}-{precision}"
    if not path.exists():
        _Converter(model).convert(str(path), quantization=precision)
        transformers.AutoTokenizer.from_pretrained(model).save_pretrained(path)
    return str(path)


def this_cpu() -> tuple[list[str], bool]:
    """The instruction sets to try, and whether it is Intel's."""
    cpu = Path("/proc/cpuinfo").read_text()
    return [name for name in ("AVX2", "AVX512") if f" {name.lower()}" in cpu], "GenuineIntel" in cpu


def describe(setup: Setup) -> str:
    variables = " ".join(f"{name}={value}" for name, value in setup.environment.items())
    return f"{setup.workers} workers, batch {setup.batch_size}, {variables}"


def tuned(setup: Setup, texts: Sequence[str], isas: Sequence[str], intel: bool) -> list[Setup]:
    """The two best setups. They are kept beside the converted model, for a later run."""
    file = Path(setup.model, "tuned.json")
    known = json.loads(file.read_text()) if file.exists() else {}
    key = repr((setup, len(texts), isas))
    if key not in known:
        known[key] = list(map(asdict, _tune(setup, texts, isas, intel)))
        file.write_text(json.dumps(known))
    return [Setup(**each) for each in known[key]]


def _tune(setup: Setup, texts: Sequence[str], isas: Sequence[str], intel: bool) -> list[Setup]:
    """Vary one setting at a time."""
    useful = [2**power for power in range(8) if 2**power * setup.cores < 2 * len(texts)]
    choices: dict[str, Sequence[object]] = {
        "CT2_FORCE_CPU_ISA": isas,
        "CT2_USE_MKL": ["0", "1"],
        "CT2_PACKED_GEMM": ["0", "1"],
        "batch_size": [] if setup.alone else useful[-4:],
        "workers": sorted({1, max(setup.cores // 2, 1), setup.cores}),
    }
    first = {"CT2_USE_MKL": str(int(intel)), **({"CT2_FORCE_CPU_ISA": isas[-1]} if isas else {})}
    batch_size = 1 if setup.alone else min(32, max(useful, default=1))
    workers = 1 if setup.alone else setup.cores
    setup = replace(setup, environment=first, batch_size=batch_size, workers=workers)
    # One back end can be ten times slower than the other, which two texts are enough to show.
    other = replace(setup, environment={**first, "CT2_USE_MKL": str(int(not intel))})
    short = [text[:200] for text in texts[:2]]
    if run(other, short).speed < run(setup, short).speed / 3:
        del choices["CT2_USE_MKL"]
    tried: list[tuple[float, Setup]] = []
    for name, values in choices.items():
        if name == "CT2_PACKED_GEMM" and setup.environment["CT2_USE_MKL"] == "0":
            continue  # Only MKL packs.
        for value in values:
            if name.startswith("CT2_"):
                candidate = replace(setup, environment={**setup.environment, name: str(value)})
            else:
                candidate = Setup(**{**asdict(setup), name: value})
            if all(candidate != other for _, other in tried):
                tried.append((run(candidate, texts).speed, candidate))
                print(f"  {tried[-1][0]:6.2f}/s  {describe(candidate)}", file=sys.stderr)
        tried.sort(key=lambda trial: -trial[0])
        setup = tried[0][1] if tried else setup
    return [candidate for _, candidate in tried[:2]]
