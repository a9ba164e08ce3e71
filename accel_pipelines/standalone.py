"""The engine by itself, from a model's name. Only a first start imports torch and transformers."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from accel_pipelines.common.cache_folder import NOT_CACHED, remember
from accel_pipelines.common.imports import making_lasting_objects
from accel_pipelines.engine.loading import LoadedEngine, ModelChoice, warm_start
from accel_pipelines.weights.hub import current_folder, revision_of, weights_changed


def load_engine(
    name: str | os.PathLike[str],
    precision: str | None = None,
    threads: int | None = None,
    *,
    device: str | None = None,
    shortlist: Sequence[int] = (),
    hub: Mapping[str, Any] | None = None,
    warm_only: bool = False,
) -> LoadedEngine | None:
    """As `pipeline` would run the model, or None if that is not on the engine and on a CPU.

    `shortlist` has the tokens of a fitted one, and `hub` the keywords that find the model's files.
    """
    if device not in (None, "cpu"):
        return None
    if threads is not None and not (isinstance(threads, Integral) and threads > 0):
        raise ValueError(f"threads must be a whole number from 1 up, not {threads!r}.")
    name = os.path.abspath(name) if os.path.isdir(name) else os.fspath(name)
    choice = ModelChoice(name, precision, device, tuple(shortlist), dict(hub or {}))
    folder, identity, warm = current_folder(name, choice.hub), "", None
    if folder is not None:
        with suppress(OSError):  # A cold start will tell what is wrong.
            identity = choice.identity(folder)
        warm = warm_start(choice, identity) if identity else None
    if folder is not None and warm is not None:
        model, facts = warm
    elif warm_only:
        return None
    else:
        with making_lasting_objects():
            from accel_pipelines.dropin.cold_start import cold_start

        if (cold := cold_start(choice, threads)) is None:
            return None
        (folder, model, facts), before = cold, identity
        identity = choice.identity(folder)
        # A download adds files, but a folder's own must not have changed while they were read.
        if identity == before or not os.path.isdir(name):
            notes = [note for note in facts.notes if not note.startswith(NOT_CACHED)]
            for own in choice, replace(choice, device="cpu"):  # The second is a worker's.
                remember(own.key(identity), facts._replace(notes=notes))
    loaded = LoadedEngine(choice, folder, identity, model, facts, threads)
    loaded.reload = partial(_reload, _pinned(choice, folder), facts.digest)
    with making_lasting_objects():
        loaded.engine.warm_up()
    return loaded


def _pinned(choice: ModelChoice, folder: Path) -> ModelChoice:
    return replace(choice, hub={**choice.hub, **revision_of(choice.name, folder, choice.hub)})


def _reload(choice: ModelChoice, digest: str, threads: int | None) -> LoadedEngine:
    """On a CPU, whatever else is there, since a GPU would give other bits."""
    loaded = load_engine(
        choice.name, choice.precision, threads, device="cpu", shortlist=choice.shortlist,
        hub=choice.hub,
    )  # fmt: skip
    if loaded is None or loaded.digest != digest:
        raise weights_changed(choice.name)
    return loaded
