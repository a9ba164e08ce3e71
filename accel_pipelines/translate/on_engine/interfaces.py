"""What a `SentenceModel` needs of a model, be it a pipeline's or the engine's alone."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from accel_pipelines.engine.request import GenerationRequest, Hypothesis, Prompt
from accel_pipelines.engine.scoring import Reduce

_Result = TypeVar("_Result")


class ModelConfigs(Protocol):
    """The configs are transformers' own, or have their attributes."""

    @property
    def config(self) -> Any: ...

    @property
    def generation_config(self) -> Any: ...

    @property
    def generation_options(self) -> Mapping[str, Any]:
        """Those that the generation config states."""

    @property
    def forced_first_token(self) -> int | None: ...


class RunnerFacts(NamedTuple):
    """All about a runner that decides its outputs."""

    weights_digest: str
    accelerator: str
    precision: str
    shortlist: tuple[int, ...]
    has_adapter: bool


class GenerationRunner(Protocol):
    @property
    def config(self) -> Any: ...

    @property
    def device_type(self) -> str: ...

    @property
    def threads(self) -> int | None:
        """As the caller gave them."""

    @property
    def can_score(self) -> bool: ...

    @property
    def takes_logits_processors(self) -> bool:
        """Without falling back."""

    def facts(self) -> RunnerFacts: ...

    def use_threads(self, threads: int) -> None: ...

    def load_weights(self) -> None:
        """So that a pickle has them."""

    def shares_batches(self, settings: Mapping[str, Any]) -> bool:
        """Whether calls from several threads run together, and can be stopped at any step."""

    def generate(self, job: GenerationRequest) -> list[list[Hypothesis]]: ...

    def score(
        self, prompts: Sequence[Prompt], outputs: Sequence[Sequence[int]], reduce: Reduce[_Result]
    ) -> list[_Result]:
        """Of given outputs. Only the engine tells its attention."""
