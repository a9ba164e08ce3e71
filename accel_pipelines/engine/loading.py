"""An engine by its model's name, and what a first start leaves so that later ones need no torch."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from accel_pipelines.common.cache_folder import recalled
from accel_pipelines.common.digests import digest_of
from accel_pipelines.common.imports import (
    installed_version,
    making_lasting_objects,
    sources_digest,
    transformers_version,
)
from accel_pipelines.common.precisions import QUANTIZED
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.options import unsupported_options
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, Prompt
from accel_pipelines.engine.scoring import Reduce
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.cores import usable_cores
from accel_pipelines.weights.configs import ConfigValues
from accel_pipelines.weights.hub import ADAPTER_CONFIG, revision_of, weight_stamps
from accel_pipelines.weights.manifest import MANIFEST

_Result = TypeVar("_Result")
_GPU_DEVICES = "/dev/nvidiactl", "/dev/kfd", "/dev/dxg"
_GPU_VARIABLES = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


@dataclass(frozen=True)
class ModelChoice:
    """What a caller asks for."""

    name: str  # a hub id, or an absolute path
    precision: str | None
    device: str | None
    shortlist: tuple[int, ...]
    hub: Mapping[str, Any]

    def identity(self, folder: Path) -> str:
        """Of the model's files there, and of the libraries that read them."""
        stamps = weight_stamps(folder, "generation_config.json", ADAPTER_CONFIG, MANIFEST)
        versions = transformers_version(), installed_version("torch")
        return digest_of((self.name, revision_of(self.name, folder, self.hub), stamps, versions))

    def key(self, identity: str) -> object:
        """Only torch can say whether it has a GPU, so it is asked again when that may differ."""
        signs = []
        if self.device is None and self.precision not in QUANTIZED:
            signs = [*map(os.path.exists, _GPU_DEVICES), *map(os.getenv, _GPU_VARIABLES)]
        code = sources_digest("common", "dropin", "engine", "models", "weights")
        return "start", identity, self.precision, self.shortlist, signs, code


class ModelFacts(NamedTuple):
    """What transformers and torch found at a first start, as JSON."""

    config: dict[str, Any]
    generation_config: dict[str, Any]
    generation_options: dict[str, Any]
    forced_first_token: int | None
    digest: str
    precision: str
    notes: list[str]
    packing_key: str


def warm_start(choice: ModelChoice, identity: str) -> tuple[Model, ModelFacts] | None:
    if (facts := recalled(choice.key(identity))) is None:
        return None
    facts = ModelFacts(*facts)
    try:
        with warnings.catch_warnings(), making_lasting_objects():  # Numba adds filters.
            from accel_pipelines.weights.packed_cache import cached_model

            model = cached_model(facts.packing_key)
    except (ImportError, AttributeError):  # A cold start finds that Numba no longer works.
        return None
    return None if model is None else (model, facts)


class LoadedEngine:
    """An engine on a CPU, with what a caller needs to know of its model."""

    reload: Callable[[int | None], "LoadedEngine"]  # in another process, with this many threads

    def __init__(
        self,
        choice: ModelChoice,
        folder: Path,
        identity: str,
        model: Model,
        facts: ModelFacts,
        threads: int | None,
    ) -> None:
        self.name, self.shortlist = choice.name, choice.shortlist
        self.folder, self.identity, self.threads = folder, identity, threads
        self.config = ConfigValues(**facts.config)
        self.generation_config = SimpleNamespace(**facts.generation_config)
        self.generation_options = facts.generation_options
        self.forced_first_token = facts.forced_first_token
        self.digest, self.precision, self.notes = facts.digest, facts.precision, tuple(facts.notes)
        self.warnings = model.runtime.cautions
        self.engine = Engine(model, threads or usable_cores())

    def use_threads(self, threads: int) -> None:
        self.threads = threads
        self.engine = Engine(self.engine.model, threads, config=self.engine.config)

    def unsupported(self, settings: Mapping[str, Any]) -> list[str]:
        return unsupported_options(settings, bool(self.shortlist))

    def generate(self, request: GenerationRequest) -> list[list[Hypothesis]]:
        if lacking := self.unsupported(request.settings):
            raise UnsupportedError(f"the engine does not have {', '.join(lacking)}")
        return self.engine.generate(request)

    def score(
        self, prompts: Sequence[Prompt], outputs: Sequence[Sequence[int]], reduce: Reduce[_Result]
    ) -> list[_Result]:
        return self.engine.score(prompts, outputs, reduce)

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed weights suit one kind of CPU, so they are found or made where it arrives."""
        return self.reload, (self.threads,)
