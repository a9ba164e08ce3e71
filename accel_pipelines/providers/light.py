"""A named model on the engine and a light tokenizer, without torch or transformers once warm.

Whatever they cannot serve is left to a pipeline, which also words each mistake.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from operator import getitem
from pathlib import Path
from typing import Any, TypeVar

from accel_pipelines.common.precisions import ON_CPU
from accel_pipelines.common.tasks import Task
from accel_pipelines.dropin.accelerators.names import AUTO, ENGINE
from accel_pipelines.engine.loading import LoadedEngine
from accel_pipelines.engine.options import unsupported_options
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, Prompt
from accel_pipelines.engine.scoring import Reduce
from accel_pipelines.errors import AccelerationWarning, UnsupportedError, warn
from accel_pipelines.shortlist import Shortlist, fitted, shortlist_for
from accel_pipelines.standalone import load_engine
from accel_pipelines.translate.model import TranslationModel
from accel_pipelines.translate.on_engine.interfaces import GenerationRunner, RunnerFacts
from accel_pipelines.translate.on_engine.options import (
    DIRECTION_KEYWORDS,
    Options,
    check_keywords,
    checked_export,
)
from accel_pipelines.translate.on_engine.resolved_options import ResolvedOptions
from accel_pipelines.translate.on_engine.resolver import (
    PairResolver,
    checked_target,
    edited_prefix,
    starting_prefix,
)
from accel_pipelines.translate.on_engine.sentence_model import sentence_model_on
from accel_pipelines.translate.prompts.schemes import mark_unchosen_source
from accel_pipelines.weights.configs import generation_defaults
from accel_pipelines.weights.hub import is_gguf, local_folder, weights_changed
from accel_pipelines.weights.tokenizer import LightTokenizer
from accel_pipelines.weights.tokenizer_cache import UnfitTokenizerError, recalled_tokenizer

_Result = TypeVar("_Result")
_HUB = "revision", "token", "local_files_only"
# `pipeline`'s own keywords, each with the values that mean the engine on a CPU.
_SERVED: dict[str, Callable[[Any], bool]] = {
    "accelerator": lambda name: name in (None, AUTO, ENGINE),
    "device": lambda device: device in (None, "cpu", -1),
    "fallback": lambda value: isinstance(value, bool),
    "precision": lambda name: name in (None, *ON_CPU),
    "threads": lambda count: count is None or (isinstance(count, int) and count > 0),
    **dict.fromkeys(("shortlist", *_HUB), lambda _: True),
}


class LightRunner:
    """Implements `GenerationRunner`."""

    device_type, can_score = "cpu", True

    def __init__(self, loaded: LoadedEngine, pipeline: Callable[[], Any]) -> None:
        """`pipeline` builds one for the same model, once."""
        self._loaded, self._pipeline, self.config = loaded, pipeline, loaded.config

    @property
    def threads(self) -> int | None:
        return self._loaded.threads

    @property
    def takes_logits_processors(self) -> bool:
        return not self._loaded.shortlist

    def facts(self) -> RunnerFacts:
        own = self._loaded
        return RunnerFacts(own.digest, ENGINE, own.precision, tuple(own.shortlist), False)

    def use_threads(self, threads: int) -> None:
        self._loaded.use_threads(threads)

    def load_weights(self) -> None:
        self._pipelines_own().load_weights()

    def __reduce__(self) -> tuple[Any, ...]:
        """As the pipeline's runner, which can take its weights to a machine without the files."""
        return getitem, ([self._pipelines_own()], 0)

    def shares_batches(self, settings: Options) -> bool:
        return not self._loaded.unsupported(settings)

    def generate(self, job: GenerationRequest) -> list[list[Hypothesis]]:
        if not self._loaded.unsupported(job.settings):
            with suppress(UnsupportedError):
                return self._loaded.generate(job)
        if "tokenizer" in job.settings:  # `generate` takes only transformers' own.
            job = replace(job, settings={**job.settings, "tokenizer": self._pipeline().tokenizer})
        return self._pipelines_own().generate(job)

    def score(
        self, prompts: Sequence[Prompt], outputs: Sequence[Sequence[int]], reduce: Reduce[_Result]
    ) -> list[_Result]:
        scorer = self._pipelines_own() if self._loaded.shortlist else self._loaded
        return scorer.score(prompts, outputs, reduce)

    def _pipelines_own(self) -> GenerationRunner:
        """It comes later, when a folder or the hub may hold another model."""
        runner: GenerationRunner = self._pipeline()._runner
        if runner.facts().weights_digest != self._loaded.digest:
            raise weights_changed(self._loaded.name)
        return runner


class LightModel:
    """Implements `ModelWithPairs`: `check` if it `is_warm`, and the rest once it has started."""

    _loaded: LoadedEngine
    _tokenizer: LightTokenizer

    def __init__(self, name: str, keywords: Options) -> None:
        """`keywords` are `pipeline`'s."""
        self._name, self._keywords = name, keywords
        self._hub = {key: keywords[key] for key in _HUB if keywords.get(key) is not None}
        self._options = {key: own for key, own in keywords.items() if key not in _SERVED}
        self._export = checked_export(name)

    @cached_property
    def is_warm(self) -> bool:
        """Whether an earlier start has stored all that it needs. If so, that is now loaded."""
        folder = local_folder(self._name, self._hub) if self._is_served else None
        with suppress(UnfitTokenizerError):
            if folder and (tokenizer := self._recalled_tokenizer(folder)):
                return self._load(tokenizer, folder, warm_only=True)
        return False

    def check(self, source: str | None, target: str | None) -> str | None:
        parts = self._loaded.config, self._loaded.generation_config, self._tokenizer
        return checked_target(parts, self._export, source, target, self._options.get("prompt"))

    def start(self, task: Task, languages: Options, pipeline: Callable[[], Any]) -> bool:
        """As a pipeline's constructor does. Returns whether it can do without `pipeline`."""
        if not self._is_served:
            return False
        check_keywords(task, self._options)
        if not (self.is_warm or self._first_start(task, languages)):
            return False
        self._resolver = PairResolver(task, self._loaded, self._tokenizer)
        self._layers, call = self._first_call(self._resolver, languages)
        if not self._has(call.settings):
            return False
        first = call.prefix or None
        prefix = starting_prefix(first, self._export, self._layers[1])
        self._prefixes = edited_prefix(prefix, first), first
        self._runner = LightRunner(self._loaded, pipeline)
        for caution in self._loaded.warnings:
            warn(f"{caution}.", AccelerationWarning)
        return True

    def for_pair(self, source: str | None, target: str | None) -> TranslationModel:
        languages = language_keywords(source, target)
        call = self._resolver.for_sentences(self._layers, languages, *self._prefixes)
        return sentence_model_on(self._runner, self._tokenizer, call)

    def pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
        return self._resolver.pairs(self._layers, self._prefixes[0], sources, targets)

    @property
    def _is_served(self) -> bool:
        own = self._keywords.keys() & _SERVED.keys()
        options = {*self._options, *(self._export.options if self._export else ())}
        plain = {*generation_defaults(), *DIRECTION_KEYWORDS, "batch_size"}
        is_plain = options <= plain and not is_gguf(self._name)
        return is_plain and all(_SERVED[key](self._keywords[key]) for key in own)

    @cached_property
    def _shortlist(self) -> Shortlist | None:
        exported = self._export.shortlist_in(self._name) if self._export else None
        return shortlist_for(self._keywords.get("shortlist"), exported)

    def _recalled_tokenizer(self, folder: Path) -> LightTokenizer | None:
        tokenizer = recalled_tokenizer(self._name, folder)
        mark_unchosen_source(tokenizer)
        return tokenizer

    def _first_start(self, task: Task, languages: Options) -> bool:
        with suppress(UnfitTokenizerError):
            if found := self._checked_before_packing(task, languages):
                return self._load(*found, warm_only=False)
        return False

    def _checked_before_packing(
        self, task: Task, languages: Options
    ) -> tuple[LightTokenizer, Path] | None:
        """The tokenizer and the model's folder, unless a pipeline is needed."""
        from accel_pipelines.dropin.cold_start import first_tokenizer, unpacked_checkpoint

        checkpoint = unpacked_checkpoint(self._name, self._hub, bool(self._shortlist))
        if checkpoint is None:
            return None
        folder = checkpoint.folder
        tokenizer = self._recalled_tokenizer(folder) or first_tokenizer(
            self._name, self._hub, folder
        )
        with warnings.catch_warnings():  # They come once it has started.
            warnings.simplefilter("ignore")
            call = self._first_call(PairResolver(task, checkpoint, tokenizer), languages)[1]
        return (tokenizer, folder) if self._has(call.settings) else None

    def _load(self, tokenizer: LightTokenizer, folder: Path, warm_only: bool) -> bool:
        given = self._keywords
        loaded = load_engine(
            self._name,
            given.get("precision"),
            given.get("threads"),
            device=None if given.get("device") is None else "cpu",
            shortlist=fitted(self._shortlist, tokenizer).tokens if self._shortlist else (),
            hub=self._hub,
            warm_only=warm_only,
        )
        # The hub may have had a newer revision, with another tokenizer.
        if loaded is None or not loaded.folder.samefile(folder):
            return False
        self._loaded, self._tokenizer = loaded, tokenizer
        return True

    def _first_call(
        self, resolver: PairResolver, languages: Options
    ) -> tuple[list[Options], ResolvedOptions]:
        """The layers of options, and what they come to without a call's own."""
        stored = self._export.options if self._export else {}
        layers = [stored, resolver.constructor_layer({**self._options, **languages})]
        return layers, resolver.resolved(layers, {}, complete=False)

    def _has(self, settings: Options) -> bool:
        lacking = unsupported_options(settings, bool(self._shortlist))
        return not (lacking or settings.get("stop_strings"))


def language_keywords(source: str | None, target: str | None) -> dict[str, str]:
    return {name: code for name, code in (("src_lang", source), ("tgt_lang", target)) if code}
