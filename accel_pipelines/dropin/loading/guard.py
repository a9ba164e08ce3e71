"""What surrounds each reading of a model's files."""

from collections.abc import Callable
from typing import TypeVar

from accel_pipelines.dropin.loading.adapters import base_model_of
from accel_pipelines.dropin.loading.arguments import PipelineArguments
from accel_pipelines.dropin.loading.damage import naming_damage
from accel_pipelines.weights.hub import from_cache_if_offline

_Result = TypeVar("_Result")


def guarded(load: Callable[[], _Result], arguments: PipelineArguments) -> _Result:
    """It waits for no hub that is out of reach, and names a damaged file."""
    model, hub = arguments.model, arguments.hub
    base = arguments.name and base_model_of(arguments.name, hub)
    others = [
        each for each in (arguments.config, *arguments.preprocessors.values()) if each is not None
    ]
    names = [model, *(name for name in (base, *others) if isinstance(name, str))]
    with (
        naming_damage(base, {"cache_dir": hub.get("cache_dir")}, as_stored=False),
        naming_damage(model, hub, as_stored=not others and not arguments.model_kwargs),
    ):
        return from_cache_if_offline(load, names, hub)
