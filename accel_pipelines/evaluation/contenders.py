"""A model with its settings, and its translations of the sources, timed."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from huggingface_hub.utils.tqdm import disable_progress_bars

from accel_pipelines.common.processes import in_new_process
from accel_pipelines.common.publishing import File
from accel_pipelines.common.resources import collecting_seldom, peak_megabytes
from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.jobs.progress import Progress
from accel_pipelines.memory.lookup import MemoryLookup
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.providers.named import from_call
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import PERSON, Translation, Unit

_VARIED = "quality", "precision", "num_beams"
_FOR_LOCAL_MODELS = "precision", "num_beams", "accelerator", "threads", "device", "shortlist"
_WARM_UP_TEXTS = 4


@dataclass(frozen=True)
class Contender:
    model: Any  # a name, a pipeline, or None for the pair's default
    keywords: Mapping[str, Any]

    @property
    def is_remote(self) -> bool:
        return self.keywords.get("endpoint") is not None

    @property
    def address(self) -> str | None:
        """Without a query, which may hold a key."""
        return str(self.keywords["endpoint"]).partition("?")[0] if self.is_remote else None

    @property
    def is_loaded_here(self) -> bool:
        return not self.is_remote and isinstance(self.model, str | os.PathLike | None)


@dataclass(frozen=True)
class Workload:
    pairs: Sequence[TextPair]
    options: TextOptions
    memory: File | None  # to look texts up in
    progress: bool


@dataclass(frozen=True)
class TimedRun:
    name: str
    languages: tuple[str | None, str | None]
    precision: str | None
    num_beams: int | None
    outputs: list[str]
    flags: list[set[str]]  # each text's reasons
    from_memory: int
    seconds: float
    peak_megabytes: float | None = None


def contenders_from(models: Any, keywords: Mapping[str, Any]) -> list[Contender]:
    """Each model with each of the values that its keywords list."""
    listed, found = models if isinstance(models, list | tuple) else [models], []
    entries = [dict(each) if isinstance(each, Mapping) else {"model": each} for each in listed]
    has_local = any({**keywords, **each}.get("endpoint") is None for each in entries)
    for own in entries:
        model, common = own.pop("model", None), dict(keywords)
        if has_local and own.get("endpoint") is not None:
            common = {
                name: value for name, value in common.items() if name not in _FOR_LOCAL_MODELS
            }
        given = {name: value for name, value in (common | own).items() if value is not None}
        if "precision" in given and not isinstance(model, str | os.PathLike | None):
            raise ValueError("A pipeline has its precision already. To vary that, name the model.")
        varied = {
            name: given[name] for name in _VARIED if isinstance(given.get(name), list | tuple)
        }
        for values in product(*varied.values()):
            found.append(Contender(model, given | dict(zip(varied, values, strict=True))))
    if not found:
        raise ValueError(
            "There is nothing to compare, since a list of models or settings is empty."
        )
    return found


def translations(
    translator: Translator, pairs: Sequence[TextPair], target: str | None, progress: bool = False
) -> list[Translation]:
    """None comes from the memory's models, since those would take no time."""

    def work() -> Iterator[tuple[Any, int, int]]:
        for pair in pairs:
            unit = Unit(None, pair.source, syntax=pair.syntax, context=pair.context)
            yield translator.unit(unit, target, {}), len(pair.source), 1

    found: list[Translation] = []
    with (
        translator.cache(keeps_answers=False) as cache,
        translator.run(work(), cache=cache) as scheduler,
        closing(Progress(len(pairs), 0, progress, "text")) as shown,
    ):
        for each in scheduler.results(lambda: shown.reach(len(found) + scheduler.rows_ahead)):
            found.append(each)
        shown.reach(len(found))
    return found


def timed_runs(contenders: Sequence[Contender], workload: Workload) -> Iterator[TimedRun]:
    """All are tried on one text first. That shows a mistake early, and keeps downloading, packing
    and compiling out of the figures."""
    runs = [
        partial(in_new_process, _measured, each) if each.is_loaded_here else partial(_run, each)
        for each in contenders
    ]
    for run in runs:
        run(replace(workload, pairs=workload.pairs[:1], progress=False))
    return (run(workload) for run in runs)


def _measured(contender: Contender, workload: Workload) -> TimedRun:
    """In a process of its own, whose memory is the model's."""
    disable_progress_bars()
    with collecting_seldom():
        return replace(_run(contender, workload), peak_megabytes=peak_megabytes())


def _run(contender: Contender, workload: Workload) -> TimedRun:
    provider, languages = from_call(contender.model, contender.keywords, announces=False)
    own = provider.check(languages)
    target, file = next(iter(languages.targets), own), workload.memory
    translator = Translator(provider, languages, workload.options)
    with closing(TranslationMemory(file, creates=False)) if file else nullcontext() as memory:
        translator = translator.using(MemoryLookup(memory) if memory else None)
        if not contender.is_remote:
            translations(translator, workload.pairs[:_WARM_UP_TEXTS], target)
        start = time.perf_counter()
        found = translations(translator, workload.pairs, target, workload.progress)
        seconds = time.perf_counter() - start
    if not (models := list(translator.router.models.values())):
        raise ValueError(f"No model is needed from {languages.source} to {target}.")
    settings: dict[str, Any] = (
        {} if contender.is_remote else {"num_beams": 1} | models[0].description()
    )
    chosen = [name for names in translator.router.chosen.values() for name in names]
    return TimedRun(
        " and ".join(chosen) or _name_of(contender.model),
        (models[0].source, target),
        settings.get("precision"),
        settings.get("num_beams"),
        [each.text for each in found],
        [{flag.reason for flag in each.flags} for each in found],
        sum(each.origin == PERSON for each in found),
        seconds,
    )


def _name_of(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    config = getattr(getattr(model, "_checkpoint", None), "config", None)
    return getattr(config, "name_or_path", "") or type(model).__name__
