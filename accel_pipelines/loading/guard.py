"""What surrounds each reading of a model's files."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from accel_pipelines.loading.adapters import base_model_of
from accel_pipelines.loading.damage import naming_damage
from accel_pipelines.loading.hub import from_cache_if_offline

_Result = TypeVar("_Result")


def guarded(
    load: Callable[[], _Result],
    model: object,
    hub: Mapping[str, Any],
    others: Iterable[object] = (),
) -> _Result:
    """It waits for no hub that is out of reach, and names a damaged file."""
    base = base_model_of(model, hub) if isinstance(model, str) else None
    names = [model, *filter(None, [base, *others])]
    with naming_damage(base, {"cache_dir": hub.get("cache_dir")}), naming_damage(model, hub):
        return from_cache_if_offline(load, names, hub)
