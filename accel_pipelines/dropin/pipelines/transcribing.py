"""Calls of Whisper's `generate`, each as if it were alone, whose windows share the engine."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import torch

from accel_pipelines.dropin.accelerators.generation_runners import SpeechRunner
from accel_pipelines.dropin.pipelines.whisper_generate import EngineWhisper, Search
from accel_pipelines.engine.request import GenerationRequest, Hypothesis
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.parallel.lockstep import in_lockstep

_Result = TypeVar("_Result")
_Found = list[list[Hypothesis]]


def generate_from_audio(runner: SpeechRunner, search: Search, /, **keywords: Any) -> Any:
    """The model's `generate`, on the engine or else on its own modules."""
    if runner.serving({}) is not None:
        try:
            return EngineWhisper(runner.checkpoint.model_or_placeholder, search).generate(
                **keywords
            )
        except UnsupportedError as error:
            runner.fall_back(str(error))
    return runner.call_generate(None, (), keywords)


def generate_for_caller(runner: SpeechRunner, /, **keywords: Any) -> Any:
    """A caller may look at each step's scores, which the engine does not keep."""
    for name in "logprob_threshold", "return_token_timestamps":
        if (
            keywords.get("return_segments")
            and (own := keywords.get(name)) is not None
            and own is not False
        ):
            runner.fall_back(f"for Whisper the engine lacks return_segments beside {name}")
            return runner.call_generate(None, (), keywords)
    return generate_from_audio(runner, runner.generate, **keywords)


def sharing_batches(
    runner: SpeechRunner,
    tasks: Sequence[Callable[[Search], _Result]],
    batch_size: int | None = None,
) -> list[_Result]:
    """Each task gets the `search` to give `generate_from_audio`."""
    with torch.no_grad():  # The tasks' own such blocks overlap, so each must find it as it left it.
        return in_lockstep(tasks, partial(_search_all, runner, batch_size))


def _search_all(
    runner: SpeechRunner, batch_size: int | None, requests: list[GenerationRequest]
) -> list[_Found]:
    groups = defaultdict(list)
    for index, request in enumerate(requests):
        groups[repr(request.settings), request.speech].append(index)
    found: dict[int, _Found] = {}
    for indices in groups.values():
        own = [requests[index] for index in indices]
        joined: dict[str, Any] = {
            name: [value for request in own for value in getattr(request, name) or ()]
            for name in ("sources", "new_tokens", "seeds", "audio")
        }
        results = iter(runner.generate(replace(own[0], batch_size=batch_size, **joined)))
        found |= {i: list(islice(results, len(requests[i].sources))) for i in indices}
    return [found[index] for index in range(len(requests))]
